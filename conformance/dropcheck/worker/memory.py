"""Keeps a worker small. It sees the memory only on Linux."""

import ctypes
import mmap
from contextlib import suppress
from pathlib import Path

_TRIM_ABOVE = 450 << 20
_SWOLLEN_ABOVE = 700 << 20
_WORTH_A_RESTART = 300 << 20


class Footprint:
    def __init__(self) -> None:
        self._warm: int | None = None

    def stays_swollen(self) -> bool:
        """After a cell: hand back freed memory, and say whether too much is still held.

        Growth counts from the end of the first cell, since a new worker would need that much too.
        """
        # glibc keeps freed samples for reuse. That spares page faults, but adds to a later peak.
        if _resident() > _TRIM_ABOVE:
            with suppress(AttributeError):  # Not glibc.
                ctypes.CDLL(None).malloc_trim(0)
        resident = _resident()
        self._warm = self._warm or resident
        return resident > max(_SWOLLEN_ABOVE, self._warm + _WORTH_A_RESTART)


def _resident() -> int:
    with suppress(OSError):
        return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE
    return 0
