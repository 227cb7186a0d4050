"""The grid: a row for each check, a column for each target, and dtypes folded into a cell."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

from dropcheck_reports.html.columns import Column, columns_of
from dropcheck_reports.html.wording import MARKS, State, severity
from dropcheck_reports.record import FAILING, Check, Finding, Result, Run


class Cell:
    def __init__(self, column: Column, check: Check) -> None:
        self.column = column
        self.check = check
        self.anchor = column.anchor(check.id)
        self.results = sorted(column.results.get(check.id, ()), key=lambda r: severity(r.verdict))
        """The worst first."""
        self.state: State = self.results[0].verdict if self.results else "absent"
        ran = [result.dtype for result in self.results]
        self.dtypes_not_run = [d for d in column.target.dtypes if d not in ran] if any(ran) else []

    @property
    def share(self) -> str:
        """Such as `1/4` when the state holds in only some of the dtypes."""
        alike = sum(result.verdict == self.state for result in self.results)
        total = len(self.results) + len(self.dtypes_not_run)
        return f"{alike}/{total}" if alike < total else ""

    @property
    def weakened_by(self) -> list[str]:
        return list(dict.fromkeys(trait for r in self.results for trait in r.weakened_by))

    @property
    def findings(self) -> list[tuple[Result, Finding]]:
        return [(result, finding) for result in self.results for finding in _findings(result)]

    @property
    def keywords(self) -> str:
        """What the text filter finds the cell by, besides its row and column."""
        words = []
        for result, finding in self.findings:
            words += [result.dtype or "", finding.code, *finding.message[:200].split()]
            words += [finding.known_issue.id] if finding.known_issue else []
        return " ".join(dict.fromkeys(words)).strip()

    @property
    def why_absent(self) -> str:
        if self.column.target.not_run:
            return self.column.target.not_run
        if not self.column.complete:
            return "The run was cut short, and has no result for this."
        return "The run did not include this."


@dataclass(frozen=True)
class Row:
    check: Check
    cells: list[Cell]


class Matrix:
    def __init__(self, runs: Sequence[Run]) -> None:
        self.columns = columns_of(runs)
        self.rows = [
            Row(check, [Cell(column, check) for column in self.columns]) for check in _checks(runs)
        ]
        self.cells = [cell for row in self.rows for cell in row.cells]

    @property
    def frameworks(self) -> list[tuple[str, list[Column]]]:
        return [(name, list(group)) for name, group in groupby(self.columns, lambda c: c.framework)]

    @property
    def families(self) -> list[tuple[str, list[Row]]]:
        return [(name, list(group)) for name, group in groupby(self.rows, lambda r: r.check.family)]

    @property
    def judged(self) -> bool:
        return any(cell.state not in ("unsupported", "absent") for cell in self.cells)

    def counts(self, column_index: int | None = None) -> dict[State, int]:
        """Cells in each state, in the whole matrix or in one column."""
        cells = self.cells if column_index is None else [r.cells[column_index] for r in self.rows]
        counts = Counter(cell.state for cell in cells)
        return {state: counts[state] for state in MARKS}


def state_of(finding: Finding) -> State:
    return "known" if finding.known_issue and finding.status in FAILING else finding.status


def _findings(result: Result) -> Iterable[Finding]:
    """A minimal result file states a failure without listing it among `findings`."""
    listed = result.verdict in map(state_of, result.findings)
    if not listed and result.status not in ("pass", "unsupported"):
        yield Finding(
            status=result.status,
            code="",
            message=result.message,
            case=result.case,
            replay=result.replay,
            known_issue=result.known_issue,
        )
    yield from result.findings


def _checks(runs: Sequence[Run]) -> list[Check]:
    # The fullest run sets the order, whichever file comes first.
    fullest_first = sorted(runs, key=lambda run: -len(run.checks))
    checks: dict[str, Check] = {}
    for run in fullest_first:
        for check in run.checks:
            checks.setdefault(check.id, check)
    for run in runs:
        for result in run.results:
            if result.check not in checks:
                checks[result.check] = Check(id=result.check, level="required", rule="", reason="")
    families = list(dict.fromkeys(check.family for check in checks.values()))
    return sorted(checks.values(), key=lambda check: families.index(check.family))
