"""The parent's handle on the child process in which an adapter lives until it dies."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from multiprocessing import Pipe
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from dropcheck.adapter import pulse
from dropcheck.errors import SetupError
from dropcheck.worker.messages import (
    Digest,
    Digests,
    Load,
    Loaded,
    Refused,
    Reply,
    Request,
    Starting,
)
from dropcheck_reports.text import printable

R = TypeVar("R")
DEFAULT_TIMEOUT = 120.0
_POLL_SECONDS = 0.05
# Between hooks only our own code runs, but a kernel may have corrupted it.
_STALL_SECONDS = 600.0
_DECODER = msgspec.json.Decoder(Reply)


class Died(Exception):
    """The child crashed (code `died`) or was killed for hanging (code `hung`)."""

    def __init__(self, code: str, message: str, case: dict[str, Any] | None, output: str) -> None:
        super().__init__(message)
        self.code = code
        self.case = case
        self.output = output


class Child:
    def __init__(self, load: Load, *, verbose: bool = False, rehash: bool = False) -> None:
        """Start the process. With `rehash`, its strings hash differently even if ours are fixed."""
        self._load = load
        self._case: dict[str, Any] | None = None
        with contextlib.ExitStack() as stack:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="dropcheck-")))
            self._log = stack.enter_context((scratch / "output").open("a+b", buffering=0))
            beats = stack.enter_context((scratch / "pulse").open("w+b"))
            beats.truncate(pulse.SIZE)
            self._pulse = pulse.Pulse(beats.fileno())
            self._pipe, theirs = Pipe()
            stack.enter_context(self._pipe)
            with theirs:
                shared = (theirs.fileno(), beats.fileno())
                self._process = subprocess.Popen(
                    [sys.executable, "-PBu", "-m", "dropcheck.worker", *map(str, shared), scratch],
                    pass_fds=shared,
                    cwd=load.folder,
                    stdin=subprocess.DEVNULL,
                    stdout=2 if verbose else self._log,
                    stderr=subprocess.STDOUT,
                    # Its own session keeps Ctrl-C ours, and lets us kill what it spawned.
                    start_new_session=True,
                    env={**os.environ, "PYTHONHASHSEED": "random"} if rehash else None,
                )
            stack.callback(self._kill)
            self._cleanup = stack.pop_all()

    def load(self) -> Loaded:
        name = self._load.target.name
        try:
            return self.ask(self._load, Loaded)
        except Died as death:
            last = death.output.strip().splitlines()[-3:]
            raise SetupError(
                f"{name}: {death}",
                "\n".join([*last, "Import it with plain Python to find the cause."]),
            ) from None
        except SetupError as error:
            raise SetupError(f"{name}: {error.message}", error.hint) from None

    def ask(self, request: Request, wanted: type[R]) -> R:
        self._case = None
        self._log.truncate(0)
        self._send(request)
        while isinstance(reply := self._receive(), Starting | Digest):
            if isinstance(reply, Starting):
                self._case = reply.case
            else:
                self._send(self._digest_afresh(reply))
        if isinstance(reply, Refused):
            raise SetupError(reply.message, reply.hint)
        assert isinstance(reply, wanted)
        return reply

    def close(self) -> None:
        self._cleanup.close()

    def _send(self, message: Request | Digests | Refused) -> None:
        with contextlib.suppress(OSError):  # If it is dead, waiting for the reply says how.
            self._pipe.send_bytes(msgspec.json.encode(message))

    def _digest_afresh(self, request: Digest) -> Digests | Refused:
        try:
            with contextlib.closing(Child(self._load, rehash=True)) as fresh:
                fresh.load()
                return fresh.ask(request, Digests)
        except (Died, SetupError) as error:
            return Refused(str(error), "")

    def _receive(self) -> Reply:
        beat, since = self._pulse.read()[0], time.monotonic()
        try:
            while not self._pipe.poll(_POLL_SECONDS):
                # Something that it spawned may hold the pipe open after its death.
                if self._process.poll() is not None and not self._pipe.poll():
                    raise EOFError
                latest, hook = self._pulse.read()
                if latest != beat:
                    beat, since = latest, time.monotonic()
                elif time.monotonic() - since > (limit := self._limit(hook)):
                    message = f"{hook or 'The check'} did not return within {limit:g} s."
                    raise self._death("hung", message)
            reply: Reply = _DECODER.decode(self._pipe.recv_bytes())
        except (EOFError, OSError, msgspec.DecodeError):
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(5)
            hook = self._pulse.read()[1]
            place = f"in {hook}" if hook else "between hook calls"
            message = f"The process {_cause(self._process.returncode)} {place}."
            raise self._death("died", message) from None
        return reply

    def _limit(self, hook: str) -> float:
        if hook == "loading":
            return max(self._load.timeout, DEFAULT_TIMEOUT)
        return self._load.timeout if hook else max(self._load.timeout, _STALL_SECONDS)

    def _death(self, code: str, message: str) -> Died:
        self._log.seek(max(self._log.seek(0, os.SEEK_END) - 20_000, 0))
        output = self._log.read().decode(errors="replace").partition("\nExtension modules:")[0]
        ours = (f"{os.sep}dropcheck{os.sep}", f"{os.sep}hypothesis{os.sep}", "<frozen ")
        lines = [
            line
            for line in output.splitlines()
            if not (line.startswith("  File ") and any(part in line for part in ours))
        ]
        self.close()
        return Died(code, message, self._case, printable("\n".join(lines[-20:]))[-3000:])

    def _kill(self) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()


def _cause(status: int | None) -> str:
    if status is None:
        return "closed its connection"
    if status >= 0:
        return f"exited with status {status}"
    name = next((s.name for s in signal.Signals if s == -status), f"signal {-status}")
    meaning = "often for lack of memory" if name == "SIGKILL" else signal.strsignal(-status)
    return f"was killed by {name} ({meaning})"
