"""Masks at one bit per element: element i is bit i % 8 of byte i // 8, and spare bits are 0."""

import math

import numpy as np
from numpy.typing import NDArray

from dropcheck.dtypes import Mask

PackedMask = NDArray[np.uint8]


def packed_size(count: int) -> int:
    """The number of bytes that hold the mask of `count` elements."""
    return (count + 7) // 8


def pack(keep: Mask) -> PackedMask:
    """Pack a boolean mask of any shape and layout, in C order."""
    keep = np.asarray(keep)
    if keep.dtype != np.bool_:
        raise ValueError(f"keep must be a boolean array, got {keep.dtype}")
    return np.packbits(keep.ravel(), bitorder="little")


def unpack(packed: PackedMask, shape: int | tuple[int, ...]) -> Mask:
    """The boolean mask that `packed` holds for an array of this shape."""
    count = math.prod(shape) if isinstance(shape, tuple) else shape
    flat = np.unpackbits(checked_packed(packed, count), count=count, bitorder="little")
    return flat.view(np.bool_).reshape(shape)


def checked_packed(packed: PackedMask, count: int) -> PackedMask:
    """`packed` as contiguous bytes, once it is known to fit `count` elements."""
    packed = np.asarray(packed, order="C")
    if packed.dtype != np.uint8 or packed.shape != (packed_size(count),):
        raise ValueError(
            f"the packed mask of {count} elements must be uint8 of shape "
            f"({packed_size(count)},), got {packed.dtype} of shape {packed.shape}"
        )
    return packed
