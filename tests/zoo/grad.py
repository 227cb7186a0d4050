"""Kernels whose backward is wrong."""

import numpy as np

from .base import Counter, Kernel


class VectorPathSkipsTheMask(Kernel):
    """Paddle's old GPU gradient."""

    caught_by = "grad.mask"
    code = "wrong-mask"

    def gradient(self, dy, keep, p):
        vectorised = dy.size % 4 == 0 and dy.ctypes.data % 16 == 0 and p < 1
        return super().gradient(dy, keep | vectorised, p)


class LastBitOfOneResidueIsLost(Kernel):
    caught_by = "grad.mask"
    code = "wrong-mask"

    def gradient(self, dy, keep, p):
        keep = keep.copy()
        if keep.size % 64 == 57:
            keep.reshape(-1)[-1] = False
        return super().gradient(dy, keep, p)


class HalfPrecisionGradientIsUnscaled(Kernel):
    caught_by = "grad.mask"
    code = "wrong-value"
    dtypes = ("float32", "float16")

    def gradient(self, dy, keep, p):
        return super().gradient(dy, keep, 0 if dy.dtype == np.float16 else p)


class OneHiddenSizeIsUnscaled(Kernel):
    caught_by = "grad.mask"
    code = "wrong-value"

    def gradient(self, dy, keep, p):
        return super().gradient(dy, keep, 0 if dy.ndim > 1 and dy.shape[-1] == 1280 else p)


class SecondChunkUsesTheFirstMask(Kernel):
    caught_by = "grad.mask"
    code = "wrong-mask"

    def gradient(self, dy, keep, p):
        first_chunk = keep.reshape(-1)[: 1 << 22]
        return super().gradient(dy, np.resize(first_chunk, keep.shape), p)


class MaskAppliedInMemoryOrder(Kernel):
    caught_by = "grad.layouts"
    code = "wrong-mask"

    def gradient(self, dy, keep, p):
        if dy.ndim == 2 and dy.flags.f_contiguous:
            keep = keep.reshape(dy.shape[::-1]).T
        return super().gradient(dy, keep, p)


class BroadcastGradientIsAScalar(Kernel):
    caught_by = "grad.layouts"
    code = "wrong-value"

    def gradient(self, dy, keep, p):
        if dy.size and 0 in dy.strides:
            dy = np.full_like(dy, dy.flat[0])
        return super().gradient(dy, keep, p)


class MaskReadOffTheOutput(Kernel):
    caught_by = "grad.zeros"
    code = "wrong-mask"

    def forward(self, x, p, training):
        y, saved = super().forward(x, p, training)
        return y, saved and (y != 0, p)


class OneMaskBufferForEachShape(Kernel):
    caught_by = "grad.interleaved"
    code = "wrong-mask"

    def __init__(self):
        self.buffers = {}

    def draw(self, x, p):
        buffer = self.buffers.setdefault(x.shape, np.empty(x.shape, np.bool_))
        buffer[...] = super().draw(x, p)
        return buffer


class RingOfMasksRunsOut(Kernel):
    caught_by = "grad.interleaved"
    code = "wrong-mask"

    def __init__(self):
        self.ring = {}

    def draw(self, x, p):
        buffer = self.ring.get(slot := self.calls % 256)
        if buffer is None or buffer.shape != x.shape:
            buffer = self.ring[slot] = np.empty(x.shape, np.bool_)
        buffer[...] = super().draw(x, p)
        return buffer


class BackwardUsesTheLatestP(Kernel):
    caught_by = "grad.interleaved"
    code = "wrong-value"

    def draw(self, x, p):
        self.p = p
        return super().draw(x, p)

    def gradient(self, dy, keep, p):
        return super().gradient(dy, keep, self.p)


class BackwardFreesTheMask(Kernel):
    """MXNet's second backward."""

    caught_by = "grad.twice"
    code = "wrong-mask"

    def gradient(self, dy, keep, p):
        dx = super().gradient(dy, keep, p)
        keep[...] = True
        return dx


class RegeneratesWithTheCurrentKey(Counter):
    caught_by = "grad.recompute"
    code = "wrong-mask"

    def forward(self, x, p, training):
        offset = self.offset
        y, saved = super().forward(x, p, training)
        return y, saved and (offset, p)

    def gradient(self, dy, offset, p):
        keep = self.at(self.indices(dy.size) + np.uint64(offset)).reshape(dy.shape) >= p
        return super().gradient(dy, keep, p)


class EvalGradientIsScaled(Kernel):
    caught_by = "grad.boundaries"
    code = "wrong-value"

    def forward(self, x, p, training):
        y, saved = super().forward(x, p, training)
        return y, saved or (True, p)


