"""The fixed thresholds, whose sum bounds the chance of a false alarm in a whole run."""

from math import sqrt
from statistics import NormalDist

RUN_BOUND = 1e-6

OUTRIGHT = 5e-11
"""A case fails at once at or below this p-value."""
SCREEN = 1e-3
"""At or below this one it is a suspect, and gets a fresh sample."""
CONFIRM = 1e-7
"""A suspect fails if the fresh sample is at or below this."""
CONFIRM_GROWTH = 4
"""How much larger the fresh sample is."""
PER_CASE = OUTRIGHT + SCREEN * CONFIRM

GROSS = 1e-16
"""For the coarse tests inside checks that shrink, which run too often to count one by one."""
GROSS_ALLOWANCE = 2 * 10**9
"""More of those than any profile can make."""

# The screen misses 0.5% of the time at this margin, and the confirmation far less.
_MARGIN = NormalDist().inv_cdf(0.995)


def band(variance: float, tests: int) -> float:
    """Roughly the deviation at which one of `tests` comparisons becomes a suspect."""
    return -NormalDist().inv_cdf(SCREEN / (2 * tests)) * sqrt(variance)


def detectable(variance: float, tests: int) -> float:
    """The deviation that is caught 99% of the time. This states power; it decides nothing."""
    return band(variance, tests) + _MARGIN * sqrt(variance)
