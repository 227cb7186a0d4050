"""Kernels in which the masks of different calls depend on each other."""

import numpy as np

from .base import Counter, Kernel


class SameMaskWhenSmall(Counter):
    caught_by = "mask.calls"
    code = "mirrored"

    def advance(self, size):
        return size // 4 * 4


class OnePositionIsStale(Kernel):
    caught_by = "mask.calls"
    code = "one-position"

    def uniform(self, size):
        numbers = super().uniform(size)
        if size > 5:
            if self.calls % 2:
                numbers[5] = getattr(self, "stale", numbers[5])
            self.stale = numbers[5]
        return numbers

    def seed(self, seed):
        super().seed(seed)
        self.stale = 0.5


class EvalRewindsTheStream(Kernel):
    caught_by = "mask.calls"
    code = "successive"

    def forward(self, x, p, training):
        if not training:
            self.seed(self.last_seed)
        return super().forward(x, p, training)


class EmptyCallRewindsTheStream(Kernel):
    caught_by = "mask.calls"
    code = "successive"

    def uniform(self, size):
        if size == 0:
            self.seed(self.last_seed)
        return super().uniform(size)


class OneHiddenSizeNeverAdvances(Counter):
    caught_by = "mask.calls"
    code = "two-calls"

    def draw(self, x, p):
        keep = super().draw(x, p)
        if x.ndim == 3 and x.shape[-1] == 768:
            self.offset -= x.size
        return keep


class OffsetCountsBlocks(Counter):
    caught_by = "mask.shifted"
    code = "dependent"

    def advance(self, size):
        return -(-size // 4)


class OffsetRoundsDown(Counter):
    caught_by = "mask.shifted"
    code = "dependent"

    def advance(self, size):
        return size if size < 32 else size // 4 * 4


class BitPathAdvancesByWholeWords(Counter):
    caught_by = "mask.shifted"
    code = "dependent"

    def draw(self, x, p):
        keep = super().draw(x, p)
        if p == 0.5 and x.size > 64:
            self.offset -= x.size % 64
        return keep


class AdvancesByTheGrid(Counter):
    caught_by = "mask.shifted"
    code = "dependent"

    def advance(self, size):
        return min(size, 1 << 21)


class CounterForEachShape(Counter):
    caught_by = "mask.mixed"
    code = "dependent"

    def seed(self, seed):
        super().seed(seed)
        self.offsets = {}

    def draw(self, x, p):
        self.offset = self.offsets.get(x.shape, 0)
        keep = super().draw(x, p)
        self.offsets[x.shape] = self.offset
        return keep


class GrowingTheWorkspaceRestarts(Kernel):
    caught_by = "mask.mixed"
    code = "dependent"

    def seed(self, seed):
        super().seed(seed)
        self.capacity = 0

    def uniform(self, size):
        if size > self.capacity:
            self.capacity, self.rng = size, np.random.default_rng(self.last_seed)
        return super().uniform(size)


class OffsetForEachDtype(Counter):
    caught_by = "mask.mixed"
    code = "dependent"
    dtypes = ("float32", "float64")

    def seed(self, seed):
        super().seed(seed)
        self.offsets = {}

    def path(self, x):
        return x.dtype

    def draw(self, x, p):
        self.offset = self.offsets.get(self.path(x), 0)
        keep = super().draw(x, p)
        self.offsets[self.path(x)] = self.offset
        return keep


class OffsetForEachLayout(OffsetForEachDtype):
    caught_by = "mask.mixed"
    code = "dependent"

    def path(self, x):
        return x.flags.c_contiguous


class SixteenBitCallCounter(Counter):
    caught_by = "mask.stream"
    code = "repeats"

    def uniform(self, size):
        self.offset = (self.calls & 0xFFFF) << 32
        return super().uniform(size)


class OffsetWrapsAtSixtySevenMillion(Kernel):
    caught_by = "mask.stream"
    code = "repeats"

    def seed(self, seed):
        super().seed(seed)
        self.used = 0

    def uniform(self, size):
        if self.used >= 1 << 26:
            self.seed(self.last_seed)
        self.used += size
        return super().uniform(size)


class TwentyBitKeyForEachCall(Counter):
    caught_by = "mask.stream"
    code = "duplicates"

    def uniform(self, size):
        self.offset = int(self.rng.integers(1 << 20)) << 32
        return super().uniform(size)


class RateDriftsLate(Kernel):
    caught_by = "mask.stream"
    code = "stretch"

    def draw(self, x, p):
        return super().draw(x, p * 1.02 if self.calls > 20_000 else p)
