"""Kernels whose masks are wrong."""

from typing import ClassVar

import numpy as np

from .base import Counter, Framework, Kernel


class RateOffByAThousandth(Kernel):
    caught_by = "mask.rate"

    def draw(self, x, p):
        return super().draw(x, p + 0.001 * (0.45 < p < 0.55))


class UndeclaredEightBitRate(Kernel):
    caught_by = "mask.rate"

    def draw(self, x, p):
        return super().draw(x, round(p * 256) / 256)


class UniformRoundedToBfloat16(Kernel):
    caught_by = "mask.rate"
    dtypes = ("float32", "bfloat16")

    def draw(self, x, p):
        if x.dtype == np.float32 or p == 1:
            return super().draw(x, p)
        return self.uniform(x.size).reshape(x.shape).astype(x.dtype) >= x.dtype.type(p)


class TinyPIsIgnored(Kernel):
    caught_by = "mask.rate"

    def draw(self, x, p):
        return super().draw(x, p if p > 5e-4 else 0)


class SwapsPInRankFive(Kernel):
    caught_by = "mask.rate"

    def draw(self, x, p):
        return super().draw(x, 1 - p if x.ndim == 5 and p < 1 else p)


class BiasedWhenSmall(Kernel):
    caught_by = "mask.rate"

    def draw(self, x, p):
        return super().draw(x, p * 0.95 if x.size <= 16 and p < 1 else p)


class TailAlwaysKept(Kernel):
    caught_by = "mask.position"

    def uniform(self, size):
        numbers = super().uniform(size)
        if size > 8 and size % 8 == 5:
            numbers[-1] = 0.9999
        return numbers


class WeakLane(Kernel):
    caught_by = "mask.position"

    def uniform(self, size):
        numbers = super().uniform(size)
        numbers[31::32] *= 0.95
        return numbers


class FirstDrawFollowsTheSeed(Kernel):
    caught_by = "mask.position"

    def uniform(self, size):
        numbers = super().uniform(size)
        if self.calls == 0:
            numbers[:1] = self.last_seed * 16807 % (2**31 - 1) / 2**31 * 0.999
        return numbers


class ChunkEndIsSkipped(Kernel):
    caught_by = "mask.position"

    def uniform(self, size):
        numbers = super().uniform(size)
        if size > 1 << 20:
            numbers[65535::65536] = 0.9999
        return numbers


class LongRowsAreCutShort(Kernel):
    caught_by = "mask.position"

    def draw(self, x, p):
        keep = super().draw(x, p)
        if x.ndim == 2 and len(x) > 1:
            keep[:, 65_536:] = p < 1
        return keep


class SharedAcrossHeads(Kernel):
    caught_by = "mask.axes"

    def draw(self, x, p):
        keep = super().draw(x, p)
        if x.ndim == 4:
            keep[:, 1:2] = keep[:, :1]
        return keep


class IndexedByAddress(Kernel):
    """Elements of a broadcast input share an address, and so a random number."""

    caught_by = "mask.axes"

    def draw(self, x, p):
        distinct = x[tuple(slice(None if step else 1) for step in x.strides)]
        return np.broadcast_to(super().draw(np.asarray(distinct), p), x.shape)


class IndexWrapsAtFourMillion(Counter):
    caught_by = "mask.lags"

    def indices(self, size):
        return super().indices(size) % np.uint64(1 << 22)


class ChunksOfTenMillionRestart(Counter):
    caught_by = "mask.lags"

    def indices(self, size):
        return super().indices(size) % np.uint64(10_000_000)


class IndexInFloat32(Counter):
    caught_by = "mask.lags"

    def indices(self, size):
        return np.arange(size).astype(np.float32).astype(np.uint64)


class FaintEchoAtOneLag(Kernel):
    caught_by = "mask.lags"

    def uniform(self, size):
        numbers = super().uniform(size)
        echo = np.flatnonzero(super().uniform(max(size - 7919, 0)) < 0.02)
        numbers[echo + 7919] = numbers[echo]
        return numbers


class TailReusesTheFirstNumber(Kernel):
    caught_by = "mask.lags"

    def uniform(self, size):
        numbers = super().uniform(size)
        if size % 4 == 3:
            numbers[-1] = numbers[0]
        return numbers


