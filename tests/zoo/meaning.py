"""Kernels whose mask depends on the input, or is not what they say it is."""

from typing import ClassVar

import numpy as np

from .base import Counter, Framework, Kernel


class SparesLargeValues(Kernel):
    caught_by = "mask.data"
    code = "depends-on-data"

    def draw(self, x, p):
        return self.uniform(x.size).reshape(x.shape) >= np.where(abs(x) > 1.9, p**1.1, p)


class TinyValuesAreFlushed(Kernel):
    caught_by = "mask.data"
    code = "depends-on-data"

    def draw(self, x, p):
        return super().draw(x, p) & ((abs(x) > 1e-30) | (x == 0))


class DrawsOnlyForNonZeros(Kernel):
    caught_by = "mask.any_input"
    code = "depends-on-data"

    def draw(self, x, p):
        keep = np.array(x != 0)
        keep[keep] = self.uniform(int(keep.sum())) >= p
        return keep


class ChannelsLastIsNotShared(Kernel):
    caught_by = "mask.sharing"
    code = "not-shared"
    traits: ClassVar = {"ranks": (4,), "shared_axes": (2, 3)}

    def draw(self, x, p):
        if x.strides[1] < x.strides[3]:
            return super().draw(x, p)
        return np.broadcast_to(super().draw(x[:, :, :1, :1], p), x.shape)


class ReturnedMaskLosesItsLastByte(Framework):
    caught_by = "mask.returned"
    code = "wrong-mask"

    def returned_mask(self, saved):
        if saved is None:
            return None
        mask = saved[0].copy()
        if mask.size > 64:
            mask.reshape(-1)[mask.size // 8 * 8 :] = False
        return mask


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
