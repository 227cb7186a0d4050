"""A heartbeat in shared memory: it tells the parent which hook is running, at almost no cost."""

import mmap
import os
from functools import cache

SIZE = 64
_NAME = slice(8, SIZE)


@cache
def _padded(name: str) -> bytes:
    return name.encode()[: SIZE - 8].ljust(SIZE - 8)


class Pulse:
    def __init__(self, descriptor: int = -1) -> None:
        """Share the open file `descriptor`; by default nobody is listening."""
        self._memory = mmap.mmap(descriptor, SIZE)
        self._running: list[str] = []
        self._beats = 0
        self._owner = os.getpid()

    def enter(self, hook: str) -> None:
        self._running.append(hook)
        self.beat()

    def leave(self) -> None:
        if os.getpid() != self._owner:
            os._exit(0)  # The hook forked, and its copy of the worker must not answer too.
        self._running.pop()
        self.beat()

    def beat(self) -> None:
        # A slice, because another thread's hook may return at any moment.
        last = self._running[-1:]
        self._beats += 1
        self._memory[:] = self._beats.to_bytes(8, "little") + _padded(last[0] if last else "")

    def read(self) -> tuple[bytes, str]:
        """A value that changes with every beat, and the hook that is running, if any."""
        state = self._memory[:]
        return state[:8], state[_NAME].strip(b" \0").decode(errors="replace")


def leave_note(descriptor: int, line: bytes) -> None:
    """Put one line behind the heartbeat, for the parent to read if the worker dies."""
    os.pwrite(descriptor, line + b"\n", SIZE)


def read_note(descriptor: int) -> bytes:
    return os.pread(descriptor, os.fstat(descriptor).st_size, SIZE).partition(b"\n")[0]
