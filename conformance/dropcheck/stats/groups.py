"""Compares the keep rate of groups of positions with the rate of all the others."""

from collections.abc import Iterator

import numpy as np

from dropcheck.stats.counting import Counts
from dropcheck.stats.readings import Reading, Table, extreme

# Each period divides the one before it, and is folded from it. The first is only a step.
_PERIODS = (
    (3 << 16, 65_536, 4096, 1024, 256, 64, 32, 16, 8, 4, 2),
    (3 << 10, 48, 3),
    (100_000, 1000, 10),
)


class Groups:
    """How often each of a run of positions was kept, out of `trials`.

    `noun` says what a position is, and `start` is the index of the first.
    """

    def __init__(self, counts: Counts, trials: int, noun: str, start: int = 0) -> None:
        self._counts, self._trials, self._noun, self._start = counts, trials, noun, start
        self._total = trials * counts.size
        self._kept = int(self._fold(counts, 1 << 16).sum(dtype=np.int64))

    def against(self, count: int) -> Table:
        """Compare one more position with all of these."""
        return Table(count, self._trials, self._kept + count, self._total + self._trials)

    def single(self, code: str) -> Reading:
        counts = self._counts
        ends = [int(counts.argmin()), int(counts.argmax())]
        index, table = extreme(counts[ends], self._trials, self._kept, self._total)
        found = ends[index] + self._start
        return table.bias(code, counts.size, f"{self._noun} {found:,}", index=found)

    def lanes(self) -> Iterator[Reading]:
        size = self._counts.size
        for step, *periods in _PERIODS:
            folded = self._fold(self._counts, step)
            for period in periods:
                folded = self._fold(folded, period)
                if 2 * period <= size:
                    members = size // period + (np.arange(period) < size % period)
                    lane, table = extreme(folded, members * self._trials, self._kept, self._total)
                    lane = (lane + self._start) % period
                    what = f"the {self._noun}s whose index is {lane} modulo {period}"
                    yield table.bias("lane", period, what, lane=lane, period=period)

    def stretches(self) -> Iterator[Reading]:
        """Heads and tails of every power-of-two length, and equal slices in between."""
        size = self._counts.size
        lengths = [1 << power for power in range((size - 1).bit_length())]
        spans = [(0, n) for n in lengths] + [(size - n, size) for n in lengths]
        for parts in (16, 256):
            if size >= 4 * parts:
                spans += [(size * i // parts, size * (i + 1) // parts) for i in range(parts)]
        if not spans:
            return
        low, high = np.transpose(spans)
        edges = np.unique([low, high])
        between = np.add.reduceat(self._counts, edges[:-1], dtype=self._wide(size))
        running = np.concatenate([[0], np.cumsum(between, dtype=np.int64)])
        kept = running[np.searchsorted(edges, high)] - running[np.searchsorted(edges, low)]
        index, table = extreme(kept, (high - low) * self._trials, self._kept, self._total)
        first, last = int(low[index]) + self._start, int(high[index]) + self._start - 1
        what = f"{self._noun}s {first:,} to {last:,}" if first < last else f"{self._noun} {first:,}"
        yield table.bias("stretch", len(spans), what, index=first)

    def _fold(self, counts: Counts, period: int) -> Counts:
        """Add up the positions that are equal modulo `period`."""
        if counts.size <= period:
            return counts
        whole = counts.size // period * period
        dtype = self._wide(self._counts.size // period + 1)
        folded: Counts = counts[:whole].reshape(-1, period).sum(axis=0, dtype=dtype)
        folded[: counts.size - whole] += counts[whole:].astype(dtype)
        return folded

    def _wide(self, positions: int) -> np.dtype[np.generic]:
        """The narrowest type that holds a sum over so many positions. Narrow sums are fast."""
        return np.min_scalar_type(positions * self._trials)
