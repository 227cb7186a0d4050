"""Kernels with a wrong keep rate, everywhere or in some positions."""

import numpy as np

from .base import Kernel


class RateOffByAThousandth(Kernel):
    caught_by = "mask.rate"
    code = "keeps-too-few"

    def draw(self, x, p):
        return super().draw(x, p + 0.001 * (0.45 < p < 0.55))


class UndeclaredEightBitRate(Kernel):
    caught_by = "mask.rate"
    code = "keeps-too-few"

    def draw(self, x, p):
        return super().draw(x, round(p * 256) / 256)


class UniformRoundedToBfloat16(Kernel):
    caught_by = "mask.rate"
    code = "keeps-too-many"
    dtypes = ("float32", "bfloat16")

    def draw(self, x, p):
        if x.dtype == np.float32 or p == 1:
            return super().draw(x, p)
        return self.uniform(x.size).reshape(x.shape).astype(x.dtype) >= x.dtype.type(p)


class TinyPIsIgnored(Kernel):
    caught_by = "mask.rate"
    code = "keeps-too-many"

    def draw(self, x, p):
        return super().draw(x, p if p > 5e-4 else 0)


class SwapsPInRankFive(Kernel):
    caught_by = "mask.rate"
    code = "keeps-too-few"

    def draw(self, x, p):
        return super().draw(x, 1 - p if x.ndim == 5 and p < 1 else p)


class BiasedWhenSmall(Kernel):
    caught_by = "mask.rate"
    code = "keeps-too-many"

    def draw(self, x, p):
        return super().draw(x, p * 0.95 if x.size <= 16 and p < 1 else p)


class TailAlwaysKept(Kernel):
    caught_by = "mask.position"
    code = "last-element"

    def uniform(self, size):
        numbers = super().uniform(size)
        if size > 8 and size % 8 == 5:
            numbers[-1] = 0.9999
        return numbers


class WeakLane(Kernel):
    caught_by = "mask.position"
    code = "lane"

    def uniform(self, size):
        numbers = super().uniform(size)
        numbers[31::32] *= 0.95
        return numbers


class FirstDrawFollowsTheSeed(Kernel):
    caught_by = "mask.position"
    code = "first-element"

    def uniform(self, size):
        numbers = super().uniform(size)
        if self.calls == 0:
            numbers[:1] = self.last_seed * 16807 % (2**31 - 1) / 2**31 * 0.999
        return numbers


class ChunkEndIsSkipped(Kernel):
    caught_by = "mask.position"
    code = "lane"

    def uniform(self, size):
        numbers = super().uniform(size)
        if size > 1 << 20:
            numbers[65535::65536] = 0.9999
        return numbers


class LongRowsAreCutShort(Kernel):
    caught_by = "mask.position"
    code = "stretch"

    def draw(self, x, p):
        keep = super().draw(x, p)
        if x.ndim == 2 and len(x) > 1:
            keep[:, 65_536:] = p < 1
        return keep


class SparsePathKeepsTheFirst(Kernel):
    caught_by = "mask.position"
    code = "first-element"

    def draw(self, x, p):
        keep = np.asarray(super().draw(x, p))
        keep.reshape(-1)[:1] |= p < 0.05
        return keep
