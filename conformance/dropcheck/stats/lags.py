"""Scans every lag or shift with one FFT, then tests the most suspect ones exactly."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

from dropcheck.dtypes import Mask
from dropcheck.stats.readings import Table, nominees

_BLOCK = 1 << 20


@dataclass(frozen=True)
class Scan:
    lag: int
    table: Table
    tests: int
    first_lag: int
    correlation: NDArray[Any]
    """At each lag from `first_lag` on."""
    pairs: NDArray[Any]


def scan_lags(rows: Mask, longest: int | None = None) -> Scan:
    """Dependence between elements of a row, pooled over rows of at least two elements."""
    length = rows.shape[1]
    longest = longest or length - 1
    padded = scipy.fft.next_fast_len(length + longest, real=True)
    power = sum((s.real**2 + s.imag**2).sum(axis=0) for s in _spectra(rows, padded))
    sums = scipy.fft.irfft(power, padded)[1 : longest + 1]
    pairs = len(rows) * (length - np.arange(1, longest + 1, dtype=np.float32))
    spread = _variance(rows)
    candidates = [
        (index + 1, table)
        for index in nominees(sums, pairs * spread**2, 2)
        for table in disjoint_tables(rows, index + 1)
    ]
    lag, table = min(candidates, key=lambda candidate: candidate[1].log_p)
    return Scan(lag, table, 2 * longest, 1, sums / (pairs * spread), pairs)


def scan_shifts(a: Mask, b: Mask) -> Scan:
    """Dependence between a[r, i] and b[r, i + shift], pooled over rows."""
    n, m = a.shape[1], b.shape[1]
    padded = scipy.fft.next_fast_len(n + m - 1, real=True)
    spectra = zip(_spectra(a, padded), _spectra(b, padded), strict=True)
    circular = scipy.fft.irfft(
        sum((one.conj() * other).sum(axis=0) for one, other in spectra), padded
    )
    sums = np.concatenate([circular[padded - n + 1 :], circular[:m]])
    shifts = np.arange(1 - n, m, dtype=np.float32)
    pairs = len(a) * (np.minimum(n, m - shifts) - np.maximum(0, -shifts))
    spread = (_variance(a) * _variance(b)) ** 0.5

    def overlap(shift: int) -> Table:
        start, stop = max(0, -shift), min(n, m - shift)
        return Table.of(a[:, start:stop], b[:, start + shift : stop + shift])

    picks = [index + 1 - n for index in nominees(sums, pairs * spread**2, 2)]
    shift, table = min(((s, overlap(s)) for s in picks), key=lambda pick: pick[1].log_p)
    return Scan(shift, table, sums.size, 1 - n, sums / (pairs * spread), pairs)


def find_start(mask: Mask, within: Mask, skip: int = 0) -> int:
    """Where the start of `mask` first stands in `within`, or -1. Far cheaper than an FFT."""
    return within.tobytes().find(mask[:256].tobytes(), skip)


def disjoint_tables(rows: Mask, lag: int) -> Iterator[Table]:
    """Split the pairs (i, i + lag) into two sets in which no element comes twice.

    Fisher's test needs that: overlapping pairs are not independent of each other.
    """
    for part in (rows, rows[:, lag:]):
        whole = part.shape[1] // (2 * lag) * 2 * lag
        blocks = part[:, :whole].reshape(len(rows), whole // (2 * lag), 2, lag)
        later = part[:, whole + lag :]
        earlier = part[:, whole : whole + later.shape[1]]
        yield Table.of(blocks[:, :, 0], blocks[:, :, 1]) + Table.of(earlier, later)


def _spectra(rows: Mask, padded: int) -> Iterator[NDArray[Any]]:
    rate = np.float32(np.count_nonzero(rows) / rows.size)
    step = max(_BLOCK // padded, 1)
    for start in range(0, len(rows), step):
        yield scipy.fft.rfft(rows[start : start + step].astype(np.float32) - rate, padded)


def _variance(rows: Mask) -> float:
    rate = int(np.count_nonzero(rows)) / rows.size
    return max(rate * (1 - rate), 1e-12)
