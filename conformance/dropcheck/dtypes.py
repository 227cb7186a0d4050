"""The four floating-point types that dropcheck judges."""

from collections.abc import Iterator, Mapping
from functools import cache
from importlib import import_module
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Mask = NDArray[np.bool_]
"""True where an element is kept."""

Scaling = Literal["upscale", "downscale", "alpha"]
"""`upscale` divides by 1-p in training; `downscale` multiplies by 1-p in eval mode.

`alpha` is alpha dropout, which scales and shifts so that the mean and the variance stay.
"""


class _Dtypes(Mapping[str, np.dtype[Any]]):
    """ml_dtypes takes half a second to import, so only bfloat16 itself loads it."""

    _NAMES = ("float32", "float64", "float16", "bfloat16")

    def __getitem__(self, name: str) -> np.dtype[Any]:
        if name not in self._NAMES:
            raise KeyError(name)
        return np.dtype(import_module("ml_dtypes").bfloat16 if name == "bfloat16" else name)

    def __contains__(self, name: object) -> bool:
        return name in self._NAMES

    def __iter__(self) -> Iterator[str]:
        return iter(self._NAMES)

    def __len__(self) -> int:
        return len(self._NAMES)


DTYPES = _Dtypes()
_UNSIGNED = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}


@cache
def name_of(dtype: np.dtype[Any]) -> str:
    """Like `dtype.name`, which is slow, and which hides a foreign byte order."""
    return str(dtype)


@cache
def limits(dtype: np.dtype[Any]) -> Any:
    """The dtype's `finfo`."""
    return (import_module("ml_dtypes") if name_of(dtype) == "bfloat16" else np).finfo(dtype)


def bits(values: Array) -> Array:
    """View floats as unsigned integers, to compare NaNs and signed zeros exactly."""
    return values.view(_UNSIGNED[values.itemsize])
