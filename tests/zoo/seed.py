"""Kernels that mishandle seeds, state, threads and layers."""

import os
import time
from typing import ClassVar

import numpy as np

from .base import Counter, Framework, Kernel, Layer


class SeedZeroMeansRandom(Kernel):
    caught_by = "seed.repeat"
    code = "not-repeated"

    def seed(self, seed):
        super().seed(seed or None)


class FastPathIgnoresTheSeed(Kernel):
    """MXNet's MKL path."""

    caught_by = "seed.repeat"
    code = "not-repeated"
    own_stream = np.random.default_rng()

    def uniform(self, size):
        return self.own_stream.random(size) if size > 1 << 21 else super().uniform(size)


class SeedingKeepsTheBuffer(Kernel):
    caught_by = "seed.repeat"
    code = "not-repeated"
    spare = np.empty(0, np.float32)

    def uniform(self, size):
        fresh = super().uniform(-(-max(size - self.spare.size, 0) // 4) * 4)
        numbers, self.spare = np.split(np.concatenate([self.spare, fresh]), [size])
        return numbers


class SameSeedIsSkipped(Kernel):
    caught_by = "seed.repeat"
    code = "not-repeated"
    last_seed = None

    def seed(self, seed):
        if seed != self.last_seed:
            super().seed(seed)


class SeedMixedWithProcessId(Kernel):
    caught_by = "seed.fresh_process"
    code = "not-repeated"

    def seed(self, seed):
        super().seed([seed, os.getpid()])


class SeedFromStringHash(Kernel):
    caught_by = "seed.fresh_process"
    code = "not-repeated"

    def seed(self, seed):
        super().seed(abs(hash(f"dropout {seed}")))


class TopSeedBitIsLost(Kernel):
    caught_by = "seed.independent"
    code = "dependent"

    def seed(self, seed):
        super().seed(seed & 0x7FFFFFFF)


class KeyIsSeedPlusCall(Kernel):
    caught_by = "seed.independent"
    code = "dependent"
    spacing = 1

    def uniform(self, size):
        return np.random.default_rng(self.last_seed * self.spacing + self.calls).random(size)


class KeysOverlapAfterAThousandCalls(KeyIsSeedPlusCall):
    caught_by = "seed.independent"
    code = "dependent"
    spacing = 1000


class SeedIsAnOffset(Counter):
    caught_by = "seed.independent"
    code = "dependent"

    def seed(self, seed):
        super().seed(0)
        self.offset = seed * 64


class SeedFoldedInHalf(Kernel):
    caught_by = "seed.distinct"
    code = "duplicates"

    def seed(self, seed):
        super().seed((seed ^ seed >> 16) & 0xFFFF)


class ThresholdLagsOneCall(Kernel):
    """The scale follows p at once; the threshold is the previous call's."""

    caught_by = "seed.change_p"
    code = "keeps-too-many"

    def draw(self, x, p):
        stale, self.p = self.p if self.calls else p, p
        return super().draw(x, stale)


class RestoreSharesTheState(Framework):
    caught_by = "seed.state"
    code = "not-restored"

    def set_rng_state(self, state):
        self.rng = state


class BackwardRewindsTheStream(Counter):
    caught_by = "seed.backward"
    code = "stream-moved"

    def forward(self, x, p, training):
        y, saved = super().forward(x, p, training)
        return y, (saved, self.offset)

    def backward(self, saved, dy):
        saved, self.offset = saved
        return super().backward(saved, dy)


class RacesOnTheOffset(Counter):
    """cuDNN's shared state under concurrent streams."""

    caught_by = "seed.concurrent"
    code = "dependent"
    traits: ClassVar = {"thread_safe": True}

    def uniform(self, size):
        offset = self.offset
        time.sleep(1e-4)
        self.offset = offset + size
        return self.at(self.indices(size) + np.uint64(offset))


class NewLayerRewindsTheOthers(Framework):
    caught_by = "seed.layers"
    code = "rewound"

    def create_layer(self, p):
        self.seed(self.last_seed)
        return super().create_layer(p)


class LayerIgnoresLaterP(Framework):
    caught_by = "seed.layers"
    code = "wrong-value"

    def create_layer(self, p):
        layer = Layer(self, p)
        layer.set_p = lambda p: None
        return layer


class LayerSizedOnce(Layer):
    capacity = None

    def forward(self, x, training):
        y, saved = super().forward(x, training)
        self.capacity = self.capacity or x.size
        if saved:
            saved[0].reshape(-1)[self.capacity :] = False
        return y, saved


class MaskBufferSizedOnce(Framework):
    caught_by = "seed.layers"
    code = "wrong-mask"

    def create_layer(self, p):
        return LayerSizedOnce(self, p)


class NewLayerReseedsTheFramework(Framework):
    caught_by = "seed.global_rng"
    code = "reseeded"

    def seed(self, seed):
        super().seed(seed)
        self.shared = np.random.default_rng([seed, 1])

    def draw_global(self):
        return self.shared.random(2)

    def create_layer(self, p):
        self.shared = np.random.default_rng(1234)
        return super().create_layer(p)


class LargeTensorWorkersTakeTheNextSeeds(Kernel):
    caught_by = "seed.independent"
    code = "dependent"

    def uniform(self, size):
        if size < 1 << 19:
            return super().uniform(size)
        workers = (np.random.default_rng([self.last_seed + i, self.calls, 1]) for i in range(4))
        return np.concatenate([worker.random(-(-size // 4)) for worker in workers])[:size]


class SeedTimesTenThousandPlusCall(Kernel):
    caught_by = "seed.independent"
    code = "dependent"

    def uniform(self, size):
        return np.random.default_rng(self.last_seed * 10_000 + self.calls).random(size)


class LargeBackwardRewinds(Counter):
    caught_by = "seed.backward"
    code = "stream-moved"

    def output(self, x, keep, p):
        if x.size >= 1 << 20:
            self.after_large = self.offset
        return super().output(x, keep, p)

    def gradient(self, dy, keep, p):
        if dy.size >= 1 << 20:
            self.offset = self.after_large
        return super().gradient(dy, keep, p)
