"""One NVIDIA GPU through cuda-core: its memory, and launches of the kernels of dropout.cu.

cuda-core is optional and slow to import, so it is imported only where it is used.
"""

import ctypes
import functools
import importlib.util
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from dropcheck.dtypes import Array, name_of
from dropcheck.errors import SetupError
from dropcheck.reference.build import SOURCES
from dropcheck.reference.packing import PackedMask, packed_size

_FORMATS = {
    "float32": "Float32",
    "float64": "Float64",
    "float16": "Float16",
    "bfloat16": "BFloat16",
}
_TEMPLATES = ("dropout_apply", "dropout_forward", "pack_nonzero")
KERNELS = ("dropout_draw", *(f"{t}<{name}>" for t in _TEMPLATES for name in _FORMATS.values()))
MAX_BLOCKS = 2**31 - 1
THREADS = 256
_NO_GPU_HINT = "Run on a machine with an NVIDIA GPU, and check nvidia-smi and CUDA_VISIBLE_DEVICES."


def missing_requirement() -> SetupError | None:
    """Why this machine cannot run the kernel on a GPU, or None if it looks as if it can."""
    if not (importlib.util.find_spec("cuda") and importlib.util.find_spec("cuda.core")):
        return SetupError(
            "cuda-core is not installed, and is needed to reach a GPU",
            "Run `pip install 'cuda-core[cu13]'`, or 'cuda-core[cu12]' for a CUDA 12 driver.",
        )
    try:
        status = ctypes.CDLL("libcuda.so.1").cuInit(0)
    except OSError:
        return SetupError("there is no GPU: the NVIDIA driver is not installed", _NO_GPU_HINT)
    if status != 0:
        return SetupError(f"there is no usable GPU: cuInit gave error {status}", _NO_GPU_HINT)
    return None


def program(arch: str, **options: Any) -> Any:
    """dropout.cu as a cuda-core `Program`, for an `arch` such as "sm_90". Needs no GPU."""
    from cuda.core import Program, ProgramOptions

    settings = ProgramOptions(
        arch=arch, std="c++17", include_path=str(SOURCES), ftz=False, fma=False, **options
    )
    return Program('#include "dropout.cu"', code_type="c++", options=settings)


@functools.cache
def compile_kernels(arch: str, target: str = "cubin") -> Any:
    return program(arch).compile(target, name_expressions=KERNELS)


class Gpu:
    """The device "cuda" or "cuda:N", with one stream that orders all its work.

    Its buffers are cuda-core's. Kernels run in grids of at most `blocks` × `threads`.
    """

    def __init__(
        self, device: str = "cuda", *, blocks: int = MAX_BLOCKS, threads: int = THREADS
    ) -> None:
        if not (named := re.fullmatch(r"cuda(?::(\d+))?", device)):
            raise SetupError(f"{device!r} names no NVIDIA GPU", "Use cuda, or cuda:N.")
        if problem := missing_requirement():
            raise problem
        from cuda.core import Device

        try:
            self._device = Device(int(named[1] or 0))
        except ValueError as error:
            raise SetupError(f"there is no {device}: {error}", _NO_GPU_HINT) from None
        self._blocks, self._threads = blocks, threads
        self._device.set_current()
        self.stream = self._device.create_stream()
        self.name: str = self._device.name
        self.multiprocessors: int = self._device.properties.multiprocessor_count
        arch = f"sm_{self._device.arch}"
        self._kernel = functools.cache(lambda name: compile_kernels(arch).get_kernel(name))
        # A statistical check asks for thousands of masks of one size.
        self.ones = functools.lru_cache(1)(lambda count, dtype: self.upload(np.ones(count, dtype)))

    def allocate(self, size: int) -> Any:
        # The CUDA context is per thread, and every operation starts by allocating.
        self._device.set_current()
        return self._device.allocate(max(size, 1), stream=self.stream)

    def upload(self, array: Array, buffer: Any = None, offset: int = 0) -> Any:
        """Copy a contiguous array to `offset` bytes into the buffer, by default a new one."""
        buffer = self.allocate(offset + array.nbytes) if buffer is None else buffer
        self._copy(array.ctypes.data, int(buffer.handle) + offset, array.nbytes)
        return buffer

    def download(self, buffer: Any, array: Array, offset: int = 0) -> Array:
        """Fill a contiguous array from `offset` bytes into the buffer."""
        self._copy(int(buffer.handle) + offset, array.ctypes.data, array.nbytes)
        return array

    def download_mask(self, buffer: Any, count: int, dtype: np.dtype[Any]) -> PackedMask:
        """Which of the buffer's elements are not zero, packed before the transfer."""
        mask = np.empty(packed_size(count), np.uint8)
        packed = self.allocate(mask.nbytes)
        self.bind("pack_nonzero", dtype, [buffer, packed], count)()
        return self.download(packed, mask)

    def bind(
        self, kernel: str, dtype: np.dtype[Any] | None, buffers: list[Any], count: int, *more: Any
    ) -> Callable[[], None]:
        """A call that launches the kernel and waits. NumPy scalars fix the C types of `more`."""
        from cuda.core import LaunchConfig, launch

        name = kernel if dtype is None else f"{kernel}<{_FORMATS[name_of(dtype)]}>"
        # A thread takes one byte of the mask at a time.
        blocks = min(packed_size(count) // self._threads + 1, self._blocks)
        config = LaunchConfig(grid=blocks, block=self._threads)
        arguments = (self._kernel(name), *buffers, np.uint64(count), *more)

        def run() -> None:
            launch(self.stream, config, *arguments)
            self.stream.sync()

        return run

    def _copy(self, source: int, target: int, size: int) -> None:
        from cuda.core import Buffer

        if size:
            into = Buffer.from_handle(target, size)
            Buffer.from_handle(source, size).copy_to(into, stream=self.stream)
            self.stream.sync()
