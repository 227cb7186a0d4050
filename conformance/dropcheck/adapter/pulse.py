"""A heartbeat in shared memory: it tells the parent which hook is running, at almost no cost."""

import mmap
import os

SIZE = 64


class Pulse:
    def __init__(self, descriptor: int = -1) -> None:
        """Share the open file `descriptor`; by default nobody is listening."""
        self._memory = mmap.mmap(descriptor, SIZE)
        self._count = memoryview(self._memory)[:8].cast("Q")
        """Grows with each beat, and is odd while a hook runs."""
        self._beats = 0
        self._running: list[str] = []
        self._named = ""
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
        if last and last[0] != self._named:
            self._named = last[0]
            self._memory[8:] = last[0].encode()[: SIZE - 8].ljust(SIZE - 8)
        self._beats += 2
        self._count[0] = self._beats + len(last)

    def read(self) -> tuple[int, str]:
        """A value that changes with every beat, and the hook that is running, if any."""
        count = self._count[0]
        return count, self._memory[8:].strip().decode(errors="replace") if count % 2 else ""


def leave_note(descriptor: int, line: bytes) -> None:
    """Put one line behind the heartbeat, for the parent to read if the worker dies."""
    os.pwrite(descriptor, line + b"\n", SIZE)


def read_note(descriptor: int) -> bytes:
    return os.pread(descriptor, os.fstat(descriptor).st_size, SIZE).partition(b"\n")[0]
