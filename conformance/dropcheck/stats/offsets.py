"""Dependence at any offset along several axes at once, in a mask that has gaps."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any

import numpy as np
import scipy

from dropcheck.dtypes import Array, Mask
from dropcheck.stats.readings import Table, nominees

Shape = tuple[int, ...]
_SHORT = 6


@dataclass(frozen=True)
class OffsetScan:
    offset: Shape
    table: Table
    tests: int


def scan_offsets(keep: Mask, valid: Mask) -> OffsetScan | None:
    """An FFT picks the most suspect offsets, which are then tested exactly on `valid` pairs.

    `valid` has the rank of `keep`, and is broadcast to it.
    """
    everywhere = np.broadcast_to(valid, keep.shape)
    rate = np.float32(np.count_nonzero(keep & valid) / np.count_nonzero(everywhere))
    # Padding every short axis would multiply the work, so those wrap round.
    padded = [n if n <= _SHORT else scipy.fft.next_fast_len(2 * n - 1, True) for n in keep.shape]
    sums = _autocorrelation((keep - rate) * valid, padded)
    pairs = np.broadcast_to(_pair_counts(valid, keep.shape, padded), sums.shape)
    sums[pairs < 0.5] = sums.flat[0] = 0
    # Each offset stands twice, once with every sign reversed.
    half = np.s_[..., : padded[-1] // 2 + 1]
    variance = np.maximum(pairs[half], 1).ravel() * (rate * (1 - rate)) ** 2
    offsets = {
        max(offset, tuple(-step for step in offset))
        for index in nominees(sums[half].ravel(), variance, 3)
        for offset in _meanings(np.unravel_index(index, sums[half].shape), keep.shape, padded)
    }
    found = [(o, table) for o in sorted(offsets) for table in _tables(keep, everywhere, o)]
    if not found:
        return None
    offset, table = min(found, key=lambda pair: pair[1].log_p)
    return OffsetScan(offset, table, prod(2 * n - 1 for n in keep.shape))


def _autocorrelation(values: Array, padded: list[int]) -> Array:
    spectrum = scipy.fft.rfftn(values.astype(np.float32, copy=False), padded)
    return np.asarray(scipy.fft.irfftn(spectrum.real**2 + spectrum.imag**2, padded))


def _pair_counts(valid: Mask, shape: Shape, padded: list[int]) -> Array:
    """How many valid pairs stand at each offset. Broadcast axes each contribute a factor."""
    counts = _autocorrelation(
        valid, [p if n > 1 else 1 for n, p in zip(valid.shape, padded, strict=True)]
    )
    for axis, (length, size) in enumerate(zip(shape, padded, strict=True)):
        if valid.shape[axis] == 1:
            factor = _autocorrelation(np.ones(length), [size]).round()
            counts = counts * factor.reshape(-1, *[1] * (len(shape) - axis - 1))
    return counts


def _meanings(index: Sequence[Any], shape: Shape, padded: list[int]) -> Iterator[Shape]:
    """The offsets that an FFT's index may stand for."""
    steps = (
        [int(step) for step in (i, i - size) if abs(step) < length]
        for i, length, size in zip(index, shape, padded, strict=True)
    )
    return filter(any, product(*steps))


def _tables(keep: Mask, valid: Mask, offset: Shape) -> Iterator[Table]:
    """The pairs at this offset, in two sets in which no element comes twice."""
    steps = list(zip(offset, keep.shape, strict=True))
    here = tuple(slice(max(-step, 0), n - max(step, 0)) for step, n in steps)
    there = tuple(slice(max(step, 0), n - max(-step, 0)) for step, n in steps)
    both = valid[here] & valid[there]
    axis = next(axis for axis, step in enumerate(offset) if step)
    blocks = np.indices(both.shape, sparse=True)[axis] // offset[axis]
    for parity in 0, 1:
        chosen = both & (blocks % 2 == parity)
        yield Table.of(keep[here][chosen], keep[there][chosen])
