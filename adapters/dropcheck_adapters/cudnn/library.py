"""As much of cuDNN's C interface as its dropout needs."""

import ctypes
import os
import weakref
from ctypes import POINTER, c_float, c_int, c_size_t, c_ulonglong, c_void_p

from dropcheck.adapter import SetupError

DATA_TYPES = {"float32": 0, "float64": 1, "float16": 2}
"""Values of `cudnnDataType_t`."""
NCHW = 0

_SET_DROPOUT = (c_void_p, c_void_p, c_float, c_void_p, c_size_t, c_ulonglong)
_RUN_DROPOUT = (*[c_void_p] * 7, c_size_t)
SIGNATURES = {
    "cudnnCreate": (POINTER(c_void_p),),
    "cudnnDestroy": (c_void_p,),
    "cudnnSetStream": (c_void_p, c_void_p),
    "cudnnCreateTensorDescriptor": (POINTER(c_void_p),),
    "cudnnDestroyTensorDescriptor": (c_void_p,),
    "cudnnSetTensor4dDescriptor": (c_void_p, *[c_int] * 6),
    "cudnnCreateDropoutDescriptor": (POINTER(c_void_p),),
    "cudnnDestroyDropoutDescriptor": (c_void_p,),
    "cudnnDropoutGetStatesSize": (c_void_p, POINTER(c_size_t)),
    "cudnnDropoutGetReserveSpaceSize": (c_void_p, POINTER(c_size_t)),
    "cudnnSetDropoutDescriptor": _SET_DROPOUT,
    "cudnnRestoreDropoutDescriptor": _SET_DROPOUT,
    "cudnnDropoutForward": _RUN_DROPOUT,
    "cudnnDropoutBackward": _RUN_DROPOUT,
}
"""The arguments of each function that returns a `cudnnStatus_t`."""


class CudnnError(RuntimeError):
    pass


class Owned:
    """A handle or descriptor that is destroyed with this object. ctypes passes it as a pointer."""

    def __init__(self, library: "Library", kind: str) -> None:
        self._as_parameter_ = c_void_p()
        library.call(f"cudnnCreate{kind}", ctypes.byref(self._as_parameter_))
        # At exit the driver may have gone already.
        weakref.finalize(
            self, library.call, f"cudnnDestroy{kind}", self._as_parameter_
        ).atexit = False


class Library:
    """The file that DROPCHECK_CUDNN names, or else the cuDNN 9 that is installed."""

    def __init__(self) -> None:
        from cuda.pathfinder import DynamicLibNotFoundError, load_nvidia_dynamic_lib

        try:
            path = os.environ.get("DROPCHECK_CUDNN") or load_nvidia_dynamic_lib("cudnn").abs_path
            self._functions = ctypes.CDLL(path)
            for name, arguments in SIGNATURES.items():
                getattr(self._functions, name).argtypes = arguments
        except (DynamicLibNotFoundError, OSError, AttributeError) as error:
            raise SetupError(
                f"cuDNN cannot be loaded: {str(error).splitlines()[0][:200]}",
                "Run `pip install nvidia-cudnn-cu13` (or -cu12), or point DROPCHECK_CUDNN at "
                "libcudnn.so.9.",
            ) from None
        self._functions.cudnnGetErrorString.restype = ctypes.c_char_p
        self._functions.cudnnGetVersion.restype = c_size_t
        number = self._functions.cudnnGetVersion()
        self.version = f"{number // 10_000}.{number // 100 % 100}.{number % 100}"

    def call(self, name: str, *arguments: object) -> None:
        if status := getattr(self._functions, name)(*arguments):
            raise CudnnError(f"{name}: {self._functions.cudnnGetErrorString(status).decode()}")

    def size(self, name: str, of: Owned) -> int:
        """What one of the `cudnnDropoutGet…Size` functions answers, in bytes."""
        size = c_size_t()
        self.call(name, of, ctypes.byref(size))
        return size.value

    def tensor(self, count: int, dtype: str) -> Owned:
        """The descriptor of `count` packed elements. Dropout has no use for their shape."""
        descriptor = Owned(self, "TensorDescriptor")
        self.call("cudnnSetTensor4dDescriptor", descriptor, NCHW, DATA_TYPES[dtype], count, 1, 1, 1)
        return descriptor
