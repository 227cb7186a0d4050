"""The bundle's scripts. Building its wheels needs an index, so these bundles use this Python's."""

import json
import runpy
import sys
import zipfile

import pytest
from reference_support import HERE, run_python

import dropcheck

SCRIPT = HERE.parents[1] / "gpu" / "bundle.py"
SLOW = """
import signal, sys
signal.signal(signal.SIGTERM, lambda *_: open(sys.argv[1].removeprefix("--json="), "w").write("7"))
signal.pause()
"""
builder = runpy.run_path(str(SCRIPT))


@pytest.fixture
def uninstalled(tmp_path):
    """A bundle whose one wheel is for no Python at all."""
    wheel = tmp_path / "dropcheck-0-cp27-none-any.whl"
    wheel.touch()
    builder["assemble"](tmp_path / "bundle", [wheel])
    return tmp_path / "bundle"


@pytest.fixture
def bundle(uninstalled):
    (uninstalled / "work" / "site").mkdir(parents=True)
    return uninstalled


def test_a_rehearsal_is_labelled_and_outlasts_a_failed_stage(bundle):
    (bundle / "tests" / "test_reference_gpu.py").write_text("def test(): assert False")
    chosen = "reference", "cudnn", "sdpa-flash"

    run = run_python(bundle / "run.py", "--rehearse", "--only=seed.layers", *chosen)

    out = bundle / "rehearsal"
    label, *lines = (out / "summary.txt").read_text().splitlines()
    outcomes = {line.split()[0]: line.split(maxsplit=1)[1] for line in lines}
    assert run.returncode == 1, run.stdout + run.stderr
    assert label.startswith("REHEARSAL")
    assert outcomes["reference"].startswith("FAILED")
    assert outcomes["cudnn"].startswith("passed")
    assert outcomes["sdpa-flash"].startswith("not rehearsed")
    assert outcomes["flax"] == outcomes["triton-kernel"] == "not run"
    assert "assert False" in (out / "log.txt").read_text()
    assert "cudnn (rehearsal)" in (out / "report.html").read_text()
    cells = dropcheck.load(zipfile.ZipFile(out / "results.zip").extract("cudnn.json", bundle))
    assert [(r.target, r.status) for r in cells.results] == [("cudnn (rehearsal)", "pass")]


def test_a_stage_that_runs_out_of_time_is_interrupted_and_may_still_write(bundle, monkeypatch):
    monkeypatch.syspath_prepend(bundle)
    script = runpy.run_path(str(bundle / "run.py"))
    del sys.modules["stages"]
    session = script["Session"](False, bundle / "out")

    passed = session.run(script["Stage"]("slow", ["-S", "-c", SLOW], "figures"), limit=4)

    assert not passed
    assert "ran out of time" in session.log.read_text()
    assert json.loads((bundle / "out" / "slow.json").read_text()) == 7


def test_with_no_gpu_the_script_fails_clearly(bundle):
    run = run_python(bundle / "run.py", CUDA_VISIBLE_DEVICES="")

    assert run.returncode == 2
    assert "GPU: " in run.stderr
    assert "add --rehearse" in run.stderr
    assert not (bundle / "results" / "summary.txt").exists()


def test_wheels_for_another_python_are_named_as_the_cause(uninstalled):
    run = run_python(uninstalled / "run.py")

    assert run.returncode == 2
    assert "not a supported wheel" in run.stderr
    assert "Were they built for Python 3." in run.stderr


def test_a_folder_of_other_files_is_not_replaced(tmp_path):
    (tmp_path / "tests").mkdir()

    run = run_python(SCRIPT, tmp_path)

    assert run.returncode == 2
    assert "something other than a bundle" in run.stderr
    assert (tmp_path / "tests").exists()


def test_the_hosts_packages_may_be_given_as_pip_freeze_prints_them():
    listing = "# a note\nml_dtypes==0.5.1\nJinja2 @ file:///x\ncuda-core==0.4\ndropcheck==0.1\n"

    assert builder["host_packages"](listing) == {"ml-dtypes", "jinja2"}
    assert builder["project_of"]("ml_dtypes-0.7.0-cp312-cp312-linux_x86_64.whl") == "ml-dtypes"
