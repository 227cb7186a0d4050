"""Progress on stderr: a bar in a terminal, and now and then a plain line in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from dropcheck_reports import terminal
from dropcheck_reports.text import one_line

Starting = Callable[[str, str], None]
"""Is told the target and the cell that runs next."""

_SECONDS_BETWEEN_LINES = 30


@contextmanager
def progress(cells: int, verbose: bool) -> Iterator[Starting]:
    if verbose or not sys.stderr.isatty():
        yield plain_lines(cells)
        return
    with Progress(
        BarColumn(20),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),
        console=terminal.console(sys.stderr),
        transient=True,
        refresh_per_second=5,
    ) as bar:
        task = bar.add_task("", total=cells, completed=-1)
        yield lambda target, cell: bar.update(
            task, advance=1, description=one_line(f"{target} {cell}")
        )


def plain_lines(cells: int, clock: Callable[[], float] = time.monotonic) -> Starting:
    """A silent run looks hung, and some CI services kill it."""
    numbers, last = count(1), clock()

    def starting(target: str, cell: str) -> None:
        nonlocal last
        number, now = next(numbers), clock()
        if now - last >= _SECONDS_BETWEEN_LINES:
            last = now
            print(one_line(f"[{number}/{cells}] {target} {cell}"), file=sys.stderr, flush=True)

    return starting
