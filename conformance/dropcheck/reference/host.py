"""The back ends that run the compiled kernel on the CPU."""

import ctypes
import enum
import functools
from ctypes import c_double, c_uint32, c_uint64, c_void_p

import numpy as np

from dropcheck.dtypes import Array, name_of
from dropcheck.errors import SetupError
from dropcheck.reference.backend import Backend, Draws, Timed
from dropcheck.reference.build import load_library
from dropcheck.reference.packing import PackedMask, packed_size

_DTYPE_CODES = {"float32": 0, "float64": 1, "float16": 2, "bfloat16": 3}


class Form(enum.IntEnum):
    """How the host runs the kernel."""

    GRID = 0
    """The CUDA kernels themselves, one simulated thread after another."""
    PORTABLE = 1
    AVX2 = 2


class _Launch(ctypes.Structure):
    _fields_ = (("form", c_uint32), ("blocks", c_uint32), ("threads", c_uint32))


@functools.cache
def library() -> ctypes.CDLL:
    """The host library, with the signatures of host.cpp declared."""
    loaded = load_library()
    launch, draws = ctypes.POINTER(_Launch), (c_uint64, c_uint64, c_uint64)
    apply = (launch, c_uint32, c_void_p, c_void_p, c_void_p, c_uint64, c_double)
    loaded.dropcheck_philox.argtypes = (c_void_p, c_uint64, c_uint64)
    loaded.dropcheck_draw.argtypes = (launch, c_void_p, c_uint64, *draws)
    loaded.dropcheck_apply.argtypes = apply
    loaded.dropcheck_forward.argtypes = (*apply, *draws)
    loaded.dropcheck_has_avx2.restype = ctypes.c_bool
    return loaded


def available_forms() -> list[Form]:
    """The forms that this processor can run, slowest first."""
    return [form for form in Form if form != Form.AVX2 or library().dropcheck_has_avx2()]


class HostBackend(Backend):
    """The compiled kernel, by default in its fastest form.

    Under `Form.GRID`, `blocks` and `threads` are the dimensions of the simulated grid.
    """

    def __init__(self, form: Form | None = None, *, threads: int = 1, blocks: int = 1) -> None:
        if not (0 < threads < 2**32 and 0 < blocks < 2**32):
            raise ValueError(f"threads and blocks must be in [1, 2**32), got {threads}, {blocks}")
        forms = available_forms()
        form = forms[-1] if form is None else form
        if form not in forms:
            raise SetupError(f"this processor has no {form.name}", hint="Use the portable form.")
        self.name = f"host-{form.name.lower()}"
        self._library = library()
        self._launch = ctypes.pointer(_Launch(form, blocks, threads))

    def _draw(self, count: int, draws: Draws) -> PackedMask:
        mask = np.empty(packed_size(count), np.uint8)
        self._library.dropcheck_draw(self._launch, mask.ctypes.data, count, *draws)
        return mask

    def _apply(self, x: Array, mask: PackedMask, scale: float) -> Array:
        y = np.empty_like(x)
        self._library.dropcheck_apply(*self._arguments(x, y, mask, scale))
        return y

    def _forward(self, x: Array, scale: float, draws: Draws) -> tuple[Array, PackedMask]:
        y, mask = np.empty_like(x), np.empty(packed_size(x.size), np.uint8)
        self._library.dropcheck_forward(*self._arguments(x, y, mask, scale), *draws)
        return y, mask

    def _prepare(self, x: Array, scale: float, draws: Draws) -> tuple[Timed, Timed]:
        y, mask = self._forward(x, scale, draws)
        arguments = self._arguments(x, y, mask, scale)

        # The arguments hold bare addresses; naming the arrays here keeps them alive.
        def forward() -> object:
            self._library.dropcheck_forward(*arguments, *draws)
            return x, y, mask

        def backward() -> object:
            self._library.dropcheck_apply(*arguments)
            return x, y, mask

        return forward, backward

    def _arguments(self, x: Array, y: Array, mask: PackedMask, scale: float) -> tuple[object, ...]:
        addresses = x.ctypes.data, y.ctypes.data, mask.ctypes.data
        return self._launch, _DTYPE_CODES[name_of(x.dtype)], *addresses, x.size, scale
