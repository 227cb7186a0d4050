"""The one runner behind the command line, pytest and the Python API."""

import json
import shlex
import sys
from pathlib import Path
from typing import Any, TypeVar

from msgspec.structs import replace

from dropcheck.adapter.naming import TargetRef
from dropcheck.checks import CHECKS
from dropcheck.checks.kit.definition import Check
from dropcheck.checks.kit.needs import Obstacle
from dropcheck.errors import SetupError
from dropcheck.known_issues import matching
from dropcheck.known_issues.file import load_issues
from dropcheck.runner.options import Options
from dropcheck.runner.process import DEFAULT_TIMEOUT, Child, Died
from dropcheck.worker.messages import Cell, Judged, Load, Loaded, Request
from dropcheck_reports.record import FAILING, Finding, Result, Target

R = TypeVar("R")


class Runner:
    """Judges one target. It starts a child process, and another after each crash."""

    def __init__(self, target: TargetRef, options: Options) -> None:
        self.options = options
        path, folder = list(map(str, sys.path)), str(Path.cwd())
        self._load = Load(target, options.device, options.timeout, path, folder)
        self._child: Child | None = None
        self._done: dict[tuple[str, str | None], Result] = {}
        loaded = self._start()
        self.description, self.reference = loaded.description, loaded.reference
        traits = self.description.traits
        self.target = Target(
            name=target.name,
            framework=traits.framework,
            version=traits.version,
            device=traits.device,
            profile=options.profile,
            dtypes=list(self.description.dtypes) if "forward" in self.description.hooks else [],
            hooks=list(self.description.hooks),
            traits=traits.declared(),
            description=traits.description,
            economies=list(traits.economies),
        )
        own = self.description.known_issues
        try:
            issues = [*options.known_issues, *(load_issues(Path(own)) if own else ())]
        except BaseException:
            self.close()
            raise
        self.issues = [issue for issue in issues if issue.names(target.name)]

    def close(self) -> None:
        """Stop the child. A later request starts another."""
        if self._child:
            self._child.close()
            self._child = None

    def ask(self, request: Request, wanted: type[R]) -> R:
        if self._child is None:
            self._start()
        assert self._child
        try:
            return self._child.ask(request, wanted)
        except BaseException:
            self.close()
            raise

    def expected_issues(self) -> dict[str, list[str]]:
        """The known issues of this version, each with the checks in which it shows."""
        return {
            issue.id: [symptom.check for symptom in issue.symptom]
            for issue in self.issues
            if issue.covers(self.target.version)
        }

    def dtypes(self, check: Check) -> list[str | None]:
        return list(self.target.dtypes) if check.per_dtype and self.target.dtypes else [None]

    def obstacle(self, check: Check) -> Obstacle | None:
        if obstacle := check.obstacle(self.description):
            return obstacle
        if check.opt_in and not self.options.huge:
            reason = "Opt-in, because it needs 9 GB of memory or more: pass --huge."
            return Obstacle(reason, "pass --huge")
        return None

    def result(self, check: Check, dtype: str | None) -> Result:
        if (check.id, dtype) not in self._done:
            if obstacle := self.obstacle(check) or self._broken_premise(check, dtype):
                blank = self._blank(check, dtype, obstacle.reason)
                result = replace(blank, applies=bool(obstacle.unlock), unlock=obstacle.unlock)
            else:
                result = self.judge(self.cell(check, dtype))
            self._done[check.id, dtype] = result
        return self._done[check.id, dtype]

    def cell(self, check: Check, dtype: str | None) -> Cell:
        baseline = self.options.baseline.results if self.options.baseline else ()
        recorded = [
            finding.case
            for old in baseline
            if (old.target, old.check, old.dtype) == (self.target.name, check.id, dtype)
            for finding in old.findings
            if finding.case is not None and finding.status in FAILING
        ]
        return Cell(check.id, dtype, self.options.seed, self.options.profile, self.issues, recorded)

    def judge(self, cell: Cell) -> Result:
        check = CHECKS[cell.check]
        crashes: list[Finding] = []
        while True:
            try:
                result = self.ask(cell, Judged).result
                break
            except Died as death:
                crash, match = self._crash(check, cell.dtype, death)
            except SetupError as error:
                # It loaded once, so the run goes on: a crash can leave a device unusable.
                message = f"The target could not be started again. {error.message}"
                crash, match = (
                    Finding(status="crash", code="lost", message=message),
                    matching.Match(),
                )
            crashes.append(crash)
            if match.symptom is None or match.symptom in cell.avoid:
                result = replace(self._blank(check, cell.dtype, ""), notes=match.notes)
                break
            cell = replace(cell, avoid=[*cell.avoid, match.symptom])
        return self._finished(result, [*crashes, *result.findings])

    def _start(self) -> Loaded:
        self._child = Child(self._load, verbose=self.options.verbose)
        try:
            return self._child.load()
        except BaseException:
            self.close()
            raise

    def _broken_premise(self, check: Check, dtype: str | None) -> Obstacle | None:
        if (premise_id := check.premise(self.description)) is None:
            return None
        premise, dtype = CHECKS[premise_id], dtype or self.description.main_dtype
        if obstacle := self._broken_premise(premise, dtype):
            return obstacle
        if self.result(premise, dtype).status in FAILING:
            return Obstacle(
                f"It relies on {premise.id}, which does not hold.", f"mend {premise.id}"
            )
        return None

    def _blank(self, check: Check, dtype: str | None, reason: str) -> Result:
        name = self.target.name
        return Result(
            target=name, check=check.id, dtype=dtype, status="unsupported", message=reason
        )

    def _crash(
        self, check: Check, dtype: str | None, death: Died
    ) -> tuple[Finding, matching.Match]:
        facts = check.parse(death.case).facts() if death.case is not None else {}
        facts["dtype"] = dtype or self.description.main_dtype
        issues = () if check.unusual_input else self.issues
        match = matching.match(issues, self.target.version, check.id, death.code, facts)
        crash = Finding(
            status="warn" if check.unusual_input else "crash",
            code=death.code,
            message=str(death),
            case=death.case,
            known_issue=match.issue,
            output=death.output,
        )
        return crash, match

    def _finished(self, result: Result, findings: list[Finding]) -> Result:
        weakened_by = CHECKS[result.check].weakening(self.description.traits)
        result = replace(result, target=self.target.name, weakened_by=weakened_by)
        if not findings:
            return result
        findings = [replace(f, replay=self._replay_command(result, f.case)) for f in findings]
        findings.sort(key=lambda f: (f.status not in FAILING, f.known_issue is not None))
        first = findings[0]
        return replace(
            result,
            status=first.status,
            message=first.message,
            case=first.case,
            replay=first.replay,
            known_issue=first.known_issue,
            findings=findings,
        )

    def _replay_command(self, result: Result, case: dict[str, Any] | None) -> str | None:
        if case is None or self._load.target.pickled:
            return None
        words = ["dropcheck", "replay", self.target.name, result.check]
        words += ["--dtype", result.dtype] if result.dtype else []
        words += ["--device", self.options.device] if self.options.device else []
        if self.options.timeout != DEFAULT_TIMEOUT:
            words += ["--timeout", f"{self.options.timeout:g}"]
        return shlex.join([*words, "--case", json.dumps(case, separators=(",", ":"))])
