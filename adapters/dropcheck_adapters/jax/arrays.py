"""Moves arrays between NumPy and JAX."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import jax
import numpy as np

from dropcheck.adapter import Array, SetupError


def find_device(name: str) -> Any:
    platform, _, index = name.partition(":")
    try:
        return jax.devices(platform)[int(index or 0)]
    except (RuntimeError, IndexError, ValueError) as error:
        raise SetupError(
            f"JAX cannot use the device {name!r}: {str(error).splitlines()[0][:200]}",
            "Install JAX's plugin for that device, or leave out --device.",
        ) from None


def precision_for(array: Array) -> AbstractContextManager[Any]:
    """64-bit mode changes how JAX draws numbers, so only float64 switches it on."""
    return jax.enable_x64(True) if array.dtype == np.float64 else nullcontext()


def dense(array: Array) -> Array:
    """A copy: JAX has no strides, and would share the memory of an aligned array."""
    return np.array(array, order="C")


def to_jax(array: Array) -> Any:
    return jax.device_put(dense(array))


def to_numpy(value: Any) -> Any:
    """Anything but a JAX array is passed on as it is, for dropcheck to name."""
    return np.asarray(value) if isinstance(value, jax.Array) else value
