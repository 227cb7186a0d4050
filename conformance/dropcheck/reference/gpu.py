"""The back end that runs the kernel on an NVIDIA GPU."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dropcheck.dtypes import Array
from dropcheck.reference.backend import Backend, Draws, Timed, draws_for, training_scale
from dropcheck.reference.device import Gpu
from dropcheck.reference.packing import PackedMask, packed_size


class CudaBackend(Backend):
    name = "cuda"

    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu

    def shown_mask(
        self, count: int, dtype: np.dtype[Any], p: float, *, seed: int, offset: int = 0
    ) -> PackedMask:
        """Where a forward on ones gives no zero. Neither input nor output is transferred."""
        ones = self.gpu.ones(count, dtype)
        buffers = [ones, self.gpu.allocate(ones.size), self.gpu.allocate(packed_size(count))]
        scale, draws = training_scale(p, "upscale"), draws_for(p, seed, offset)
        self._bind(dtype, buffers, count, scale, draws)()
        return self.gpu.download_mask(buffers[1], count, dtype)

    def _draw(self, count: int, draws: Draws) -> PackedMask:
        mask = np.empty(packed_size(count), np.uint8)
        on_device = self.gpu.allocate(mask.nbytes)
        self.gpu.bind("dropout_draw", None, [on_device], count, *map(np.uint64, draws))()
        return self.gpu.download(on_device, mask)

    def _apply(self, x: Array, mask: PackedMask, scale: float) -> Array:
        buffers = [self.gpu.upload(x), self.gpu.allocate(x.nbytes), self.gpu.upload(mask)]
        self._bind(x.dtype, buffers, x.size, scale)()
        return self.gpu.download(buffers[1], np.empty_like(x))

    def _forward(self, x: Array, scale: float, draws: Draws) -> tuple[Array, PackedMask]:
        y, mask = np.empty_like(x), np.empty(packed_size(x.size), np.uint8)
        buffers = [self.gpu.upload(x), self.gpu.allocate(y.nbytes), self.gpu.allocate(mask.nbytes)]
        self._bind(x.dtype, buffers, x.size, scale, draws)()
        return self.gpu.download(buffers[1], y), self.gpu.download(buffers[2], mask)

    def _prepare(self, x: Array, scale: float, draws: Draws) -> tuple[Timed, Timed]:
        mask = self._draw(x.size, draws)
        buffers = [self.gpu.upload(x), self.gpu.allocate(x.nbytes), self.gpu.upload(mask)]
        forward = self._bind(x.dtype, buffers, x.size, scale, draws)
        return forward, self._bind(x.dtype, buffers, x.size, scale)

    def _bind(
        self,
        dtype: np.dtype[Any],
        buffers: list[Any],
        count: int,
        scale: float,
        draws: Draws | None = None,
    ) -> Callable[[], None]:
        """On the buffers x, y and mask: the forward if there are draws, and otherwise apply."""
        kernel = "dropout_forward" if draws else "dropout_apply"
        scalars = np.float64(scale), *map(np.uint64, draws or ())
        return self.gpu.bind(kernel, dtype, buffers, count, *scalars)
