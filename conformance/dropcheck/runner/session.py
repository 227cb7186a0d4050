"""Runs selected checks over several targets, and assembles the record of a run."""

import platform
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from importlib import metadata
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from dropcheck.adapter.naming import refer_to
from dropcheck.checks import CHECKS, FAMILIES
from dropcheck.checks.kit.definition import Check
from dropcheck.errors import SetupError
from dropcheck.runner.options import Options
from dropcheck.runner.target import Runner
from dropcheck_reports.errors import suggest
from dropcheck_reports.record import Environment, Result, Run, Target


def select_checks(globs: Iterable[str] = ()) -> list[Check]:
    """The checks that match any glob, or all of them. A family's name stands for the family."""
    wanted = [part.strip().lower() for glob in globs for part in glob.split(",")]
    families = [family.name for family in FAMILIES]
    wanted = [f"{glob}.*" if glob in families else glob for glob in wanted]
    for glob in wanted:
        if not any(fnmatchcase(check_id, glob) for check_id in CHECKS):
            names = [*CHECKS, *(f"{family}.*" for family in families)]
            hint = suggest(glob, names, "`dropcheck list` shows the checks.")
            raise SetupError(f"No check matches {glob!r}.", hint)
    return [c for c in CHECKS.values() if not wanted or any(fnmatchcase(c.id, g) for g in wanted)]


class Session:
    """Holds the results so far, so that an interrupted run still has a record."""

    def __init__(self, options: Options, only: Iterable[str] = ()) -> None:
        self.options = options
        self.checks = select_checks(only)
        self.runners: list[Runner] = []
        self._results: list[Result] = []
        self._complete = False
        self._started = now()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for runner in self.runners:
            runner.close()

    def load(self, targets: Sequence[object]) -> None:
        """Load every target now: a typo in the last must not cost the run of the first."""
        if not targets:
            raise SetupError("No target was given.", "`dropcheck list` shows the built-in ones.")
        references = list(dict.fromkeys(map(refer_to, targets)))
        if len({reference.name for reference in references}) < len(references):
            raise SetupError("Two targets have the same name.", "Give each a class of its own.")
        for reference in references:
            self.runners.append(Runner(reference, self.options))
            if len(self.runners) > 1:
                self.runners[-1].close()
        obstacles = [runner.obstacle(check) for runner in self.runners for check in self.checks]
        if all(obstacles) and obstacles[0]:
            raise nothing_supported(obstacles[0].reason)

    @property
    def cell_count(self) -> int:
        return sum(len(runner.dtypes(check)) for runner in self.runners for check in self.checks)

    def execute(
        self, fail_fast: bool = False, starting: Callable[[str, str], None] = lambda *_: None
    ) -> None:
        for runner in self.runners:
            for check in self.checks:
                for dtype in runner.dtypes(check):
                    starting(runner.target.name, f"{check.id} [{dtype}]" if dtype else check.id)
                    self._results.append(runner.result(check, dtype))
                    if fail_fast and self._results[-1].unexpected:
                        self._complete = len(self._results) == self.cell_count
                        return
            runner.close()
        self._complete = True

    def record(self) -> Run:
        reference = self.runners[0].reference if self.runners else ""
        targets = [with_unseen(r.target, r.expected_issues(), self._results) for r in self.runners]
        return Run(
            complete=self._complete,
            environment=environment(self.options, targets, reference, self._started),
            targets=targets,
            checks=[check.summary() for check in self.checks],
            results=list(self._results),
        )


def nothing_supported(reason: str) -> SetupError:
    return SetupError(
        f"No selected check is supported. {reason}", "Select other checks, or add what is missing."
    )


def with_unseen(
    target: Target, expected: Mapping[str, list[str]], results: Iterable[Result]
) -> Target:
    """Mark the known issues that should have shown in these results and did not."""
    own = [result for result in results if result.target == target.name]
    # A search that ended at a new failure may not have reached the known one.
    searched = {r.check for r in own if r.status != "unsupported"}
    searched -= {r.check for r in own if r.unexpected}
    seen = {f.known_issue.id for result in own for f in result.findings if f.known_issue}
    unseen = [i for i, checks in expected.items() if i not in seen and searched >= set(checks)]
    return replace(target, unseen_issues=unseen)


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def environment(
    options: Options, targets: Sequence[Target], reference: str, started: str
) -> Environment:
    versions = {"python": platform.python_version()}
    for package in ("dropcheck", "numpy", "scipy", "hypothesis"):
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    versions |= {t.framework: t.version for t in targets if t.framework and t.version}
    return Environment(
        seed=options.seed,
        profile=options.profile,
        device=", ".join(dict.fromkeys(target.device for target in targets)) or "cpu",
        reference=reference,
        versions=versions,
        platform=f"{platform.system()} {platform.machine()}",
        processor=_processor(),
        started=started,
    )


def _processor() -> str:
    with suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor()
