"""Looks for any way in which up to 15 elements predict the next one."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dropcheck.dtypes import Mask
from dropcheck.stats.readings import Reading, extreme

WIDTH = 16


def pattern_readings(windows: Mask, where: str) -> Iterator[Reading]:
    """Test each element of disjoint windows against every pattern and parity before it."""
    words = np.packbits(windows.ravel(), bitorder="little").view("<u2")
    histogram = np.bincount(words, minlength=1 << WIDTH)
    for last in range(WIDTH - 1, 1, -1):
        kept = histogram[1 << last :]
        histogram = histogram[: 1 << last] + kept
        all_kept = int(kept.sum())

        context, table = extreme(kept, histogram, all_kept, words.size)
        pattern = "".join("K" if context >> bit & 1 else "d" for bit in range(last))
        what = f"the element that follows {pattern} (K kept, d dropped) {where}"
        yield table.bias("pattern", kept.size, what)

        even, even_kept = (words.size + _walsh(histogram)) // 2, (all_kept + _walsh(kept)) // 2
        subset, table = extreme(even_kept, even, all_kept, words.size)
        members = ", ".join(str(bit) for bit in range(last) if subset >> bit & 1)
        what = f"element {last} of {WIDTH} {where}, when an even number of [{members}] are kept"
        yield table.bias("pattern", kept.size, what)


def _walsh(counts: NDArray[Any]) -> NDArray[Any]:
    """For each subset of bits, the counts of even parity minus those of odd parity."""
    for _ in range(counts.size.bit_length() - 1):
        low, high = counts[0::2], counts[1::2]
        counts = np.concatenate([low + high, low - high])
    return counts
