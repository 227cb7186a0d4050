"""Looks for any way in which up to 15 elements predict the next one."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dropcheck.dtypes import Mask
from dropcheck.stats.readings import Reading, Table, extreme

WIDTH = 16


def pattern_readings(windows: Mask, where: str) -> Iterator[Reading]:
    """Test each element of disjoint windows against every pattern and parity before it."""
    words = np.packbits(windows.ravel(), bitorder="little").view("<u2")
    histogram = np.bincount(words, minlength=1 << WIDTH)
    parities = _walsh(histogram)
    for last in range(WIDTH - 1, 1, -1):
        kept = histogram[1 << last :]
        histogram = histogram[: 1 << last] + kept
        all_kept = int(kept.sum())

        context, table = extreme(kept, histogram, all_kept, words.size)
        pattern = "".join("K" if context >> bit & 1 else "d" for bit in range(last))
        yield _reading(table, last, where, f"those before it are {pattern} (K kept, d dropped)")

        # The subsets of the earlier elements, without the last element and with it.
        without, with_last = parities[: 1 << last], parities[1 << last : 2 << last]
        even, even_kept = (words.size + without) / 2, (2 * all_kept + without - with_last) / 4
        subset, table = extreme(even_kept, even, all_kept, words.size)
        members = ", ".join(str(bit) for bit in range(last) if subset >> bit & 1)
        yield _reading(table, last, where, f"an even number of [{members}] are kept")


def _reading(table: Table, last: int, where: str, condition: str) -> Reading:
    subject = f"Among {WIDTH} elements {where}, the keep rate of element {last}"
    reading = table.bias("pattern", 1 << last, condition)
    return replace(reading, problem=f"{subject} depends on whether {condition}")


def _walsh(counts: NDArray[Any]) -> NDArray[Any]:
    """For each subset of bits, the counts of even parity minus those of odd parity."""
    signs = reduce(np.kron, [np.array([[1.0, 1.0], [1.0, -1.0]])] * 4)
    # Each product transforms four bits and moves them to the other end. float64 counts exactly.
    for _ in range(WIDTH // 4):
        counts = (counts.reshape(16, -1).T @ signs).ravel()
    return counts
