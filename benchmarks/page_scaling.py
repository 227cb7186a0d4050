"""Builds the page from result files, then from ten times their targets, and compares the cost.

python benchmarks/page_scaling.py RESULTS.json... [--chromium PATH]
"""

import argparse
import statistics
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from dropcheck_reports.html import render
from dropcheck_reports.html.columns import columns_of
from dropcheck_reports.record import Run
from dropcheck_reports.storage import load

FACTOR = 10
REPEATS = 5
BROWSER_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"
TOGGLE_FILTER = "document.querySelector('[name=show]:not(:checked)').click()"
OPEN_NEXT_CELL = "document.querySelector('.check a:not([aria-current])').click()"


def renamed(run: Run, suffix: str) -> Run:
    return replace(
        run,
        targets=[replace(target, name=target.name + suffix) for target in run.targets],
        results=[replace(result, target=result.target + suffix) for result in run.results],
    )


def seconds(work: Callable[[], object], clock: Callable[[], float]) -> float:
    start = clock()
    work()
    return clock() - start


def build_seconds(small: list[Run], large: list[Run]) -> tuple[float, float]:
    """In alternate spells of equal length, so that a busy machine slows both alike."""
    ones, tens = [], []
    for _ in range(REPEATS):
        ones.append(seconds(lambda: [render(small) for _ in range(FACTOR)], time.process_time))
        tens.append(seconds(lambda: render(large), time.process_time))
    return statistics.median(ones) / FACTOR, statistics.median(tens)


def sizes(runs: list[Run]) -> dict[str, float]:
    size = len(render(runs).encode())
    tracemalloc.start()
    render(runs)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return {"targets": len(columns_of(runs)), "page, MB": size / 1e6, "build, peak MB": peak / 1e6}


def browser_costs(runs: list[Run], chromium: str) -> dict[str, float]:
    from playwright.sync_api import sync_playwright

    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        path = Path(folder, "report.html")
        path.write_text(render(runs), encoding="utf-8")
        browser = playwright.chromium.launch(executable_path=chromium, args=BROWSER_FLAGS)
        page = browser.new_page(viewport={"width": 1440, "height": 900}, offline=True)

        def until_painted(action: Callable[[], object]) -> float:
            return statistics.median(
                seconds(lambda: (action(), page.evaluate(PAINTED)), time.perf_counter)
                for _ in range(REPEATS)
            )

        return {
            "load, s": until_painted(lambda: page.goto(path.as_uri())),
            "open a cell, s": until_painted(lambda: page.evaluate(OPEN_NEXT_CELL)),
            "filter, s": until_painted(lambda: page.evaluate(TOGGLE_FILTER)),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="+", type=Path, help="result files")
    parser.add_argument("--chromium", metavar="PATH", help="also time the page in this browser")
    arguments = parser.parse_args()
    runs = [load(path) for path in arguments.files]
    multiplied = [renamed(run, f"-{copy}") for copy in range(FACTOR) for run in runs]
    small, large = sizes(runs), sizes(multiplied)
    small["build, CPU s"], large["build, CPU s"] = build_seconds(runs, multiplied)
    if arguments.chromium:
        small |= browser_costs(runs, arguments.chromium)
        large |= browser_costs(multiplied, arguments.chromium)
    print(f"{'':16}{'1×':>9}{f'{FACTOR}×':>9}{'ratio':>9}")
    for name in small:
        print(f"{name:16}{small[name]:9.3g}{large[name]:9.3g}{large[name] / small[name]:9.1f}")


if __name__ == "__main__":
    main()
