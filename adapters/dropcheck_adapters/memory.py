"""The host memory that must travel to a device with an array, and come back afterwards."""

from typing import NamedTuple

import numpy as np

from dropcheck.adapter import Array

ALIGNMENT = 64
# Far more than the guard around an input, yet a slice does not drag a large array along.
_MARGIN = 1 << 14


class Surroundings(NamedTuple):
    """An array's memory, with its gaps and the guards on both sides.

    A copy of all of it, `skew` bytes into an aligned buffer, gives the array the same strides
    and misalignment on a device. Reading it back shows whatever a kernel wrote there.
    """

    memory: Array
    """Flat bytes, on the array's own storage."""
    skew: int
    start: int
    """Where the array's first element lies in that buffer, in bytes."""


def surroundings(array: Array) -> Surroundings:
    """The array's strides must not be negative."""
    owner = array
    while isinstance(owner.base, np.ndarray):
        owner = owner.base
    first = array.ctypes.data
    low = max(owner.ctypes.data, first - _MARGIN)
    high = min(owner.ctypes.data + _extent(owner), first + _extent(array) + _MARGIN)
    element = owner[(slice(1),) * owner.ndim + (np.newaxis,)].reshape(-1).view(np.uint8)
    everything = np.lib.stride_tricks.as_strided(element, (_extent(owner),), (1,))
    memory = everything[low - owner.ctypes.data : high - owner.ctypes.data]
    return Surroundings(memory, low % ALIGNMENT, low % ALIGNMENT + first - low)


def _extent(array: Array) -> int:
    """The bytes from the start of the first element to the end of the last."""
    reach = sum((n - 1) * step for n, step in zip(array.shape, array.strides, strict=True))
    return reach + array.itemsize if array.size else 0
