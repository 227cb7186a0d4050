"""As much of the GPU path as runs with no GPU: NVRTC, and cuda-core over a mock driver."""

import os
import re
from pathlib import Path

import pytest
from reference_support import HERE, compile_cpp, run_python

from dropcheck.reference.gpu import KERNELS, compile_kernels

ELF_MACHINE_CUDA = 190
GPU_TESTS = ("-m", "pytest", HERE / "test_reference_gpu.py", "-m", "gpu", "-pno:cacheprovider")


@pytest.fixture(scope="module")
def mock_driver(tmp_path_factory):
    """The environment in which a new process finds the mock in place of NVIDIA's driver."""
    from cuda.pathfinder import find_nvidia_header_directory

    folder = tmp_path_factory.mktemp("driver")
    headers = Path(find_nvidia_header_directory("cudart"))
    flags = ("-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", f"-I{headers}")
    compile_cpp(HERE / "mock_driver.cpp", folder / "libcuda.so.1", *flags)
    search_path = [str(folder), *filter(None, [os.environ.get("LD_LIBRARY_PATH")])]
    return {"LD_LIBRARY_PATH": os.pathsep.join(search_path)}


@pytest.mark.parametrize("arch", ["sm_80", "sm_90", "sm_100"])
def test_every_kernel_compiles_to_a_cubin(arch):
    compiled = compile_kernels(arch)
    cubin = bytes(compiled.code)
    assert cubin[:4] == b"\x7fELF"
    assert int.from_bytes(cubin[18:20], "little") == ELF_MACHINE_CUDA
    for kernel in KERNELS:
        assert b".text." + compiled.symbol_mapping[kernel] in cubin


def test_the_ptx_has_vector_accesses_and_ieee_products(mock_driver):
    # cuda-core asks the driver for its version before it emits PTX.
    code = "from dropcheck.reference import gpu; print(gpu.compile_kernels('sm_90', 'ptx').code)"
    ptx = run_python("-c", code, **mock_driver).stdout
    kernels = [entry for entry in ptx.split(".entry ")[1:] if "dropout_draw" not in entry[:20]]
    assert len(kernels) == len(KERNELS) - 1
    for kernel in kernels:
        assert re.search(r"ld\.global\.(v4\.\w32|v2\.\w64)", kernel)
        assert re.search(r"st\.global\.(v4\.\w32|v2\.\w64)", kernel)
        assert re.search(r"mul\.rn\.f(32|64)", kernel)
        assert ".ftz" not in kernel
        assert ".local" not in kernel


def test_the_gpu_tests_pass_through_cuda_core_on_the_mock_driver(mock_driver):
    run = run_python(*GPU_TESTS, "-k", "not full_size", **mock_driver)
    assert run.returncode == 0, run.stdout + run.stderr


def test_the_gpu_tests_fail_clearly_with_no_gpu():
    run = run_python(*GPU_TESTS, CUDA_VISIBLE_DEVICES="")
    assert run.returncode == 1
    assert "Run on a machine with an NVIDIA GPU" in run.stdout
    assert not re.search(r"\d+ (passed|skipped)", run.stdout)


def test_a_gpu_that_gives_wrong_answers_does_not_become_the_oracle(mock_driver):
    code = "from dropcheck import reference; print(reference.backend_name())"
    run = run_python("-c", code, DROPCHECK_REFERENCE="cuda", MOCK_DRIVER_IDLE=1, **mock_driver)
    assert run.returncode == 1
    assert "differ from the NumPy model's" in run.stderr
