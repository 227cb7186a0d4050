"""Compares the keep rate of groups of positions with the rate of all the others."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dropcheck.stats.readings import Reading, Table, extreme

Counts = NDArray[Any]
# Each family of periods is folded from one pass at its first member.
_PERIODS = ((3 << 16, 65536, 4096, 1024, 256, 64, 32, 16, 8, 4, 2, 48, 3), (100_000, 1000, 10))


def single(counts: Counts, trials: int, code: str, noun: str, start: int = 0) -> Iterator[Reading]:
    """Each of `counts` is the number kept out of `trials`; `start` is the first one's index."""
    ends = [int(counts.argmin()), int(counts.argmax())]
    index, table = extreme(counts[ends], trials, counts.sum(dtype=np.int64), trials * counts.size)
    found = ends[index] + start
    yield table.bias(code, counts.size, f"{noun} {found}", index=found)


def lanes(counts: Counts, trials: int, start: int = 0) -> Iterator[Reading]:
    kept, total = int(counts.sum(dtype=np.int64)), trials * counts.size
    for periods in _PERIODS:
        folded = _fold(counts, periods[0])
        for period in periods[1:]:
            if 2 * period <= counts.size:
                members = (counts.size - np.arange(period) + period - 1) // period
                lane, table = extreme(_fold(folded, period), members * trials, kept, total)
                lane = (lane + start) % period
                what = f"the elements whose index is {lane} modulo {period}"
                yield table.bias("lane", period, what, lane=lane, period=period)


def stretches(counts: Counts, trials: int, noun: str, start: int = 0) -> Iterator[Reading]:
    """Heads and tails of every power-of-two length, and equal slices in between."""
    size = counts.size
    lengths = [1 << power for power in range((size - 1).bit_length())]
    spans = [(0, n) for n in lengths] + [(size - n, size) for n in lengths]
    for parts in (16, 256):
        if size >= 4 * parts:
            spans += [(size * i // parts, size * (i + 1) // parts) for i in range(parts)]
    if not spans:
        return
    edges = np.unique([0, *np.ravel(spans), size])
    running = np.concatenate([[0], np.cumsum(np.add.reduceat(counts, edges[:-1], dtype=np.int64))])
    low, high = np.transpose(spans)
    kept = running[np.searchsorted(edges, high)] - running[np.searchsorted(edges, low)]
    index, table = extreme(kept, (high - low) * trials, running[-1], size * trials)
    first, last = int(low[index]) + start, int(high[index]) + start - 1
    yield table.bias("stretch", len(spans), f"{noun}s {first:,} to {last:,}", index=first)


def against(count: int, others: Counts, trials: int) -> Table:
    kept = count + int(others.sum(dtype=np.int64))
    return Table(count, trials, kept, trials * (others.size + 1))


def _fold(counts: Counts, period: int) -> Counts:
    if counts.size <= period:
        return counts
    whole = counts.size // period * period
    folded: Counts = counts[:whole].reshape(-1, period).sum(axis=0, dtype=np.int64)
    folded[: counts.size - whole] += counts[whole:]
    return folded
