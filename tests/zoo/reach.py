"""Kernels whose mask goes wrong only beyond the reach of a launch grid or a counter."""

import numpy as np

from .base import Counter, Kernel


class BatchPastTheGridIsZero(Kernel):
    caught_by = "mask.long_axes"
    code = "keeps-too-few"

    def draw(self, x, p):
        keep = np.array(super().draw(x, p))
        if x.ndim == 3:
            keep[65_535:] = False
        return keep


class BlockIndexHasSixteenBits(Kernel):
    caught_by = "mask.long_axes"
    code = "axis"

    def draw(self, x, p):
        keep = super().draw(x, p)
        return keep[:, :, np.arange(x.shape[2]).astype(np.uint16)] if x.ndim == 4 else keep


class OffsetHasThirtyTwoBits(Counter):
    caught_by = "mask.stream"
    code = "repeats"
    profile = "deep"

    def forward(self, x, p, training):
        self.offset %= 1 << 32
        if x.size < 1 << 16:
            return super().forward(x, p, training)
        # Drawing 2^32 numbers would take a minute, so a large call draws only its start.
        start = super().forward(x.reshape(-1)[:4096], p, training)[0]
        self.offset += x.size - start.size
        y = np.zeros(x.shape, x.dtype)
        y.reshape(-1)[: start.size] = start
        return y, None
