"""What the reference promises, stated without reference to another implementation of it."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
import reference_support as support
from hypothesis import given, settings
from hypothesis import strategies as st
from reference_support import assert_same_bits, awkward_array, special_values

from dropcheck import reference
from dropcheck.dtypes import DTYPES, bits

each_dtype = pytest.mark.parametrize("dtype", DTYPES.values(), ids=DTYPES)
each_scaling = pytest.mark.parametrize("scaling", ["upscale", "downscale"])

ONES = np.ones(9, np.float32)


def round_to(value, dtype):
    """A positive fraction, rounded to the precision of `dtype`, ties to even."""
    exponent = math.floor(math.log2(value))
    unit = Fraction(2) ** (exponent - int(ml_dtypes.finfo(dtype).nmant))
    return round(value / unit) * unit


@each_dtype
@pytest.mark.parametrize("p", [0.1, 1 / 3, 0.9])
def test_rounding_is_as_documented(backend, dtype, p):
    x = np.random.default_rng(0).uniform(0.5, 100, 200).astype(dtype)
    wide = np.float64 if dtype == np.float64 else np.float32
    for y, scale in (
        (backend.apply_mask(x, np.ones(x.shape, bool), p), 1 / (1 - p)),
        (backend.infer(x, p, scaling="downscale"), 1 - p),
    ):
        products = [Fraction(float(value)) * round_to(Fraction(scale), wide) for value in x]
        expected = [round_to(round_to(product, wide), dtype) for product in products]
        assert [Fraction(float(value)) for value in y] == expected


def test_a_float32_p_does_not_cost_float64_its_precision():
    p = np.float32(0.1)
    assert reference.apply_mask(np.ones(()), np.array(True), p) == 1 / (1 - float(p))


@each_dtype
def test_a_dropped_element_is_positive_zero_whatever_it_was(backend, dtype):
    x = special_values(dtype)
    assert not bits(backend.apply_mask(x, np.zeros(x.shape, bool), 0.3)).any()


@each_dtype
def test_a_kept_nan_keeps_its_sign_and_payload(backend, dtype):
    x = np.full(16, -np.nan, dtype)
    bits(x)[:] += np.arange(16, dtype=np.uint8)
    assert_same_bits(backend.apply_mask(x, np.ones(x.shape, bool), 0.3), x)


@each_dtype
@each_scaling
def test_p_0_keeps_everything_and_p_1_nothing(backend, dtype, scaling):
    x = np.tile(special_values(dtype)[:-1], 100)
    y, packed = backend.forward(x, 0, seed=1, scaling=scaling)
    assert_same_bits(y, x)
    assert reference.unpack(packed, x.shape).all()
    y, packed = backend.forward(x, 1, seed=1, scaling=scaling)
    assert not bits(y).any()
    assert not packed.any()


@each_scaling
def test_p_1_gives_zeros_under_any_given_mask(scaling):
    assert not reference.apply_mask(ONES, ONES > 0, 1, scaling=scaling).any()


@pytest.mark.parametrize(
    ("scaling", "in_training", "in_eval"), [("upscale", 4, 1), ("downscale", 1, 0.25)]
)
def test_each_scaling_puts_the_factor_in_its_own_mode(scaling, in_training, in_eval):
    x = np.arange(1.0, 101.0)
    y, packed = reference.forward(x, 0.75, seed=3, offset=5, scaling=scaling)
    keep = reference.keep_mask(x.size, 0.75, seed=3, offset=5)
    assert 0 < keep.sum() < x.size
    assert_same_bits(y, x * keep * in_training)
    assert_same_bits(reference.apply_mask(x, keep, 0.75, scaling=scaling), y)
    assert_same_bits(reference.backward(2 * x, packed, 0.75, scaling=scaling), 2 * y)
    assert_same_bits(reference.infer(x, 0.75, scaling=scaling), x * in_eval)


@each_dtype
def test_eval_mode_returns_an_exact_copy(dtype):
    x = awkward_array(dtype, 100)
    y = reference.infer(x, 0.3)
    assert_same_bits(y, x)
    assert not np.shares_memory(x, y)


@pytest.mark.parametrize("p", [1e-4, 0.1, 0.999])
def test_the_drop_rate_is_p(p):
    count = 1 << 24
    dropped = count - np.count_nonzero(reference.keep_mask(count, p, seed=0))
    assert abs(dropped - count * p) < 5 * math.sqrt(count * p * (1 - p))


@settings(support.seeded, max_examples=60)
@given(support.seeds, support.offsets, support.sizes, support.sizes)
def test_adding_the_size_to_the_offset_continues_the_stream(backend, seed, offset, first, second):
    head = backend.keep_mask(first, 0.3, seed=seed, offset=offset)
    tail = backend.keep_mask(second, 0.3, seed=seed, offset=offset + first)
    whole = backend.keep_mask(first + second, 0.3, seed=seed, offset=offset)
    assert_same_bits(np.concatenate([head, tail]), whole)


LAYOUTS = {
    "contiguous": lambda x: x,
    "permuted": lambda x: x.transpose(2, 0, 1),
    "fortran": np.asfortranarray,
    "stepped": lambda x: x[::-1, 1::2],
    "broadcast": lambda x: np.broadcast_to(x[0, 0], (3, 5)),
    "unaligned": lambda x: np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1),
    "rank 0": lambda x: x[1, 2, 3, ...],
    "empty": lambda x: x[:, :0],
}


@each_dtype
@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_elements_are_numbered_in_c_order_in_any_layout(backend, dtype, layout):
    base = np.arange(1, 61).reshape(3, 4, 5).astype(dtype)
    x, keep, before = layout(base), layout(base.astype(int) % 3 == 0), base.copy()
    kept = backend.keep_mask(x.size, 0.5, seed=2).reshape(x.shape)

    def doubled_where(mask):
        return np.where(mask, x.astype(float) * 2, 0).astype(dtype)

    y, packed = backend.forward(x, 0.5, seed=2)
    assert_same_bits(y, doubled_where(kept))
    assert_same_bits(backend.backward(x, packed, 0.5), y)
    assert_same_bits(backend.apply_mask(x, keep, 0.5), doubled_where(keep))
    assert_same_bits(backend.infer(x, 0.5), x)
    assert_same_bits(base, before)


def test_the_packed_mask_starts_at_the_lowest_bit():
    assert reference.pack(np.array([1, 1, 0, 0, 0, 0, 0, 0, 0, 1], bool)).tolist() == [3, 2]


@settings(support.seeded, max_examples=50)
@given(st.lists(st.integers(0, 5), max_size=3), st.integers(0, 999))
def test_unpack_undoes_pack(shape, seed):
    keep = np.asarray(np.random.default_rng(seed).random(shape) < 0.5).T
    assert_same_bits(reference.unpack(reference.pack(keep), keep.shape), keep)


def test_the_host_benchmark_calls_do_the_work():
    backend, x = reference.cpu_backend(), np.arange(1000, dtype=np.float32)
    expected, _ = backend.forward(x, 0.3, seed=0)
    for call in backend.benchmark(x.copy(), 0.3):
        _, y, _ = call()
        y[:] = -1
        call()
        assert_same_bits(y, expected)


@pytest.mark.parametrize("p", [-1e-9, 1.000001, math.nan, math.inf])
def test_every_operation_refuses_a_bad_p(p):
    for call in (
        lambda: reference.forward(ONES, p, seed=0),
        lambda: reference.backward(ONES, np.zeros(2, np.uint8), p),
        lambda: reference.apply_mask(ONES, ONES > 0, p),
        lambda: reference.infer(ONES, p),
        lambda: reference.keep_mask(9, p, seed=0),
    ):
        with pytest.raises(ValueError, match="p must be in"):
            call()


BAD_CALLS = {
    "seed must be in .* got -1": lambda: reference.forward(ONES, 0.3, seed=-1),
    "seed must be in .* got 18": lambda: reference.forward(ONES, 0.3, seed=2**64),
    "offset must not": lambda: reference.forward(ONES, 0.3, seed=0, offset=-1),
    "count must not": lambda: reference.keep_mask(-1, 0.3, seed=0),
    "scaling must be .* 'up'": lambda: reference.forward(ONES, 1, seed=0, scaling="up"),
    "scaling must be .* 'down'": lambda: reference.infer(ONES, 0.3, scaling="down"),
    "dtype must be .* int32": lambda: reference.infer(ONES.astype(np.int32), 0.3),
    "dtype must be .* >f4": lambda: reference.infer(ONES.astype(">f4"), 0.3),
    "shape of x": lambda: reference.apply_mask(ONES, np.ones((3, 3), bool), 0.3),
    "boolean array": lambda: reference.apply_mask(ONES, ONES, 0.3),
    "got uint8 of shape": lambda: reference.backward(ONES, np.zeros(1, np.uint8), 0.3),
    "got bool of shape": lambda: reference.backward(ONES, np.zeros(2, bool), 0.3),
    "mask of 17 elements": lambda: reference.unpack(np.zeros(2, np.uint8), (17,)),
    "threads and blocks": lambda: reference.cpu_backend(threads=0),
}


@pytest.mark.parametrize("message", BAD_CALLS)
def test_bad_arguments_are_named(message):
    with pytest.raises(ValueError, match=message):
        BAD_CALLS[message]()
