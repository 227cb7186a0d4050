"""The kernels that the first release judged. Each has one fault in its backward."""

import os

import numpy as np


class Dropout:
    traits = {"framework": "mine", "version": "1.2"}  # noqa: RUF012

    def seed(self, seed):
        self.rng = np.random.default_rng(seed)

    def forward(self, x, p, training):
        if not training or p == 0:
            return x.copy(), np.float32(1)
        scale = 0 if p == 1 else 1 / (1 - p)
        factor = np.asarray((self.rng.random(x.shape) >= p) * scale, np.float32)
        return np.asarray(x * factor), factor

    def backward(self, factor, dy):
        vectorised = dy.size % 4 == 0
        return np.asarray(dy * (np.max(factor, initial=0) if vectorised else factor))


class Crashes(Dropout):
    def backward(self, factor, dy):
        if dy.size > 1000:
            os.abort()
        return np.asarray(dy * factor)