class GradientAtPOneIsNan(Kernel):
    caught_by = "grad.boundaries"
    code = "not-finite"

    def gradient(self, dy, keep, p):
        return dy * keep / np.float32(1 - p)


class LargeMasksShareAWorkspace(Kernel):
    caught_by = "grad.interleaved"
    code = "wrong-mask"
    workspace = np.empty(0, np.bool_)

    def draw(self, x, p):
        keep = super().draw(x, p)
        if x.size < 1 << 20:
            return keep
        if self.workspace.shape != x.shape:
            self.workspace = np.empty_like(keep)
        self.workspace[...] = keep
        return self.workspace


class BackwardFreesALargeMask(Kernel):
    caught_by = "grad.twice"
    code = "wrong-mask"

    def gradient(self, dy, keep, p):
        dx = super().gradient(dy, keep, p)
        keep |= keep.size >= 1 << 20
        return dx


class OneSizeTierIsUnscaled(Kernel):
    caught_by = "grad.mask"
    code = "wrong-value"

    def gradient(self, dy, keep, p):
        return super().gradient(dy, keep, 0 if dy.size.bit_length() == 20 else p)


class OneBlockForEachPlane(Kernel):
    caught_by = "grad.mask"
    code = "wrong-mask"

    def gradient(self, dy, keep, p):
        if dy.ndim == 4:
            keep = keep & (np.arange(dy.shape[2] * dy.shape[3]) < 1024).reshape(dy.shape[2:])
        return super().gradient(dy, keep, p)


class AnyBroadcastIsOverTheFirstAxis(Kernel):
    caught_by = "grad.layouts"
    code = "wrong-value"

    def gradient(self, dy, keep, p):
        return super().gradient(dy[:1] if 0 in dy.strides else dy, keep, p)


class LargeGradientIsTakenToHaveTheInputsOrder(Kernel):
    caught_by = "grad.layouts"
    code = "wrong-value"

    def output(self, x, keep, p):
        self.x_transposed = np.isfortran(x)
        return super().output(x, keep, p)

    def gradient(self, dy, keep, p):
        if dy.size >= 1 << 16 and self.x_transposed and dy.flags.c_contiguous:
            dy = dy.reshape(dy.shape[::-1]).T
        return super().gradient(dy, keep, p)


class ForwardRecyclesAMaskThatWasUsedOnce(Kernel):
    """A second backward is right unless a forward came between the two."""

    caught_by = "grad.any_order"
    code = "wrong-mask"
    spent = None

    def draw(self, x, p):
        keep, self.spent, spent = super().draw(x, p), None, self.spent
        if spent is None or spent.shape != x.shape:
            return keep
        spent[...] = keep
        return spent

    def gradient(self, dy, keep, p):
        self.spent = keep
        return super().gradient(dy, keep, p)


class Context:
    def __init__(self, saved, on_release):
        self.saved, self.on_release = saved, on_release

    def __del__(self):
        self.on_release()


class DroppedContextFreesTheNewestMask(Kernel):
    """Its masks lie on a stack, as if contexts always died youngest first."""

    caught_by = "grad.any_order"
    code = "wrong-mask"

    def seed(self, seed):
        super().seed(seed)
        self.stack = []

    def forward(self, x, p, training):
        y, saved = super().forward(x, p, training)
        stack = self.stack
        stack.append(saved[0] if saved else np.empty(0))
        return y, Context(saved, lambda: stack.pop().fill(False))

    def backward(self, context, dy):
        return super().backward(context.saved, dy)


class SecondBackwardRewindsTheGenerator(Kernel):
    """It puts back the state that it found when the first backward began."""

    caught_by = "grad.any_order"
    code = "stream-moved"

    def forward(self, x, p, training):
        y, saved = super().forward(x, p, training)
        return y, {"saved": saved}

    def backward(self, context, dy):
        generator = self.rng.bit_generator
        generator.state = context.setdefault("state", generator.state)
        return super().backward(context["saved"], dy)


class HeadsPastTheGridGetNoGradient(Kernel):
    caught_by = "grad.mask"
    code = "wrong-mask"

    def gradient(self, dy, keep, p):
        dx = super().gradient(dy, keep, p)
        if dy.ndim == 4:
            dx[:, 65_535:] = 0
        return dx


class GradientScaleIsAHalf(Kernel):
    caught_by = "grad.gain"
    code = "biased-high"
    dtypes = ("float16",)

    def gradient(self, dy, keep, p):
        return dy * keep * np.float16(self.scale(p))


class SmallGradientsAreFlushed(Kernel):
    caught_by = "grad.subnormals"
    observation = "flushed to zero"
    dtypes = ("float16",)

    def gradient(self, dy, keep, p):
        return super().gradient(dy, keep & (np.abs(dy) >= 2**-14), p)
