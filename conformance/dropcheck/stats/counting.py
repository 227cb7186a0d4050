"""Counts kept elements along one axis. NumPy's own sums first widen every bool to 64 bits."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dropcheck.dtypes import Mask

Counts = NDArray[Any]
# From this width on, a call for each row costs less than a sum.
_LONG_ROW = 2048


def kept_in_rows(rows: Mask) -> Counts:
    if rows.shape[1] >= _LONG_ROW:
        return np.array([np.count_nonzero(row) for row in rows], np.int64)
    return np.asarray(rows.view(np.uint8).sum(axis=1, dtype=np.uint16), np.int64)


def kept_in_columns(rows: Mask) -> Counts:
    """The counts have the narrowest unsigned type that holds them, so widen before adding."""
    counts: Counts = rows.view(np.uint8).sum(axis=0, dtype=np.min_scalar_type(len(rows)))
    return counts
