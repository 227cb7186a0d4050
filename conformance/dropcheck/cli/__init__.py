"""The `dropcheck` command."""

import io
import signal
import sys
from importlib import metadata
from typing import Annotated, NoReturn

import typer

from dropcheck.cli import accept, bench, browse, init, replay, reports, run
from dropcheck.cli.common import EXIT_INTERRUPTED, EXIT_NOT_RUN, STOP_SIGNALS
from dropcheck_reports.errors import DropcheckError
from dropcheck_reports.text import one_line, printable

app = typer.Typer(
    help="A cross-framework conformance suite for dropout.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("run")(run.run)
app.command("list")(browse.list_all)
app.command("init")(init.init)
app.command("replay")(replay.replay)
app.command("diff")(reports.diff)
app.command("merge")(reports.merge)
app.command("report")(reports.report)
app.command("accept")(accept.accept)
app.command("bench")(bench.bench)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"dropcheck {metadata.version('dropcheck')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Declares the options that come before a command."""


def main() -> None:
    for number in STOP_SIGNALS:
        under_nohup = number == signal.SIGHUP and signal.getsignal(number) == signal.SIG_IGN
        if not under_nohup:
            signal.signal(number, signal.default_int_handler)
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        try:
            app(prog_name="dropcheck")
        finally:
            sys.stdout.flush()
    except DropcheckError as error:
        _give_up(error.message, error.hint)
    except OSError as error:
        # Python would try again at exit to write what is left, and fail with a status of its own.
        sys.stdout = None
        _give_up(f"The command could not go on: {error}.", "Check the room for stdout and TMPDIR.")
    except KeyboardInterrupt:
        sys.exit(EXIT_INTERRUPTED)


def _give_up(message: str, hint: str) -> NoReturn:
    try:
        print(
            f"error: {one_line(message)}\n{printable(hint)}".rstrip(), file=sys.stderr, flush=True
        )
    except OSError:
        sys.stderr = None
    sys.exit(EXIT_NOT_RUN)
