"""The kernel on a real GPU. These tests fail, rather than skip, where there is none."""

import timeit
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import reference_support as support
from hypothesis import given, settings
from reference_support import assert_backends_agree, assert_same_bits

from dropcheck import reference
from dropcheck.dtypes import DTYPES
from dropcheck.reference.gpu import CudaBackend, missing_requirement
from dropcheck.reference.host import HostBackend

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def gpu():
    if problem := missing_requirement():
        pytest.fail(str(problem), pytrace=False)
    return CudaBackend()


@pytest.fixture(scope="module")
def grids(gpu):
    return [gpu, CudaBackend(blocks=1, threads=32), CudaBackend(blocks=3, threads=7)]


@pytest.mark.usefixtures("gpu")
def test_the_oracle_stays_on_the_host():
    assert reference.backend_name().startswith("host-")


@settings(support.seeded, max_examples=100)
@given(support.arrays(), support.probabilities, support.seeds, support.offsets, support.scalings)
def test_the_gpu_matches_the_host_on_any_grid(grids, x, p, seed, offset, scaling):
    assert_backends_agree(grids, HostBackend(), x, p, seed, offset, scaling)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("scaling", ["upscale", "downscale"])
@pytest.mark.parametrize("p", [0, 0.1, 1 / 3, 0.5, 0.999, 1])
def test_the_gpu_matches_the_host_on_every_half_value(gpu, dtype, scaling, p):
    x = np.arange(2**16, dtype=np.uint16).view(DTYPES[dtype])
    assert_backends_agree([gpu], HostBackend(), x, p, 1, 0, scaling)


def test_the_gpu_serves_any_thread(gpu):
    x = np.ones(1000, np.float32)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda seed: gpu.forward(x, 0.3, seed=seed)[0], range(8)))
    for seed, y in enumerate(results):
        assert_same_bits(y, HostBackend().forward(x, 0.3, seed=seed)[0])


def test_the_gpu_takes_empty_and_rank_0_arrays(gpu):
    for x in (np.ones((2, 0)), np.ones(())):
        assert_same_bits(gpu.forward(x, 0, seed=1)[0], x)


def test_the_gpu_benchmark_calls_run(gpu):
    for call in gpu.benchmark(np.ones(1000, np.float32), 0.3):
        call()


def test_at_full_size_the_gpu_matches_the_host_and_reports_its_bandwidth(gpu, capsys):
    x = np.random.default_rng(0).standard_normal(2**26, np.float32)
    assert_backends_agree([gpu], HostBackend(), x, 0.3, 1, 0, "upscale")

    forward, backward = gpu.benchmark(x, 0.3)
    calls = {"reference forward": forward, "reference backward": backward}
    calls |= device_copy(x) | torch_forward(x, 0.3)
    with capsys.disabled():
        print(f"\n{x.size} float32 elements, counting one read and one write of each:")
        for name, call in calls.items():
            seconds = min(timeit.repeat(call, number=1, repeat=20))
            print(f"{name:20}{2 * x.nbytes / seconds / 1e9:8.0f} GB/s")


def device_copy(x):
    from cuda.core import Device

    device = Device()
    queue = device.create_stream()
    source, target = (device.allocate(x.nbytes, stream=queue) for _ in range(2))
    return {"device copy": lambda: (source.copy_to(target, stream=queue), queue.sync())}


def torch_forward(x, p):
    try:
        import torch
    except ImportError:
        return {}
    if not torch.cuda.is_available():
        return {}
    tensor = torch.from_numpy(x).cuda()
    return {
        "torch forward": lambda: (torch.native_dropout(tensor, p, True), torch.cuda.synchronize())
    }
