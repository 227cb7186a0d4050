"""A birthday test: masks that come from too small a set of keys repeat exactly."""

from math import comb, lgamma, log

import numpy as np

from dropcheck.dtypes import Mask
from dropcheck.stats.power import Power
from dropcheck.stats.readings import Reading

# Many sound kernels derive a 31- or 32-bit key for each call, so repeats at that rate are allowed.
_KEY_COLLISION = 2.0**-30
# With this many repeats expected, too few to fail come less than 1% of the time.
_SURELY_CAUGHT = 25


def repeats(rows: Mask, likeliest: float, what: str) -> Reading:
    """`likeliest` bounds the chance of an element's likelier fate.

    A mask equals a given earlier one with probability at most e, so d or more repeats among n
    masks have probability at most (e × n(n-1)/2)^d / d!.
    """
    packed = np.packbits(rows, axis=1)
    count = len(rows) - len(set(packed.view(f"V{packed.shape[1]}").ravel().tolist()))
    expected = comb(len(rows), 2) * (_KEY_COLLISION + min(likeliest, 1) ** rows.shape[1])
    return Reading(
        "duplicates",
        min(count * log(expected) - lgamma(count + 1), 0.0) if count else 0.0,
        tests=1,
        problem=f"{what} give identical masks",
        expected="next to no repeats",
        observed=f"{count:,} among {len(rows):,}",
        facts={"effect": count / len(rows)},
        method="birthday bound",
    )


def repeats_power(masks: int, what: str) -> Power:
    return Power(comb(masks, 2) / _SURELY_CAUGHT, f"a set of {{}} or fewer distinct {what}")
