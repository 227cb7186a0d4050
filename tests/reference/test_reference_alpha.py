"""Alpha dropout, held to the properties that define it."""

import numpy as np
import pytest
from reference_support import assert_same_bits, special_values

from dropcheck import reference
from dropcheck.dtypes import DTYPES

each_dtype = pytest.mark.parametrize("dtype", DTYPES.values(), ids=DTYPES)


@pytest.mark.parametrize("dropped", [1, 5, 9])
def test_zero_mean_and_unit_variance_are_kept(backend, dropped):
    x = np.array([[-1.0], [1.0]]).repeat(10, axis=1)
    keep = np.broadcast_to(np.arange(10) >= dropped, x.shape)
    y = backend.apply_mask(x, keep, dropped / 10, scaling="alpha")
    assert (y.mean(), y.var()) == pytest.approx((0, 1), abs=1e-12)


def test_a_dropped_element_is_what_selu_gives_at_minus_infinity():
    saturated = -1.0507009873554805 * 1.6732632423543772
    kept, dropped = reference.apply_mask(
        np.array([saturated, np.nan]), np.array([True, False]), 0.3, scaling="alpha"
    )
    assert kept == pytest.approx(dropped, rel=1e-14)


@each_dtype
def test_the_forward_applies_the_ordinary_mask(backend, dtype):
    x = np.linspace(-2, 2, 99).astype(dtype)
    y, mask = backend.forward(x, 0.4, seed=1, offset=7, scaling="alpha")
    keep = backend.keep_mask(99, 0.4, seed=1, offset=7)
    assert_same_bits(mask, reference.pack(keep))
    assert_same_bits(y, backend.apply_mask(x, keep, 0.4, scaling="alpha"))


def test_the_backward_is_the_slope_of_the_forward(backend):
    ones = np.ones(50)
    (high, mask), (low, _) = (
        backend.forward(x, 0.4, seed=1, scaling="alpha") for x in (ones, 0 * ones)
    )
    assert backend.backward(ones, mask, 0.4, scaling="alpha") == pytest.approx(high - low)


@each_dtype
def test_the_ends_of_p_and_eval_mode(backend, dtype):
    x = special_values(dtype)
    assert_same_bits(backend.infer(x, 0.4, scaling="alpha"), x)
    assert_same_bits(backend.forward(x, 1, seed=0, scaling="alpha")[0], np.zeros_like(x))
    numbers = x[[0, 1, 3, 5, 6]]
    assert_same_bits(backend.forward(numbers, 0, seed=0, scaling="alpha")[0], numbers)