class LargeMasksAreMirrored(Kernel):
    caught_by = "mask.lags"

    def uniform(self, size):
        numbers = super().uniform(size)
        if size > 4096:
            numbers[-(size // 2) :] = numbers[: size // 2][::-1]
        return numbers


class FourthLaneIsXorOfThree(Kernel):
    caught_by = "mask.patterns"

    def uniform(self, size):
        words = self.rng.integers(0, 1 << 24, (size // 4 + 1, 4), np.uint32)
        words[:, 3] = words[:, 0] ^ words[:, 1] ^ words[:, 2]
        return words.ravel()[:size].astype(np.float32) / (1 << 24)


class RowNumberPlusColumnNumber(Kernel):
    caught_by = "mask.patterns"

    def draw(self, x, p):
        if x.ndim != 2:
            return super().draw(x, p)
        return (self.uniform(x.shape[0])[:, None] + self.uniform(x.shape[1])) % 1 >= p


class DropsAnExactShare(Kernel):
    caught_by = "mask.dispersion"

    def uniform(self, size):
        if size < 4096:
            return super().uniform(size)
        return (self.rng.permutation(size) + self.rng.random()) / size


class RateWanders(Kernel):
    caught_by = "mask.dispersion"

    def draw(self, x, p):
        return super().draw(x, p + p * (1 - p) * self.rng.uniform(-0.15, 0.15))


class SameMaskWhenSmall(Counter):
    caught_by = "mask.calls"

    def advance(self, size):
        return size // 4 * 4


class OnePositionIsStale(Kernel):
    caught_by = "mask.calls"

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

    def forward(self, x, p, training):
        if not training:
            self.seed(self.last_seed)
        return super().forward(x, p, training)


class EmptyCallRewindsTheStream(Kernel):
    caught_by = "mask.calls"

    def uniform(self, size):
        if size == 0:
            self.seed(self.last_seed)
        return super().uniform(size)


class OffsetCountsBlocks(Counter):
    caught_by = "mask.shifted"

    def advance(self, size):
        return -(-size // 4)


class OffsetRoundsDown(Counter):
    caught_by = "mask.shifted"

    def advance(self, size):
        return size if size < 32 else size // 4 * 4


class CounterForEachShape(Counter):
    caught_by = "mask.mixed"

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

    def seed(self, seed):
        super().seed(seed)
        self.capacity = 0

    def uniform(self, size):
        if size > self.capacity:
            self.capacity, self.rng = size, np.random.default_rng(self.last_seed)
        return super().uniform(size)


class SixteenBitCallCounter(Counter):
    caught_by = "mask.stream"

    def uniform(self, size):
        self.offset = (self.calls & 0xFFFF) << 32
        return super().uniform(size)


class OffsetWrapsAtSixtySevenMillion(Kernel):
    caught_by = "mask.stream"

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

    def uniform(self, size):
        self.offset = int(self.rng.integers(1 << 20)) << 32
        return super().uniform(size)


class RateDriftsLate(Kernel):
    caught_by = "mask.stream"

    def draw(self, x, p):
        return super().draw(x, p * 1.02 if self.calls > 20_000 else p)


class SparesLargeValues(Kernel):
    caught_by = "mask.data"

    def draw(self, x, p):
        return self.uniform(x.size).reshape(x.shape) >= np.where(abs(x) > 1.9, p**1.1, p)


class TinyValuesAreFlushed(Kernel):
    caught_by = "mask.data"

    def draw(self, x, p):
        return super().draw(x, p) & ((abs(x) > 1e-30) | (x == 0))


class DrawsOnlyForNonZeros(Kernel):
    caught_by = "mask.any_input"

    def draw(self, x, p):
        keep = np.array(x != 0)
        keep[keep] = self.uniform(int(keep.sum())) >= p
        return keep


class ChannelsLastIsNotShared(Kernel):
    caught_by = "mask.sharing"
    traits: ClassVar = {"ranks": (4,), "shared_axes": (2, 3)}

    def draw(self, x, p):
        if x.strides[1] < x.strides[3]:
            return super().draw(x, p)
        return np.broadcast_to(super().draw(x[:, :, :1, :1], p), x.shape)


class ReturnedMaskLosesItsLastByte(Framework):
    caught_by = "mask.returned"

    def returned_mask(self, saved):
        if saved is None:
            return None
        mask = saved[0].copy()
        if mask.size > 64:
            mask.reshape(-1)[mask.size // 8 * 8 :] = False
        return mask


class SparsePathKeepsTheFirst(Kernel):
    caught_by = "mask.position"

    def draw(self, x, p):
        keep = np.asarray(super().draw(x, p))
        keep.reshape(-1)[:1] |= p < 0.05
        return keep


class BitPathAdvancesByWholeWords(Counter):
    caught_by = "mask.shifted"

    def draw(self, x, p):
        keep = super().draw(x, p)
        if p == 0.5 and x.size > 64:
            self.offset -= x.size % 64
        return keep


class AdvancesByTheGrid(Counter):
    caught_by = "mask.shifted"

    def advance(self, size):
        return min(size, 1 << 21)


class RowPitchOfTheGeneratorIsFixed(Counter):
    caught_by = "mask.lags"

    def draw(self, x, p):
        self.width = x.shape[-1] if x.ndim else 1
        return super().draw(x, p)

    def indices(self, size):
        row, column = np.divmod(super().indices(size), np.uint64(max(self.width, 1)))
        return row * np.uint64(min(self.width, 1024)) + column


class OneHiddenSizeNeverAdvances(Counter):
    caught_by = "mask.calls"

    def draw(self, x, p):
        keep = super().draw(x, p)
        if x.ndim == 3 and x.shape[-1] == 768:
            self.offset -= x.size
        return keep


class LargeTailSharesOneNumber(Kernel):
    caught_by = "mask.lags"

    def uniform(self, size):
        numbers = super().uniform(size)
        if size >= 4096:
            numbers[size // 4 * 4 :] = numbers[-1]
        return numbers


class OffsetForEachDtype(Counter):
    caught_by = "mask.mixed"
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

    def path(self, x):
        return x.flags.c_contiguous


class Packing(Counter):
    """Correct, with the hook that packs a mask on the device."""

    bit_order = "little"

    def packed_mask(self, shape, dtype, p):
        y, _ = self.forward(np.ones(shape, dtype), p, True)
        return np.packbits(y != 0, bitorder=self.bit_order)


class PacksTheHighestBitFirst(Packing):
    caught_by = "mask.packed"
    code = "wrong-mask"
    bit_order = "big"


class PackingAdvancesByWholeBytes(Packing):
    caught_by = "mask.packed"
    code = "wrong-mask"

    def packed_mask(self, shape, dtype, p):
        start = self.offset
        packed = super().packed_mask(shape, dtype, p)
        self.offset = start + 8 * packed.size
        return packed
