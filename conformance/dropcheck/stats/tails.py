"""Two-sided p-values that are exact or provably too large, never approximated."""

from typing import Any

import numpy as np
import scipy
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]


def binomial(successes: int, trials: int, low: float, high: float) -> float:
    """The p-value when the chance of success may be anywhere from `low` to `high`."""
    low, high = max(low, 0.0), min(high, 1.0)
    at_least = scipy.special.betainc(successes, trials - successes + 1, high) if successes else 1.0
    at_most = (
        scipy.special.betaincc(successes + 1, trials - successes, low)
        if successes < trials
        else 1.0
    )
    return min(1.0, 2 * float(min(at_least, at_most)))


def log_hypergeometric(
    hits: ArrayLike, drawn: ArrayLike, marked: ArrayLike, total: ArrayLike
) -> Floats:
    """The log p-value of `hits` marked items among `drawn`, taken from `total` at random.

    The distribution is log-concave, so beyond the mean its terms fall at least as fast as a
    geometric series, and the tail is at most pmf(k) / (1 - pmf(k+1)/pmf(k)).
    """
    k, n, m, size = (np.asarray(value, np.float64) for value in (hits, drawn, marked, total))
    # A lower tail is the upper tail of the unmarked items.
    low = k * size < n * m
    k, m = np.where(low, n - k, k), np.where(low, size - m, m)
    log_pmf = _log_choose(m, k) + _log_choose(size - m, n - k) - _log_choose(size, n)
    ratio = (m - k) * (n - k) / ((k + 1) * (size - m - n + k + 1))
    tail: Floats = np.minimum(np.log(2) + log_pmf - np.log1p(-ratio), 0)
    return tail


def _log_choose(n: Floats, k: Floats) -> Any:
    return (
        scipy.special.gammaln(n + 1)
        - scipy.special.gammaln(k + 1)
        - scipy.special.gammaln(n - k + 1)
    )
