"""Keeps a worker small. It sees the memory only on Linux."""

import ctypes
import mmap
import time
from contextlib import suppress
from pathlib import Path

_THRIFTY_ABOVE = 450 << 20
_SWOLLEN_ABOVE = 700 << 20
_WORTH_A_RESTART = 300 << 20
_LONG_CASE_SECONDS = 0.05
_M_MMAP_THRESHOLD, _M_MMAP_MAX = -3, -4


class Footprint:
    def __init__(self) -> None:
        self._warm: int | None = None
        self._case_began = 0.0

    def before_case(self) -> None:
        """Only a long case can have touched much memory, so short ones are spared the look."""
        if time.monotonic() - self._case_began > _LONG_CASE_SECONDS:
            _release_if_large()
        self._case_began = time.monotonic()

    def stays_swollen(self) -> bool:
        """After a cell: whether too much is held even when freed memory has been handed back.

        Growth counts from the end of the first cell, since a new worker would need that much too.
        """
        _release_if_large()
        resident = _resident()
        self._warm = self._warm or resident
        return resident > max(_SWOLLEN_ABOVE, self._warm + _WORTH_A_RESTART)


def _release_if_large() -> None:
    """glibc is told to keep freed arrays for reuse, which is quick but leaves holes in the heap.

    So a large worker hands the holes back, and from then on maps its largest arrays apart.
    """
    if _resident() > _THRIFTY_ABOVE:
        with suppress(AttributeError):  # Not glibc.
            libc = ctypes.CDLL(None)
            libc.malloc_trim(0)
            libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
            libc.mallopt(_M_MMAP_MAX, 1024)


def _resident() -> int:
    with suppress(OSError):
        return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE
    return 0
