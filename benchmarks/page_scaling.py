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
REPEATS = 3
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


def median_seconds(work: Callable[[], object], clock: Callable[[], float]) -> float:
    def once() -> float:
        start = clock()
        work()
        return clock() - start

    return statistics.median(once() for _ in range(REPEATS))


def build_costs(runs: list[Run]) -> dict[str, float]:
    size = len(render(runs).encode())
    tracemalloc.start()
    render(runs)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return {
        "targets": len(columns_of(runs)),
        "page, MB": size / 1e6,
        "build, CPU s": median_seconds(lambda: render(runs), time.process_time),
        "build, peak MB": peak / 1e6,
    }


def browser_costs(runs: list[Run], chromium: str) -> dict[str, float]:
    """Each is the time until the next frame has been painted."""
    from playwright.sync_api import sync_playwright

    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        path = Path(folder, "report.html")
        path.write_text(render(runs), encoding="utf-8")
        browser = playwright.chromium.launch(executable_path=chromium, args=BROWSER_FLAGS)
        page = browser.new_page(viewport={"width": 1440, "height": 900}, offline=True)

        def seconds(action: Callable[[], object]) -> float:
            return median_seconds(lambda: (action(), page.evaluate(PAINTED)), time.perf_counter)

        return {
            "load, s": seconds(lambda: page.goto(path.as_uri())),
            "open a cell, s": seconds(lambda: page.evaluate(OPEN_NEXT_CELL)),
            "filter, s": seconds(lambda: page.evaluate(TOGGLE_FILTER)),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="+", type=Path, help="result files")
    parser.add_argument("--chromium", metavar="PATH", help="also time the page in this browser")
    arguments = parser.parse_args()
    runs = [load(path) for path in arguments.files]
    multiplied = [renamed(run, f"-{copy}") for copy in range(FACTOR) for run in runs]
    small, large = (
        build_costs(some) | (browser_costs(some, arguments.chromium) if arguments.chromium else {})
        for some in (runs, multiplied)
    )
    print(f"{'':16}{'1×':>9}{f'{FACTOR}×':>9}{'ratio':>9}")
    for name in small:
        print(f"{name:16}{small[name]:9.3g}{large[name]:9.3g}{large[name] / small[name]:9.1f}")


if __name__ == "__main__":
    main()
