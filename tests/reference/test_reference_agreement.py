"""The kernel under the grid loop, the tuned forms and the NumPy model give the same bits."""

import ctypes
import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import reference_support as support
from hypothesis import given, settings
from hypothesis import strategies as st
from reference_support import assert_backends_agree, assert_same_bits, awkward_array

from dropcheck.dtypes import DTYPES
from dropcheck.reference import cpu_backend
from dropcheck.reference.host import Form, HostBackend, available_forms
from dropcheck.reference.model import NumpyBackend

MODEL = NumpyBackend()
# The tuned path starts a thread for no fewer elements than this.
ELEMENTS_PER_THREAD = 1 << 16


def host_backends(blocks=3, threads=5):
    return [HostBackend(form, blocks=blocks, threads=threads) for form in available_forms()]


@settings(support.seeded, max_examples=600)
@given(
    x=support.arrays(),
    p=support.probabilities,
    seed=support.seeds,
    offset=support.offsets,
    scaling=support.scalings,
    blocks=st.integers(1, 40),
    threads=st.sampled_from([1, 2, 7, 32, 256, 1024]),
)
def test_all_forms_agree(x, p, seed, offset, scaling, blocks, threads):
    assert_backends_agree(host_backends(blocks, threads), MODEL, x, p, seed, offset, scaling)


@settings(support.seeded, max_examples=20)
@given(
    dtype=st.sampled_from(list(DTYPES)),
    size=st.integers(2 * ELEMENTS_PER_THREAD, 6 * ELEMENTS_PER_THREAD),
    seed=support.seeds,
    offset=support.offsets,
    threads=st.integers(2, 8),
)
def test_all_forms_agree_on_arrays_shared_among_threads(dtype, size, seed, offset, threads):
    x = awkward_array(DTYPES[dtype], size)
    assert_backends_agree(host_backends(threads=threads), MODEL, x, 0.3, seed, offset, "upscale")


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("scaling", ["upscale", "downscale"])
# Scales of 1.5 and 0.5 land on ties, and the largest p reach overflow and underflow.
@pytest.mark.parametrize("p", [0, 0.1, 1 / 3, 0.5, 0.999, 1 - 2**-20, 1])
def test_all_forms_agree_on_every_half_value(dtype, scaling, p):
    x = np.arange(2**16, dtype=np.uint16).view(DTYPES[dtype])
    # `apply_mask` keeps two values in three; `infer` scales them all.
    assert_backends_agree(host_backends(), MODEL, x, p, 1, 0, scaling)


def test_flush_to_zero_in_the_caller_is_neither_obeyed_nor_undone(tmp_path):
    switch = support.compile_cpp(
        support.HERE / "flush_to_zero.cpp", tmp_path / "flush.so", "-shared", "-fPIC"
    )
    set_flush_to_zero = ctypes.CDLL(str(switch)).set_flush_to_zero
    x = np.full(3 * ELEMENTS_PER_THREAD, 1e-40, np.float32)
    expected, _ = MODEL.forward(x, 0.3, seed=1)
    backends = host_backends()

    set_flush_to_zero(True)
    try:
        results = [backend.forward(x, 0.3, seed=1)[0] for backend in backends]
        flushed = x * np.float32(2)
    finally:
        set_flush_to_zero(False)

    assert expected.any()
    assert not flushed.any()
    for y in results:
        assert_same_bits(y, expected)


@pytest.mark.parametrize("form", [Form.GRID, None])
def test_concurrent_calls_do_not_disturb_each_other(form):
    backend, x = HostBackend(form, blocks=4, threads=2), np.ones(200_000, np.float32)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda seed: backend.forward(x, 0.3, seed=seed)[0], range(12)))
    for seed, y in enumerate(results):
        assert_same_bits(y, MODEL.forward(x, 0.3, seed=seed)[0])


def threaded_mask():
    return cpu_backend(threads=4).keep_mask(4 * ELEMENTS_PER_THREAD, 0.3, seed=1)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_threads_still_work_after_a_fork():
    in_parent = threaded_mask()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_same_bits(pool.apply_async(threaded_mask).get(timeout=120), in_parent)
