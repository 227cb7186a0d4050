"""The back end that runs the kernel on an NVIDIA GPU, through cuda-core.

cuda-core is optional and slow to import, so it is imported only where it is used.
"""

import ctypes
import functools
import importlib.util
from typing import Any

import numpy as np

from dropcheck.dtypes import Array, name_of
from dropcheck.errors import SetupError
from dropcheck.reference.backend import Backend, Stream, Timed
from dropcheck.reference.build import SOURCES
from dropcheck.reference.packing import PackedMask, packed_size

_FORMATS = {
    "float32": "Float32",
    "float64": "Float64",
    "float16": "Float16",
    "bfloat16": "BFloat16",
}
KERNELS = (
    "dropout_draw",
    *(f"dropout_{step}<{name}>" for step in ("apply", "forward") for name in _FORMATS.values()),
)


def missing_requirement() -> SetupError | None:
    """Why this machine cannot run the kernel on a GPU, or None if it looks as if it can."""
    if not (importlib.util.find_spec("cuda") and importlib.util.find_spec("cuda.core")):
        return SetupError(
            "the reference needs cuda-core to run on a GPU",
            hint="Install it with: pip install 'cuda-core[cu13]'",
        )
    hint = "Run on a machine with an NVIDIA GPU, and check nvidia-smi and CUDA_VISIBLE_DEVICES."
    try:
        status = ctypes.CDLL("libcuda.so.1").cuInit(0)
    except OSError:
        return SetupError("there is no GPU: the NVIDIA driver is not installed", hint=hint)
    if status != 0:
        return SetupError(f"there is no usable GPU: cuInit gave error {status}", hint=hint)
    return None


@functools.cache
def compile_kernels(arch: str, target: str = "cubin") -> Any:
    """dropout.cu as a cuda-core `ObjectCode`, for an `arch` such as "sm_90". Needs no GPU."""
    from cuda.core import Program, ProgramOptions

    options = ProgramOptions(
        arch=arch, std="c++17", include_path=str(SOURCES), ftz=False, fma=False
    )
    program = Program('#include "dropout.cu"', code_type="c++", options=options)
    return program.compile(target, name_expressions=KERNELS)


class CudaBackend(Backend):
    """The kernel on the current CUDA device, in grids of at most `blocks` × `threads`."""

    name = "cuda"

    def __init__(self, *, blocks: int = 1 << 16, threads: int = 256) -> None:
        if problem := missing_requirement():
            raise problem
        from cuda.core import Device

        self._blocks, self._threads = blocks, threads
        self._device = Device()
        self._device.set_current()
        self._queue = self._device.create_stream()
        code = compile_kernels(f"sm_{self._device.arch}")
        self._kernels = {name: code.get_kernel(name) for name in KERNELS}

    def _draw(self, count: int, stream: Stream) -> PackedMask:
        mask = np.empty(packed_size(count), np.uint8)
        on_device = self._allocate(mask)
        self._bind("dropout_draw", [on_device], count, *map(np.uint64, stream))()
        return self._download(on_device, mask)

    def _apply(self, x: Array, mask: PackedMask, scale: float) -> Array:
        buffers = [self._upload(x), self._allocate(x), self._upload(mask)]
        self._bind_apply(x, buffers, scale)()
        return self._download(buffers[1], np.empty_like(x))

    def _forward(self, x: Array, scale: float, stream: Stream) -> tuple[Array, PackedMask]:
        y, mask = np.empty_like(x), np.empty(packed_size(x.size), np.uint8)
        buffers = [self._upload(x), self._allocate(y), self._allocate(mask)]
        self._bind_forward(x, buffers, scale, stream)()
        return self._download(buffers[1], y), self._download(buffers[2], mask)

    def _prepare(self, x: Array, scale: float, stream: Stream) -> tuple[Timed, Timed]:
        mask = self._draw(x.size, stream)
        buffers = [self._upload(x), self._allocate(x), self._upload(mask)]
        return self._bind_forward(x, buffers, scale, stream), self._bind_apply(x, buffers, scale)

    def _bind_apply(self, x: Array, buffers: list[Any], scale: float) -> Timed:
        name = f"dropout_apply<{_FORMATS[name_of(x.dtype)]}>"
        return self._bind(name, buffers, x.size, np.float64(scale))

    def _bind_forward(self, x: Array, buffers: list[Any], scale: float, stream: Stream) -> Timed:
        name = f"dropout_forward<{_FORMATS[name_of(x.dtype)]}>"
        return self._bind(name, buffers, x.size, np.float64(scale), *map(np.uint64, stream))

    def _bind(self, kernel: str, buffers: list[Any], count: int, *scalars: np.generic) -> Timed:
        """A call that launches the kernel and waits. NumPy scalars fix each argument's C type."""
        from cuda.core import LaunchConfig, launch

        # A thread takes one byte of the mask at a time.
        blocks = min(packed_size(count) // self._threads + 1, self._blocks)
        config = LaunchConfig(grid=blocks, block=self._threads)
        arguments = (self._kernels[kernel], *buffers, np.uint64(count), *scalars)

        def run() -> None:
            launch(self._queue, config, *arguments)
            self._queue.sync()

        return run

    def _allocate(self, like: Array) -> Any:
        # The CUDA context is per thread, and every operation starts by allocating.
        self._device.set_current()
        return self._device.allocate(max(like.nbytes, 1), stream=self._queue)

    def _upload(self, array: Array) -> Any:
        buffer = self._allocate(array)
        if array.size:
            buffer.copy_from(_host_buffer(array), stream=self._queue)
            self._queue.sync()
        return buffer

    def _download(self, buffer: Any, array: Array) -> Array:
        if array.size:
            buffer.copy_to(_host_buffer(array), stream=self._queue)
            self._queue.sync()
        return array


def _host_buffer(array: Array) -> Any:
    from cuda.core import Buffer

    return Buffer.from_handle(array.ctypes.data, array.nbytes)
