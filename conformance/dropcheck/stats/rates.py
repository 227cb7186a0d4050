"""The exact test of a keep rate."""

from math import log

import numpy as np

from dropcheck.stats.readings import Reading
from dropcheck.stats.tails import binomial


def rate_reading(kept: int, total: int, p: float, step: float, calls: int = 1) -> Reading:
    """`kept` of `total` elements, which came from `calls` calls."""
    error = abs(kept / total - (1 - p))
    p_value = binomial(kept, total, 1 - p - step, 1 - p + step)
    swapped = abs(kept / total - p) < abs(1 - 2 * p) / 20
    hint = ", as if p were the probability of keeping" if swapped else ""
    return Reading(
        "keeps-too-many" if kept > total * (1 - p) else "keeps-too-few",
        log(p_value) if p_value else -np.inf,
        tests=1,
        problem=f"The keep rate at p={p:g} is off{hint}",
        expected=f"{1 - p:.6g}",
        observed=f"{kept / total:.6g} ({kept:,} of {total:,} kept)",
        facts={"effect": error, "excess": error * total / calls},
        method="exact binomial test",
    )
