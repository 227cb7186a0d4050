"""The target `cudnn`. Its layers share one buffer of generator states, as frameworks' layers do."""

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from dropcheck.adapter import Array, SetupError, Timed
from dropcheck.reference import Gpu
from dropcheck_adapters.cudnn.library import DATA_TYPES, CudnnError, Library, Owned
from dropcheck_adapters.memory import surroundings


class Mirror:
    """An input on the GPU, with its guards and at its own misalignment."""

    def __init__(self, gpu: Gpu, array: Array) -> None:
        self._gpu, self._around = gpu, surroundings(array)
        self._buffer = gpu.upload(self._around.memory, offset=self._around.skew)
        self.address = int(self._buffer.handle) + self._around.start

    def write_back(self) -> None:
        self._gpu.download(self._buffer, self._around.memory, self._around.skew)


@dataclass(frozen=True)
class Saved:
    """What must last from a forward to its backward, which reads p from `dropout`."""

    dropout: Owned
    tensor: Owned
    reserve: Any


class Layer:
    def __init__(self, owner: "Cudnn", p: float) -> None:
        self._owner = owner
        self.set_p(p)

    def set_p(self, p: float) -> None:
        # A new descriptor, because a backward that is still to come holds the old one.
        self._dropout = self._owner.descriptor(p)

    def forward(self, x: Array, training: bool) -> tuple[Array, tuple[Saved, Mirror]]:
        return self._owner.run(self._dropout, x)


class Cudnn:
    dtypes = tuple(DATA_TYPES)

    def __init__(self) -> None:
        self.use_device("cuda")

    def use_device(self, device: str) -> None:
        self._gpu, self._cudnn = Gpu(device), Library()
        try:
            self._handle = Owned(self._cudnn, "")
        except CudnnError as error:
            hint = "Install the cuDNN that suits this card and its driver's CUDA version."
            raise SetupError(f"cuDNN does not start on {self._gpu.name}: {error}", hint) from None
        self._cudnn.call("cudnnSetStream", self._handle, int(self._gpu.stream.handle))
        self._states = self._gpu.allocate(
            self._cudnn.size("cudnnDropoutGetStatesSize", self._handle)
        )
        self.seed(0)
        self.traits = {
            "framework": "cudnn",
            "version": self._cudnn.version,
            "device": device,
            "description": f"cuDNN's dropout, called directly, on {self._gpu.name}",
            "has_eval_mode": False,
            "layouts": ("contiguous", "offset"),
        }

    def refuses(self, shapes: dict[str, tuple[int, ...]], dtype: str) -> str | None:
        fits = all(0 < prod(shape) < 2**31 for shape in shapes.values())
        return None if fits else "A cuDNN descriptor holds from 1 to 2^31 - 1 elements."

    def seed(self, seed: int) -> None:
        self._seed = seed
        self._set_up("cudnnSetDropoutDescriptor", 0.5)

    def descriptor(self, p: float) -> Owned:
        """A descriptor on the shared states. Restoring leaves them be; setting would seed them."""
        return self._set_up("cudnnRestoreDropoutDescriptor", p)

    def forward(self, x: Array, p: float, training: bool) -> tuple[Array, tuple[Saved, Mirror]]:
        return self.run(self.descriptor(p), x)

    def run(self, dropout: Owned, x: Array) -> tuple[Array, tuple[Saved, Mirror]]:
        saved, given = self._prepare(dropout, x.size, x.dtype), Mirror(self._gpu, x)
        return self._compute("cudnnDropoutForward", saved, given, x), (saved, given)

    def backward(self, forward: tuple[Saved, Mirror], dy: Array) -> Array:
        saved, x = forward
        dx = self._compute("cudnnDropoutBackward", saved, Mirror(self._gpu, dy), dy)
        x.write_back()
        return dx

    def packed_mask(self, shape: tuple[int, ...], dtype: np.dtype[Any], p: float) -> Array:
        count = prod(shape)
        saved, ones = self._prepare(self.descriptor(p), count, dtype), self._gpu.ones(count, dtype)
        y = self._gpu.allocate(ones.size)
        self._launch("cudnnDropoutForward", saved, int(ones.handle), y)
        return self._gpu.download_mask(y, count, dtype)

    def create_layer(self, p: float) -> Layer:
        return Layer(self, p)

    def get_rng_state(self) -> tuple[int, Array]:
        return self._seed, self._gpu.download(self._states, np.empty(self._states.size, np.uint8))

    def set_rng_state(self, state: tuple[int, Array]) -> None:
        self._seed, states = state
        self._gpu.upload(states, self._states)

    def prepare_benchmark(self, x: Array, p: float) -> tuple[Timed, Timed, str]:
        saved = self._prepare(self.descriptor(p), x.size, x.dtype)
        given, y = Mirror(self._gpu, x), self._gpu.allocate(x.nbytes)

        # Naming `given` inside the call keeps its buffer alive.
        def timed(name: str) -> Timed:
            return lambda: self._launch(name, saved, given.address, y)

        forward = timed("cudnnDropoutForward")
        forward()
        return forward, timed("cudnnDropoutBackward"), "cuDNN's call on prepared buffers"

    def _set_up(self, name: str, p: float) -> Owned:
        dropout = Owned(self._cudnn, "DropoutDescriptor")
        states = int(self._states.handle), self._states.size
        self._cudnn.call(name, dropout, self._handle, p, *states, self._seed)
        return dropout

    def _prepare(self, dropout: Owned, count: int, dtype: np.dtype[Any]) -> Saved:
        tensor = self._cudnn.tensor(count, dtype.name)
        size = self._cudnn.size("cudnnDropoutGetReserveSpaceSize", tensor)
        return Saved(dropout, tensor, self._gpu.allocate(size))

    def _compute(self, name: str, saved: Saved, source: Mirror, like: Array) -> Array:
        result = self._gpu.allocate(like.nbytes)
        self._launch(name, saved, source.address, result)
        source.write_back()
        return self._gpu.download(result, np.empty(like.shape, like.dtype))

    def _launch(self, name: str, saved: Saved, source: int, result: Any) -> None:
        data = saved.tensor, source, saved.tensor, int(result.handle)
        reserve = int(saved.reserve.handle), saved.reserve.size
        self._cudnn.call(name, self._handle, saved.dropout, *data, *reserve)
        self._gpu.stream.sync()
