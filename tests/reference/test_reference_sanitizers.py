"""The host build under AddressSanitizer and UBSan."""

import os
import subprocess

import pytest
from reference_support import HERE, compile_cpp


@pytest.fixture(scope="module")
def run_sanitized(tmp_path_factory):
    program = compile_cpp(
        HERE / "memory_check.cpp",
        tmp_path_factory.mktemp("sanitized") / "memory_check",
        *("-O0", "-pthread", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"),
        *("-Wall", "-Wextra", "-Werror"),
    )
    # The leak checker needs ptrace, which many containers forbid.
    environment = os.environ | {"ASAN_OPTIONS": "detect_leaks=0"}
    return lambda task: subprocess.run(
        [program, task], capture_output=True, text=True, env=environment
    )


def test_every_form_is_clean(run_sanitized):
    run = run_sanitized("compare")
    assert (run.returncode, run.stderr) == (0, "")


def test_the_kernel_indexes_past_2_to_the_32_elements(run_sanitized):
    run = run_sanitized("index")
    assert (run.returncode, run.stderr) == (0, "")


def test_the_sanitizers_do_catch_an_overrun(run_sanitized):
    assert "heap-buffer-overflow" in run_sanitized("overrun").stderr
