import signal
import sys
from dataclasses import dataclass

import pytest

# Now, because pytester unloads whatever is first imported during its tests.
import dropcheck.cli.app  # noqa: F401
from dropcheck.cli import main
from dropcheck.cli.endings import STOP_SIGNALS


@dataclass
class Ran:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(tmp_path, monkeypatch, capfd):
    """The `dropcheck` command, run in an empty folder. Its child processes are real."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["dropcheck", *map(str, arguments)])
        handlers = {number: signal.getsignal(number) for number in STOP_SIGNALS}
        capfd.readouterr()
        try:
            with pytest.raises(SystemExit) as ended:
                main()
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)
        return Ran(ended.value.code or 0, *capfd.readouterr())

    return run
