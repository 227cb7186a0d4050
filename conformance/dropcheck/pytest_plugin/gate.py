"""Joins the pytest items' results into one run, gates it, and writes its files."""

import io
from pathlib import Path

import msgspec
import pytest
from msgspec.structs import replace

from dropcheck.checks import CHECKS
from dropcheck.pytest_plugin.items import ItemRecord, options_from
from dropcheck.runner.session import environment, now, with_unseen
from dropcheck_reports import terminal
from dropcheck_reports.errors import DropcheckError
from dropcheck_reports.outputs import Outputs
from dropcheck_reports.record import Result, Run
from dropcheck_reports.text import printable
from dropcheck_reports.verdict import Verdict

_FINISHED = (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED)


class Gate:
    def __init__(self, config: pytest.Config) -> None:
        def path(name: str) -> Path | None:
            given = config.getoption(f"dropcheck_{name}")
            return config.invocation_params.dir / given if given else None

        self.summary = ""
        self._records: list[ItemRecord] = []
        self._strict = config.getoption("dropcheck_strict")
        self._outputs = Outputs(json=path("json"), html=path("html"), markdown=path("markdown"))
        try:
            self._options = options_from(config)
            known_issues = map(Path, config.getoption("dropcheck_known_issues"))
            self._outputs.check([path("baseline"), *known_issues])
        except DropcheckError as error:
            raise pytest.UsageError(printable(str(error))) from None

    def add(self, record: str) -> None:
        self._records.append(msgspec.json.decode(record, type=ItemRecord))

    def finish(self, session: pytest.Session) -> None:
        stopped = session.shouldfail or session.shouldstop or session.exitstatus not in _FINISHED
        run = self._joined(complete=not stopped)
        baselines = [self._options.baseline] if self._options.baseline else []
        verdict = Verdict.of([run], baselines, self._strict)
        self._outputs.write(verdict, baselines)
        text = io.StringIO()
        blocked = bool(verdict.blockers)
        if any(record.refused for record in self._records):
            text.write("FAILED: a target could not be loaded.\n")
        elif run.results and all(result.status == "unsupported" for result in run.results):
            text.write("FAILED: no selected check is supported.\n")
            blocked = True
        else:
            terminal.print_verdict(terminal.console(text), verdict, with_failures=False)
        self.summary = text.getvalue()
        if blocked and session.exitstatus in _FINISHED:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def _joined(self, complete: bool) -> Run:
        runs = [record.run for record in self._records]
        cells: dict[tuple[str, str], Result] = {}
        for result in (result for run in runs for result in run.results):
            # Two suites may judge the same cell; a pass must not hide a failure.
            if (result.target, result.label) not in cells or result.unexpected:
                cells[result.target, result.label] = result
        order = list(CHECKS)
        results = sorted(cells.values(), key=lambda r: (r.target, order.index(r.check)))
        targets = {
            target.name: with_unseen(target, record.expected_issues, results)
            for record in self._records
            for target in record.run.targets
        }
        judged = [run.environment for run in runs if run.results]
        first = judged[0] if judged else environment(self._options, [], "", now())
        versions = {name: v for env in (first, *judged) for name, v in env.versions.items()}
        ran = {result.check for result in results}
        return Run(
            complete=complete and not any(record.refused for record in self._records),
            environment=replace(first, versions=versions),
            targets=list(targets.values()),
            checks=[check.summary() for check in CHECKS.values() if check.id in ran],
            results=results,
        )
