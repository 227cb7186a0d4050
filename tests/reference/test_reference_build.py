"""Building and caching the host library, and what serves when that fails."""

import ctypes
import shlex

import numpy as np
import pytest
from reference_support import run_python, start_python

from dropcheck.errors import SetupError
from dropcheck.reference import build, cpu_backend

USE_REFERENCE = """
import numpy as np
from dropcheck import reference
reference.cpu_backend(), reference.cpu_backend(threads=2)
print(reference.backend_name(), reference.forward(np.ones(64), 0.3, seed=1)[1].tobytes().hex())
"""


def use_reference(**environment):
    return run_python("-c", USE_REFERENCE, CUDA_VISIBLE_DEVICES="", **environment)


@pytest.fixture(scope="module")
def expected_mask():
    return cpu_backend().forward(np.ones(64), 0.3, seed=1)[1].tobytes().hex()


class Workshop:
    """The real build steps on a one-line source, with a compiler that counts its runs."""

    def __init__(self, folder):
        self.cache, self.sources = folder / "cache", folder / "csrc"
        self.compiler, self._log = folder / "compiler", folder / "log"
        self.sources.mkdir()
        (self.sources / "host.cpp").write_text('#include "answer.h"\n')
        self.set_answer(1)
        self._log.touch()
        log, real = shlex.quote(str(self._log)), shlex.join(build.find_compiler())
        self.compiler.write_text(f'#!/bin/sh\necho run >> {log}\nexec {real} "$@"\n')
        self.compiler.chmod(0o755)

    def set_answer(self, value):
        exported = 'extern "C" __attribute__((visibility("default")))'
        (self.sources / "answer.h").write_text(f"{exported} int answer() {{ return {value}; }}\n")

    @property
    def builds(self):
        return len(self._log.read_text().split())


@pytest.fixture
def workshop(tmp_path, monkeypatch):
    workshop = Workshop(tmp_path)
    monkeypatch.setattr(build, "SOURCES", workshop.sources)
    monkeypatch.setenv("CXX", shlex.quote(str(workshop.compiler)))
    monkeypatch.setenv("DROPCHECK_CACHE", str(workshop.cache))
    return workshop


def test_the_second_load_comes_from_the_cache(workshop):
    assert [build.load_library().answer() for _ in range(2)] == [1, 1]
    assert workshop.builds == 1


def test_a_changed_header_is_rebuilt(workshop):
    build.load_library()
    workshop.set_answer(2)
    assert build.load_library().answer() == 2


def test_a_changed_compiler_flag_or_processor_is_rebuilt(workshop, monkeypatch):
    build.load_library()
    workshop.compiler.write_text(workshop.compiler.read_text() + "# upgraded\n")
    build.load_library()
    monkeypatch.setenv("CXX", shlex.join([str(workshop.compiler), "-g"]))
    build.load_library()
    monkeypatch.setattr(build.platform, "machine", lambda: "another")
    build.load_library()
    assert workshop.builds == 4


@pytest.mark.parametrize(
    "damage",
    [lambda good: b"", lambda good: good[:2000], lambda good: good[:-1] + b"\xff"],
    ids=["empty", "truncated", "one byte"],
)
def test_a_damaged_entry_is_rebuilt_once(workshop, damage):
    build.load_library()
    [entry] = workshop.cache.iterdir()
    damaged = damage(entry.read_bytes())
    # A new file, because this process has the old one mapped.
    entry.unlink()
    entry.write_bytes(damaged)
    assert [build.load_library().answer() for _ in range(2)] == [1, 1]
    assert workshop.builds == 2


def test_a_cache_that_cannot_be_written_is_done_without(workshop):
    workshop.cache.write_text("a file where the folder should be")
    assert build.load_library().answer() == 1


def test_concurrent_first_runs_all_succeed_and_leave_only_whole_entries(workshop):
    code = (
        "import pathlib, sys; from dropcheck.reference import build;"
        "build.SOURCES = pathlib.Path(sys.argv[1]); print(build.load_library().answer())"
    )
    runs = [start_python("-c", code, workshop.sources) for _ in range(4)]
    assert [run.communicate() for run in runs] == [("1\n", "")] * 4
    assert {ctypes.CDLL(str(entry)).answer() for entry in workshop.cache.iterdir()} == {1}


def test_a_compile_error_is_quoted(workshop):
    workshop.set_answer("undeclared_name")
    with pytest.raises(SetupError, match=r"cannot build .*undeclared_name"):
        build.load_library()


@pytest.mark.parametrize(
    ("compiler", "reason"),
    [
        ("no-such-compiler", "no C++ compiler found"),
        ("false", "exit status 1"),
        ("true", "cannot be loaded"),
        ("'unclosed", "is not a command"),
    ],
)
def test_with_no_working_compiler_numpy_serves_with_one_notice(compiler, reason, expected_mask):
    run = use_reference(CXX=compiler)
    assert run.stdout.split() == ["numpy", expected_mask]
    [notice] = run.stderr.splitlines()
    assert reason in notice
    assert "NumPy" in notice


@pytest.mark.parametrize("forced", ["", "host", "numpy"])
def test_a_back_end_can_be_forced(forced, expected_mask):
    run = use_reference(DROPCHECK_REFERENCE=forced)
    name = "numpy" if forced == "numpy" else cpu_backend().name
    assert (run.stdout.split(), run.stderr) == ([name, expected_mask], "")


@pytest.mark.parametrize(
    ("forced", "message"),
    [
        ("host", "DROPCHECK_REFERENCE=host, but no C++ compiler"),
        ("cuda", "DROPCHECK_REFERENCE=cuda, but "),
        ("gpu", "one of: cuda, host, numpy"),
    ],
)
def test_a_forced_back_end_never_falls_back(forced, message):
    run = use_reference(DROPCHECK_REFERENCE=forced, CXX="no-such-compiler")
    assert run.stdout == ""
    assert "SetupError" in run.stderr
    assert message in run.stderr
