"""Starts a worker's interpreter. It imports nothing heavy, so the command can call it early."""

import contextlib
import mmap
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from multiprocessing import Pipe

# Idle threads must not spin on cores that other workers need. The number of OpenMP threads is
# left alone: with fewer, a kernel's races and per-thread streams would go unseen.
_SHARING_CORES = {"OPENBLAS_NUM_THREADS": "1", "OMP_WAIT_POLICY": "passive"}
# glibc would map each large array afresh, and pay for its page faults every time.
_REUSING_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 30)}
# Cached bytecode of the user's modules could miss an edit made within the same second.
_NO_BYTECODE = {"PYTHONDONTWRITEBYTECODE": "1"}
_DEFAULTS = _SHARING_CORES | _REUSING_MEMORY | _NO_BYTECODE
# Its input ends when the parent does, even by SIGKILL. It then kills its whole process group.
_WATCHDOG = ("/bin/sh", "-c", "read never; kill -s KILL 0")

_early: list["Interpreter"] = []


class Interpreter:
    """A process that imports dropcheck, and then waits on `pipe` for a target to load."""

    def __init__(self, folder: str, **variables: str) -> None:
        with contextlib.ExitStack() as kept, contextlib.ExitStack() as handed_over:
            self.shared_file = kept.enter_context(tempfile.TemporaryFile()).fileno()
            os.write(self.shared_file, bytes(mmap.PAGESIZE))
            self.pipe, theirs = Pipe()
            kept.enter_context(self.pipe)
            handed_over.enter_context(theirs)
            self.printed, printing = os.pipe()
            kept.callback(os.close, self.printed)
            handed_over.callback(os.close, printing)
            # A group of its own keeps Ctrl-C ours, and holds whatever the kernel starts.
            self._watchdog = kept.enter_context(
                subprocess.Popen(
                    _WATCHDOG, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, process_group=0
                )
            )
            descriptors = (theirs.fileno(), self.shared_file)
            self.process = subprocess.Popen(
                [sys.executable, "-Pu", "-m", "dropcheck.worker", *map(str, descriptors)],
                pass_fds=descriptors,
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=printing,
                stderr=subprocess.STDOUT,
                process_group=self._watchdog.pid,
                env={**_DEFAULTS, **os.environ, **variables},
            )
            kept.callback(self.process.wait)
            kept.callback(self.kill)
            self._cleanup = kept.pop_all()

    def kill(self) -> None:
        if self._watchdog.returncode is None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._watchdog.pid, signal.SIGKILL)
        self.process.kill()  # It may have left the group.

    def close(self) -> None:
        self._cleanup.close()


@contextlib.contextmanager
def head_start() -> Iterator[None]:
    """Start the first worker now, so that it imports on another core while this process does."""
    _early.append(Interpreter(os.curdir))
    try:
        yield
    finally:
        while _early:
            _early.pop().close()


def launch(folder: str, **variables: str) -> Interpreter:
    return _early.pop() if _early and not variables else Interpreter(folder, **variables)
