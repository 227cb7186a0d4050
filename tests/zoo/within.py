"""Kernels in which the elements of one mask depend on each other."""

import numpy as np

from .base import Counter, Kernel


class SharedAcrossHeads(Kernel):
    caught_by = "mask.axes"
    code = "axis"

    def draw(self, x, p):
        keep = super().draw(x, p)
        if x.ndim == 4:
            keep[:, 1:2] = keep[:, :1]
        return keep


class IndexedByAddress(Kernel):
    """Elements of a broadcast input share an address, and so a random number."""

    caught_by = "mask.axes"
    code = "axis"

    def draw(self, x, p):
        distinct = x[tuple(slice(None if step else 1) for step in x.strides)]
        return np.broadcast_to(super().draw(np.asarray(distinct), p), x.shape)


class IndexWrapsAtFourMillion(Counter):
    caught_by = "mask.lags"
    code = "lag"

    def indices(self, size):
        return super().indices(size) % np.uint64(1 << 22)


class ChunksOfTenMillionRestart(Counter):
    caught_by = "mask.lags"
    code = "lag"

    def indices(self, size):
        return super().indices(size) % np.uint64(10_000_000)


class IndexInFloat32(Counter):
    caught_by = "mask.lags"
    code = "lag"

    def indices(self, size):
        return np.arange(size).astype(np.float32).astype(np.uint64)


class FaintEchoAtOneLag(Kernel):
    caught_by = "mask.lags"
    code = "lag"

    def uniform(self, size):
        numbers = super().uniform(size)
        echo = np.flatnonzero(super().uniform(max(size - 7919, 0)) < 0.02)
        numbers[echo + 7919] = numbers[echo]
        return numbers


class TailReusesTheFirstNumber(Kernel):
    caught_by = "mask.lags"
    code = "pair"

    def uniform(self, size):
        numbers = super().uniform(size)
        if size % 4 == 3:
            numbers[-1] = numbers[0]
        return numbers


class LargeMasksAreMirrored(Kernel):
    caught_by = "mask.lags"
    code = "pair"

    def uniform(self, size):
        numbers = super().uniform(size)
        if size > 4096:
            numbers[-(size // 2) :] = numbers[: size // 2][::-1]
        return numbers


class RowPitchOfTheGeneratorIsFixed(Counter):
    caught_by = "mask.lags"
    code = "lag"

    def draw(self, x, p):
        self.width = x.shape[-1] if x.ndim else 1
        return super().draw(x, p)

    def indices(self, size):
        row, column = np.divmod(super().indices(size), np.uint64(max(self.width, 1)))
        return row * np.uint64(min(self.width, 1024)) + column


class LargeTailSharesOneNumber(Kernel):
    caught_by = "mask.lags"
    code = "pair"

    def uniform(self, size):
        numbers = super().uniform(size)
        if size >= 4096:
            numbers[size // 4 * 4 :] = numbers[-1]
        return numbers


class FourthLaneIsXorOfThree(Kernel):
    caught_by = "mask.patterns"
    code = "pattern"

    def uniform(self, size):
        words = self.rng.integers(0, 1 << 24, (size // 4 + 1, 4), np.uint32)
        words[:, 3] = words[:, 0] ^ words[:, 1] ^ words[:, 2]
        return words.ravel()[:size].astype(np.float32) / (1 << 24)


class RowNumberPlusColumnNumber(Kernel):
    caught_by = "mask.patterns"
    code = "pattern"

    def draw(self, x, p):
        if x.ndim != 2:
            return super().draw(x, p)
        return (self.uniform(x.shape[0])[:, None] + self.uniform(x.shape[1])) % 1 >= p


class DropsAnExactShare(Kernel):
    caught_by = "mask.dispersion"
    code = "dispersion"

    def uniform(self, size):
        if size < 4096:
            return super().uniform(size)
        return (self.rng.permutation(size) + self.rng.random()) / size


class RateWanders(Kernel):
    caught_by = "mask.dispersion"
    code = "dispersion"

    def draw(self, x, p):
        return super().draw(x, p + p * (1 - p) * self.rng.uniform(-0.15, 0.15))
