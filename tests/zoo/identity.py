"""Kernels that change something at p=0 or in eval mode."""

import numpy as np

from .base import Kernel


class PZeroMeansDefault(Kernel):
    caught_by = "identity.p_zero"
    code = "not-identity"

    def forward(self, x, p, training):
        return super().forward(x, p or 0.5 * (x.ndim == 3), training)


class NegativeZeroIsLost(Kernel):
    caught_by = "identity.p_zero"
    code = "not-identity"

    def identity(self, x):
        return x + np.float32(0)


class StridedInputIgnoresEval(Kernel):
    caught_by = "identity.eval"
    code = "not-identity"

    def forward(self, x, p, training):
        return super().forward(x, p, training or not x.flags.c_contiguous)


class EvalScalesUpAndDown(Kernel):
    caught_by = "identity.eval"
    code = "not-identity"

    def forward(self, x, p, training):
        if training or p == 1:
            return super().forward(x, p, training)
        return x * np.float32(1 - p) / np.float32(1 - p), None


class StrictComparison(Kernel):
    caught_by = "identity.large"
    code = "not-identity"

    def forward(self, x, p, training):
        if training and p == 0:
            return x * (self.uniform(x.size).reshape(x.shape) > p), None
        return super().forward(x, p, training)


class LargeCopyIgnoresATranspose(Kernel):
    caught_by = "identity.large"
    code = "not-identity"

    def identity(self, x):
        return x.flatten("A" if x.size >= 1 << 18 else "C").reshape(x.shape)
