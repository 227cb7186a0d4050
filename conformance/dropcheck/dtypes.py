"""The four floating-point types that dropcheck judges."""

from typing import Any, Literal

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Mask = NDArray[np.bool_]
"""True where an element is kept."""

Scaling = Literal["upscale", "downscale"]
"""`upscale` divides by 1-p in training; `downscale` multiplies by 1-p in eval mode."""

DTYPES: dict[str, np.dtype[Any]] = {
    "float32": np.dtype(np.float32),
    "float64": np.dtype(np.float64),
    "float16": np.dtype(np.float16),
    "bfloat16": np.dtype(ml_dtypes.bfloat16),
}


def bits(values: Array) -> Array:
    """View floats as unsigned integers, to compare NaNs and signed zeros exactly."""
    return values.view(f"u{values.dtype.itemsize}")
