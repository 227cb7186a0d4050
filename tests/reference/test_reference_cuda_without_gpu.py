"""As much of the GPU path as runs with no GPU: NVRTC, and cuda-core over a stand-in driver."""

import io
import re

import pytest
from reference_support import HERE, run_python

from dropcheck.reference.device import KERNELS, compile_kernels, program

ELF_MACHINE_CUDA = 190
MOVES_DATA = r"_Z\d+dropout_(apply|forward)"
GPU_TESTS = ("-m", "pytest", HERE / "test_reference_gpu.py", "-m", "gpu", "-pno:cacheprovider")


@pytest.mark.parametrize("arch", ["sm_80", "sm_90", "sm_100"])
def test_every_kernel_compiles_to_a_cubin(arch):
    compiled = compile_kernels(arch)
    cubin = bytes(compiled.code)
    assert cubin[:4] == b"\x7fELF"
    assert int.from_bytes(cubin[18:20], "little") == ELF_MACHINE_CUDA
    for kernel in KERNELS:
        assert b".text." + compiled.symbol_mapping[kernel] in cubin


def test_on_hopper_nothing_spills_and_registers_leave_room_for_many_warps():
    log = io.StringIO()
    program("sm_90", ptxas_options="-v").compile("cubin", name_expressions=KERNELS, logs=log)
    reports = log.getvalue().split("Compiling entry function")[1:]
    assert len(reports) == len(KERNELS)
    for report in reports:
        assert "0 bytes stack frame, 0 bytes spill stores" in report
        # 40 registers allow 48 of a multiprocessor's 64 warps.
        most = 48 if "Float64" in report else 40
        assert int(re.search(r"Used (\d+) registers", report)[1]) <= most, report


def test_the_ptx_has_vector_accesses_and_ieee_products(stand_ins):
    # cuda-core asks the driver for its version before it emits PTX.
    code = "from dropcheck.reference.device import *; print(compile_kernels('sm_90', 'ptx').code)"
    ptx = run_python("-c", code, **stand_ins).stdout
    kernels = [entry for entry in ptx.split(".entry ")[1:] if re.match(MOVES_DATA, entry)]
    assert len(kernels) == 8
    for kernel in kernels:
        assert re.search(r"ld\.global\.(v4\.\w32|v2\.\w64)", kernel)
        assert re.search(r"st\.global\.(v4\.\w32|v2\.\w64)", kernel)
        assert re.search(r"mul\.rn\.f(32|64)", kernel)
        assert ".ftz" not in kernel
        assert ".local" not in kernel


def test_the_gpu_tests_pass_through_cuda_core_on_the_stand_in_driver(stand_ins):
    run = run_python(*GPU_TESTS, "-k", "not full_size", **stand_ins)
    assert run.returncode == 0, run.stdout + run.stderr


def test_the_gpu_tests_fail_clearly_with_no_gpu():
    run = run_python(*GPU_TESTS, CUDA_VISIBLE_DEVICES="")
    assert run.returncode == 1
    assert "Run on a machine with an NVIDIA GPU" in run.stdout
    assert not re.search(r"\d+ (passed|skipped)", run.stdout)


def test_a_stand_in_gpu_that_gives_wrong_answers_does_not_become_the_oracle(stand_ins):
    code = "from dropcheck import reference; print(reference.backend_name())"
    run = run_python("-c", code, DROPCHECK_REFERENCE="cuda", STAND_IN_IDLE=1, **stand_ins)
    assert run.returncode == 1
    assert "differ from the NumPy model's" in run.stderr
