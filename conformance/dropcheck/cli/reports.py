"""`dropcheck report` and `dropcheck diff`: commands that only read result files."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from dropcheck.cli import common
from dropcheck.errors import SetupError
from dropcheck.runner.options import load_baseline
from dropcheck_reports.outputs import Outputs
from dropcheck_reports.record import Run, Target
from dropcheck_reports.storage import load
from dropcheck_reports.text import printable
from dropcheck_reports.verdict import Verdict


def report(
    files: Annotated[
        list[Path], Argument(metavar="FILE", help="Result files, or folders of them.")
    ],
    html: common.Html = None,
    junit: common.Junit = None,
    markdown: common.Markdown = None,
    baseline: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Show what changed since these results.")
    ] = None,
    expect: Annotated[
        list[str] | None,
        Option(metavar="TARGET", help="Show this target as not run if no file has it."),
    ] = None,
) -> None:
    """Merge result files into one report. Exits 0 whatever they hold."""
    paths, earlier = _result_files(files), _result_files(baseline or [])
    outputs = Outputs(None, html, junit, markdown)
    outputs.check([*paths, *earlier])
    runs, baselines = [load(path) for path in paths], [load(path) for path in earlier]
    present = {target.name for run in runs for target in run.targets}
    wanted = [name.strip() for names in expect or () for name in names.split(",")]
    reason = "No result file has it: its job failed before it could write one, or never started."
    if absent := [Target(name=name, not_run=reason) for name in wanted if name not in present]:
        runs.append(Run(targets=absent, results=[]))
    if not runs:
        raise SetupError("There are no result files in that folder.", "Check the path.")
    verdict = Verdict.of(runs, baselines)
    if not outputs.paths:
        common.publish(verdict, outputs)
        return
    outputs.write(verdict, baselines)
    print(verdict.headline)
    for run in runs:
        for target in run.targets:
            if target.not_run:
                print(printable(f"{target.name} was not run. {target.not_run}"))
    for path in outputs.paths:
        print(printable(f"Wrote {path.absolute()}"))


def _result_files(paths: list[Path]) -> list[Path]:
    return [f for path in paths for f in (sorted(path.glob("*.json")) if path.is_dir() else [path])]


def diff(
    baseline: Annotated[Path, Argument(help="The earlier result file.")],
    current: Annotated[Path, Argument(help="The later one.")],
    strict: common.Strict = False,
    html: common.Html = None,
    junit: common.Junit = None,
    markdown: common.Markdown = None,
) -> None:
    """Gate one result file against another, as `run --baseline` does."""
    outputs = Outputs(None, html, junit, markdown)
    outputs.check([baseline, current])
    baselines = [load_baseline(baseline)]
    verdict = Verdict.of([load(current)], baselines, strict)
    common.publish(verdict, outputs, baselines)
    if not verdict.passed:
        raise Exit(common.EXIT_FAILED)
