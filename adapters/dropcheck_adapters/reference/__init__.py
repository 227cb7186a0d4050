"""The reference kernel as a target, with every hook that it can honestly offer."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from importlib import metadata
from math import prod
from typing import Any

import numpy as np

from dropcheck import reference
from dropcheck.adapter import DTYPES, Array, Mask, SetupError, Timed


@dataclass(frozen=True)
class Saved:
    mask: reference.PackedMask | None
    p: float
    shape: tuple[int, ...]


@dataclass
class Layer:
    owner: "Reference"
    p: float

    def forward(self, x: Array, training: bool) -> tuple[Array, Saved]:
        return self.owner.forward(x, self.p, training)

    def set_p(self, p: float) -> None:
        self.p = p


class Reference:
    dtypes = tuple(DTYPES)

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._seed = self._offset = 0
        self.use_device("cpu")

    def use_device(self, device: str) -> None:
        if device != "cpu" and not device.startswith("cuda"):
            raise SetupError(f"The reference does not run on {device!r}.", "Use cpu or cuda.")
        self.traits: dict[str, Any] = {
            "framework": "reference",
            "version": metadata.version("dropcheck"),
            "device": device,
            "thread_safe": True,
        }
        self.packed_mask: Callable[..., Array] | None = None
        if device == "cpu":
            self._kernel = reference.cpu_backend()
            return
        self._kernel = self._on_gpu = reference.cuda_backend(device)
        self.packed_mask = self._packed_mask
        self.traits["dense_copies"] = True
        self.traits["description"] = f"dropcheck's own CUDA kernel, on {self._on_gpu.gpu.name}"

    def seed(self, seed: int) -> None:
        self.set_rng_state((seed, 0))

    def forward(self, x: Array, p: float, training: bool) -> tuple[Array, Saved]:
        if not training or p == 0:
            return self._kernel.infer(x, p), Saved(None, p, x.shape)
        y, mask = self._kernel.forward(x, p, seed=self._seed, offset=self._reserve(x.size))
        return y, Saved(mask, p, x.shape)

    def backward(self, saved: Saved, dy: Array) -> Array:
        if saved.mask is None:
            return self._kernel.infer(dy, saved.p)
        return self._kernel.backward(dy, saved.mask, saved.p)

    def returned_mask(self, saved: Saved) -> Mask | None:
        return None if saved.mask is None else reference.unpack(saved.mask, saved.shape)

    def get_rng_state(self) -> tuple[int, int]:
        return self._seed, self._offset

    def set_rng_state(self, state: tuple[int, int]) -> None:
        self._seed, self._offset = state

    def draw_global(self) -> Array:
        return np.packbits(
            self._kernel.keep_mask(64, 0.5, seed=self._seed, offset=self._reserve(64))
        )

    def set_threads(self, count: int | None) -> None:
        if self.traits["device"] == "cpu":
            self._kernel = reference.cpu_backend(count or 1)

    def create_layer(self, p: float) -> Layer:
        return Layer(self, p)

    def prepare_benchmark(self, x: Array, p: float) -> tuple[Timed, Timed, str]:
        timed = f"the {self._kernel.name} kernel on prepared buffers, mask stored"
        return *self._kernel.benchmark(x, p), timed

    def _packed_mask(self, shape: tuple[int, ...], dtype: np.dtype[Any], p: float) -> Array:
        count = prod(shape)
        offset = self._reserve(count if p else 0)
        return self._on_gpu.shown_mask(count, dtype, p, seed=self._seed, offset=offset)

    def _reserve(self, words: int) -> int:
        with self._lock:
            offset = self._offset
            self._offset += words
        return offset


class ReferenceCuda(Reference):
    def __init__(self) -> None:
        super().__init__()
        self.use_device("cuda")
