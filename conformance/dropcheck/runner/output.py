"""The last lines that a worker printed, which often say why it died."""

import os
import re
import sys
from contextlib import suppress

from dropcheck_reports.text import printable

_KEPT_BYTES = 20_000
_READ_BYTES = 1 << 20
# What faulthandler adds after the Python stack would crowd out the kernel's own words.
_EPILOGUE = re.compile(r"^(Extension modules:|Current thread's C stack trace)", re.MULTILINE)
_OUR_FRAMES = (f"{os.sep}dropcheck{os.sep}", f"{os.sep}hypothesis{os.sep}", "<frozen ")


class Tail:
    """Reads a pipe, and keeps only the end of what came through it."""

    def __init__(self, descriptor: int, echo: bool = False) -> None:
        os.set_blocking(descriptor, False)
        self._descriptor = descriptor
        self._echo = echo
        self._kept = b""
        self.ended = False

    def fileno(self) -> int:
        return self._descriptor

    def read(self) -> None:
        with suppress(OSError):  # Nothing has come, or stderr takes no more.
            fresh = os.read(self._descriptor, _READ_BYTES)
            self._kept = (self._kept + fresh)[-_KEPT_BYTES:]
            self.ended = not fresh
            if self._echo:
                print(fresh.decode(errors="replace"), end="", file=sys.stderr, flush=True)

    def clear(self) -> None:
        self.read()
        self._kept = b""

    def last_lines(self) -> str:
        self.read()
        output = _EPILOGUE.split(self._kept.decode(errors="replace"))[0]
        lines = [
            line
            for line in output.rstrip().splitlines()
            if not (line.startswith("  File ") and any(part in line for part in _OUR_FRAMES))
        ]
        return printable("\n".join(lines[-20:]))[-3000:]
