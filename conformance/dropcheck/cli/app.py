"""The commands by name."""

from importlib import metadata
from typing import Annotated

import typer

from dropcheck.cli import accept, bench, browse, init, replay, reports, run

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
