"""Correlates rows of masks at every lag at once, in float32.

The sums only choose which lags get an exact test, so their rounding cannot raise a false alarm.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

from dropcheck.dtypes import Mask

Sums = NDArray[Any]

SHORT_ROW = 64
"""Up to this length, one matrix product costs less than an FFT of every row."""
_BLOCK = 1 << 18
_LONG_ROW = 1 << 16
_FOLDS = 256


def lag_sums(rows: Mask, longest: int) -> Sums:
    """The sum of centred products rows[r, i] × rows[r, i + lag], for lags from 1 to `longest`."""
    length = rows.shape[1]
    if length <= SHORT_ROW:
        products = sum(block.T @ block for block in _centred(rows, _BLOCK // length))
        lags = np.abs(np.subtract.outer(np.arange(length), np.arange(length)))
        return np.bincount(lags.ravel(), np.ravel(products))[1 : longest + 1] / 2
    fourier = _fourier(length + longest)
    return fourier.inverse(_pooled((s, s) for s in fourier.spectra(rows)))[1 : longest + 1]


def shift_sums(a: Mask, b: Mask) -> Sums:
    """The same for a[r, i] × b[r, i + shift], at every shift at which the rows overlap."""
    n, m = a.shape[1], b.shape[1]
    fourier = _fourier(n + m - 1)
    circular = fourier.inverse(_pooled(zip(fourier.spectra(a), fourier.spectra(b), strict=True)))
    return np.concatenate([circular[fourier.length - n + 1 :], circular[:m]])


def _pooled(pairs: Iterator[tuple[Sums, Sums]]) -> Sums:
    """The cross-spectrum, summed over the rows of all the blocks."""
    total: Any = None
    for one, other in pairs:
        product = one.conj()
        product *= other
        summed = product.sum(axis=0) if len(product) > 1 else product[0]
        total = summed if total is None else np.add(total, summed, out=total)
    return np.asarray(total)


def _centred(rows: Mask, count: int, width: int | None = None) -> Iterator[Sums]:
    """`count` rows at a time, less the keep rate, and padded with zeros to `width`."""
    rate, length = np.float32(np.count_nonzero(rows) / rows.size), rows.shape[1]
    for start in range(0, len(rows), count):
        part = rows[start : start + count]
        block = np.empty_like(part, np.float32, shape=(len(part), width or length))
        block[:, length:] = 0
        np.subtract(part.view(np.uint8), rate, out=block[:, :length], dtype=np.float32)
        yield block


class _Fourier:
    """Transforms rows that are padded to at least `shortest` elements."""

    def __init__(self, shortest: int) -> None:
        self.length: int = scipy.fft.next_fast_len(shortest, real=True)

    def spectra(self, rows: Mask) -> Iterator[Sums]:
        for block in _centred(rows, _BLOCK // self.length, self.length):
            yield scipy.fft.rfft(block)

    def inverse(self, spectrum: Sums) -> Sums:
        return np.asarray(scipy.fft.irfft(spectrum, self.length))


class _FoldedFourier:
    """The four-step FFT: fold a long row into a matrix, and transform its columns, then its rows.

    SciPy vectorises across transforms but not within one, so many short ones are much faster
    than one long one. The spectrum comes out permuted, which a product of spectra does not mind.
    """

    def __init__(self, shortest: int) -> None:
        self._columns: int = scipy.fft.next_fast_len(-(-shortest // _FOLDS), real=True)
        self.length = _FOLDS * self._columns
        # An outer product of two small tables spares millions of complex exponentials.
        frequency = np.arange(_FOLDS // 2 + 1)[:, None] * (-2j * np.pi / self.length)
        coarse, fine = (
            np.exp(frequency * steps).astype(np.complex64)
            for steps in (np.arange(0, self._columns, 256), np.arange(256))
        )
        twiddles = (coarse[:, :, None] * fine[:, None, :]).reshape(len(frequency), -1)
        self._twiddles = twiddles[:, : self._columns]

    def spectra(self, rows: Mask) -> Iterator[Sums]:
        for row in _centred(rows, 1, self.length):
            columns = scipy.fft.rfft(row.reshape(1, _FOLDS, self._columns), axis=1)
            columns *= self._twiddles
            yield scipy.fft.fft(columns, overwrite_x=True)

    def inverse(self, spectrum: Sums) -> Sums:
        columns = scipy.fft.ifft(spectrum, overwrite_x=True)
        columns *= self._twiddles.conj()
        return np.asarray(scipy.fft.irfft(columns, _FOLDS, axis=0)).ravel()


def _fourier(shortest: int) -> _Fourier | _FoldedFourier:
    return _FoldedFourier(shortest) if shortest > _LONG_ROW else _Fourier(shortest)
