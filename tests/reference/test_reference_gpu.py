"""The kernel on a real GPU. These tests fail, rather than skip, where there is none."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import reference_support as support
from hypothesis import given, settings
from reference_support import assert_backends_agree, assert_same_bits

from dropcheck import reference
from dropcheck.dtypes import DTYPES, bits
from dropcheck.errors import SetupError
from dropcheck.reference.device import Gpu, missing_requirement
from dropcheck.reference.gpu import CudaBackend
from dropcheck.reference.host import HostBackend

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def gpu():
    if problem := missing_requirement():
        pytest.fail(str(problem), pytrace=False)
    return CudaBackend(Gpu())


@pytest.fixture(scope="module")
def grids(gpu):
    return [gpu, *(CudaBackend(Gpu(blocks=b, threads=t)) for b, t in [(1, 32), (3, 7), (2, 1024)])]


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


@pytest.mark.parametrize("dtype", DTYPES.values(), ids=DTYPES)
def test_the_gpu_packs_what_is_not_zero(gpu, dtype):
    y = support.awkward_array(dtype, 1003)
    packed = gpu.gpu.download_mask(gpu.gpu.upload(y), y.size, dtype)
    assert_same_bits(packed, reference.pack(bits(y) << 1 != 0))


@pytest.mark.parametrize("count", [0, 5, 1003])
def test_the_gpu_shows_the_hosts_mask(gpu, count):
    keep = HostBackend().keep_mask(count, 0.3, seed=1, offset=2)
    shown = gpu.shown_mask(count, DTYPES["float16"], 0.3, seed=1, offset=2)
    assert_same_bits(shown, reference.pack(keep))


def test_each_benchmark_call_computes_the_whole_result(gpu, monkeypatch):
    x, buffers = np.arange(1000, dtype=np.float32), []
    allocate = gpu.gpu.allocate
    monkeypatch.setattr(
        gpu.gpu, "allocate", lambda size: buffers.append(allocate(size)) or buffers[-1]
    )
    calls = gpu.benchmark(x, 0.3)
    _, y = (buffer for buffer in buffers if buffer.size == x.nbytes)
    for call in calls:
        gpu.gpu.upload(np.zeros_like(x), y)
        call()
        wanted = HostBackend().forward(x, 0.3, seed=0)[0]
        assert_same_bits(gpu.gpu.download(y, np.empty_like(x)), wanted)


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize(("device", "message"), [("cuda:99", "no cuda:99"), ("cuda0", "names no")])
def test_a_wrong_device_is_named(device, message):
    with pytest.raises(SetupError, match=message):
        reference.cuda_backend(device)


@pytest.mark.parametrize("dtype", DTYPES.values(), ids=DTYPES)
def test_at_full_size_the_gpu_matches_the_host(gpu, dtype):
    x = support.awkward_array(dtype, 2**25 + 77)
    assert_backends_agree([gpu], HostBackend(threads=4), x, 0.3, 1, 2**34 - 501, "upscale")
