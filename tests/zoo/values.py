"""Kernels whose forward computes, or writes, the wrong thing."""

import numpy as np

from .base import Kernel, raw


class EpsilonInTheScale(Kernel):
    caught_by = "values.scaled"
    code = "wrong-value"

    def scale(self, p):
        return 1 / (1 - p + 1e-7)


class ScaleIsClamped(Kernel):
    caught_by = "values.scaled"
    code = "wrong-value"

    def scale(self, p):
        return min(super().scale(p), 500)


class TailIsUnscaled(Kernel):
    caught_by = "values.scaled"
    code = "wrong-value"

    def output(self, x, keep, p):
        y = super().output(x, keep, p).copy()
        if x.size > 1024 and x.size % 2:
            y.reshape(-1)[-1] *= 1 - p
        return y


class DoublesPassThroughFloat32(Kernel):
    caught_by = "values.scaled"
    code = "lost-precision"
    dtypes = ("float64",)

    def output(self, x, keep, p):
        mantissa, exponent = np.frexp(x)
        return super().output(np.ldexp(np.float32(mantissa).astype(x.dtype), exponent), keep, p)


class HalvesArePromoted(Kernel):
    caught_by = "values.scaled"
    code = "wrong-dtype"
    dtypes = ("float16",)

    def output(self, x, keep, p):
        return super().output(x.astype(np.float32) if x.ndim == 3 else x, keep, p)


class ReadsSteppedInputAsDense(Kernel):
    caught_by = "values.layouts"
    code = "wrong-value"

    def output(self, x, keep, p):
        if x.ndim == 1 and x.strides[0] > x.itemsize:
            x = raw(x)
        return super().output(x, keep, p)


class ScalarComesBackAsVector(Kernel):
    caught_by = "values.degenerate"
    code = "wrong-shape"

    def output(self, x, keep, p):
        return np.atleast_1d(super().output(x, keep, p))


class EmptyInputDividesByZero(Kernel):
    caught_by = "values.degenerate"
    code = "raised-ZeroDivisionError"

    def draw(self, x, p):
        self.blocks_per_element = 1024 // x.size
        return super().draw(x, p)


class NanAtPOne(Kernel):
    caught_by = "values.p_one"
    code = "not-finite"

    def output(self, x, keep, p):
        return x * keep / np.float32(1 - p)


class UniformCanReachOne(Kernel):
    caught_by = "values.p_one"
    code = "wrong-value"

    def uniform(self, size):
        return super().uniform(size) + np.float32(2**-24)

    def scale(self, p):
        return super().scale(p) or 1.0


class ScalesItsInput(Kernel):
    caught_by = "values.inputs"
    code = "overwritten"

    def output(self, x, keep, p):
        y = super().output(x, keep, p)
        if x.size >= 1 << 20:
            x *= np.float32(self.scale(p))
        return y


class WritesPastTheEnd(Kernel):
    caught_by = "values.inputs"
    code = "out-of-bounds"

    def output(self, x, keep, p):
        if x.flags.c_contiguous and x.size % 8 == 7:
            raw(x, extra=1)[-1] = 0
        return super().output(x, keep, p)


class BackwardOverwritesDy(Kernel):
    caught_by = "values.inputs"
    code = "overwritten"

    def gradient(self, dy, keep, p):
        dx = super().gradient(dy, keep, p)
        dy[...] = dx
        return dx


class ReusesItsOutputBuffer(Kernel):
    caught_by = "values.outputs"
    code = "overwritten"
    buffer = np.empty(4096, np.float32)

    def output(self, x, keep, p):
        y = super().output(x, keep, p)
        if x.size != self.buffer.size:
            return y
        self.buffer[:] = y.reshape(-1)
        return self.buffer.reshape(x.shape)


class CountIsAnInt32(Kernel):
    caught_by = "values.huge"
    code = "keeps-too-few"

    def forward(self, x, p, training):
        if np.array(x.size).astype(np.int32) < 0:
            return np.zeros(x.shape, x.dtype), None
        return super().forward(x, p, training)


class WalksRawMemoryIfItLooksFlat(Kernel):
    """A unit inner stride is taken for contiguity, which a slice of wider rows breaks."""

    caught_by = "values.layouts"
    code = "wrong-value"

    def looks_flat(self, x):
        return x.strides[-1:] == (x.itemsize,) and list(x.strides) == sorted(x.strides)[::-1]

    def output(self, x, keep, p):
        return super().output(raw(x).reshape(x.shape) if self.looks_flat(x) else x, keep, p)


class WalksRawMemoryInFortranOrder(WalksRawMemoryIfItLooksFlat):
    caught_by = "values.layouts"
    code = "wrong-value"

    def looks_flat(self, x):
        return x.ndim > 2 and min(x.shape) > 1 and np.isfortran(x)


class ChecksHalfTheAlignmentItNeeds(Kernel):
    caught_by = "values.layouts"
    code = "wrong-value"

    def output(self, x, keep, p):
        return super().output(np.roll(x, 2) if x.ctypes.data % 16 == 8 else x, keep, p)


class SequenceAxisIsCapped(Kernel):
    caught_by = "values.scaled"
    code = "wrong-value"

    def output(self, x, keep, p):
        y = super().output(x, keep, p)
        if x.ndim == 3:
            y[:, 1024:] = x[:, 1024:]
        return y


class LargeOutputsShareABuffer(Kernel):
    caught_by = "values.outputs"
    code = "overwritten"
    buffer = np.empty(0)

    def output(self, x, keep, p):
        y = super().output(x, keep, p)
        if x.size < 1 << 20:
            return y
        if self.buffer.shape != y.shape:
            self.buffer = np.empty_like(y)
        self.buffer[...] = y
        return self.buffer


class ScaleTableHasOneWrongEntry(Kernel):
    caught_by = "values.scaled"
    code = "wrong-value"

    def scale(self, p):
        return super().scale(p) * (1.01 if 0.42 <= p < 0.46 else 1)


class StoreTruncates(Kernel):
    caught_by = "values.gain"
    code = "biased-low"
    dtypes = ("bfloat16",)

    def output(self, x, keep, p):
        wide = super().output(x.astype(np.float32), keep, p)
        return (wide.view(np.uint32) >> 16).astype(np.uint16).view(x.dtype)


class ScaleIsABfloat16(Kernel):
    caught_by = "values.gain"
    code = "biased-low"
    dtypes = ("bfloat16",)

    def output(self, x, keep, p):
        return x * keep.astype(x.dtype) * x.dtype.type(self.scale(p))


class WideRowsPastTheGridAreCopied(Kernel):
    caught_by = "values.scaled"
    code = "wrong-value"

    def output(self, x, keep, p):
        y = super().output(x, keep, p)
        if x.ndim == 2 and x.shape[1] >= 32:
            y[65_535:] = x[65_535:]
        return y
