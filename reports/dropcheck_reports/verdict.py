"""A run beside its baseline: everything that a summary has to say, and the exit status."""

from collections.abc import Sequence
from dataclasses import dataclass

from dropcheck_reports.diff import Change, compare
from dropcheck_reports.record import KnownIssue, Result, Run
from dropcheck_reports.text import plural


@dataclass(frozen=True)
class Verdict:
    runs: Sequence[Run]
    changes: Sequence[Change]
    strict: bool

    @classmethod
    def of(
        cls, runs: Sequence[Run], baseline: Sequence[Run] = (), strict: bool = False
    ) -> "Verdict":
        changes = compare(baseline, runs) if baseline else []
        explained = {change.target for change in changes if change.was_known}
        changes += [
            Change("not seen", f"known issue {issue} did not show", target.name, was_known=True)
            for run in runs
            for target in run.targets
            for issue in target.unseen_issues
            if target.name not in explained
        ]
        return cls(runs, changes, strict)

    @property
    def results(self) -> list[Result]:
        return [result for run in self.runs for result in run.results]

    @property
    def failures(self) -> list[Result]:
        return [result for result in self.results if result.unexpected]

    @property
    def blockers(self) -> list[Change]:
        """What blocks besides the failures themselves."""
        failed = {(result.target, result.check, result.dtype) for result in self.failures}
        return [
            change
            for change in self.changes
            if change.blocks(self.strict)
            and (change.target, change.check, change.dtype) not in failed
        ]

    @property
    def complete(self) -> bool:
        return all(run.complete for run in self.runs)

    @property
    def passed(self) -> bool:
        return self.complete and not self.failures and not self.blockers

    @property
    def headline(self) -> str:
        problems = [plural(len(self.failures), "unexpected failure")] if self.failures else []
        problems += [plural(len(self.blockers), "blocking change")] if self.blockers else []
        problems += [] if self.complete else ["the run is incomplete"]
        if problems:
            return f"FAILED: {', '.join(problems)}"
        known = len({issue.id for issue, _ in self.known_issues()})
        return f"PASSED, with {plural(known, 'known issue')}" if known else "PASSED"

    def known_issues(self) -> list[tuple[KnownIssue, list[Result]]]:
        """Each known issue that showed, with its cells."""
        cells: dict[KnownIssue, list[Result]] = {}
        for result in self.results:
            for issue in dict.fromkeys(f.known_issue for f in result.findings if f.known_issue):
                cells.setdefault(issue, []).append(result)
        return list(cells.items())


def fold_dtypes(results: Sequence[Result]) -> list[tuple[Result, str]]:
    """One entry for results that differ only in dtype: the first of them, and a label for all."""
    groups: dict[tuple[str, ...], list[Result]] = {}
    for result in results:
        code = result.findings[0].code if result.findings else ""
        groups.setdefault((result.target, result.check, result.status, code), []).append(result)
    return [(group[0], _label(group)) for group in groups.values()]


def _label(group: list[Result]) -> str:
    dtypes = ", ".join(result.dtype for result in group if result.dtype)
    return f"{group[0].check} [{dtypes}]" if dtypes else group[0].check


def describe_places(results: Sequence[Result]) -> str:
    """Such as `paddle, torch: grad.mask, grad.twice`."""
    targets, checks = (
        dict.fromkeys(r.target for r in results),
        dict.fromkeys(r.check for r in results),
    )
    return f"{', '.join(targets)}: {', '.join(checks)}"
