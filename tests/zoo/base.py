"""Correct kernels in small parts, so that a faulty one overrides a single part."""

import copy

import numpy as np


class Kernel:
    dtypes = ("float32",)

    def seed(self, seed):
        self.rng = np.random.default_rng(seed)
        self.last_seed = seed
        self.calls = 0

    def uniform(self, size):
        return self.rng.random(size, np.float32)

    def draw(self, x, p):
        return self.uniform(x.size).reshape(x.shape) >= p

    def scale(self, p):
        return 1 / (1 - p) if p < 1 else 0.0

    def apply(self, x, keep, p):
        wide = np.float64 if x.dtype == np.float64 else np.float32
        return np.asarray(x.astype(wide, copy=False) * wide(self.scale(p)) * keep, x.dtype)

    def forward(self, x, p, training):
        if not 0 <= p <= 1:
            raise ValueError(f"p must be in [0, 1], not {p}")
        if not training or p == 0:
            return self.identity(x), None
        keep = np.asarray(self.draw(x, p))
        self.calls += 1
        return self.output(x, keep, p), (keep, p)

    def identity(self, x):
        return x.copy()

    def output(self, x, keep, p):
        return self.apply(x, keep, p)

    def backward(self, saved, dy):
        return dy.copy() if saved is None else self.gradient(dy, *saved)

    def gradient(self, dy, keep, p):
        return self.apply(dy, keep, p)


class Counter(Kernel):
    """A counter-based generator: each number is a hash of the key and an index."""

    def seed(self, seed):
        super().seed(seed)
        self.key = int(self.rng.integers(1 << 63))
        self.offset = 0

    def uniform(self, size):
        numbers = self.at(self.indices(size) + np.uint64(self.offset))
        self.offset += self.advance(size)
        return numbers

    def indices(self, size):
        return np.arange(size, dtype=np.uint64)

    def advance(self, size):
        return size

    def at(self, indices):
        """SplitMix64."""
        z = indices * np.uint64(0x9E3779B97F4A7C15) + np.uint64(self.key)
        z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        return (z >> np.uint64(40)).astype(np.float32) / np.float32(1 << 24)


class Layer:
    def __init__(self, kernel, p):
        self.kernel = kernel
        self.p = p

    def forward(self, x, training):
        return self.kernel.forward(x, self.p, training)

    def set_p(self, p):
        self.p = p


class Framework(Kernel):
    """Has the optional hooks too."""

    def create_layer(self, p):
        return Layer(self, p)

    def get_rng_state(self):
        return copy.deepcopy(self.rng)

    def set_rng_state(self, state):
        self.rng = copy.deepcopy(state)

    def draw_global(self):
        return self.rng.random(2)

    def returned_mask(self, saved):
        return None if saved is None else saved[0]


def raw(array, extra=0):
    """The array's memory as a kernel that ignores strides would see it."""
    return np.lib.stride_tricks.as_strided(array, (array.size + extra,), (array.itemsize,))
