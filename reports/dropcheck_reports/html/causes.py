"""Groups findings by cause, since one bug shows in many checks, dtypes and targets."""

from collections.abc import Hashable
from dataclasses import dataclass, field

from dropcheck_reports.html.columns import Column
from dropcheck_reports.html.matrix import Cell, Matrix, state_of
from dropcheck_reports.html.wording import State, severity
from dropcheck_reports.record import FAILING, Finding


@dataclass
class Cause:
    finding: Finding
    """The best illustrated of those that showed it."""
    example: Cell
    """Where that finding is."""
    cells: list[Cell] = field(default_factory=list)

    @property
    def state(self) -> State:
        return state_of(self.finding)

    @property
    def frameworks(self) -> list[str]:
        return list(dict.fromkeys(cell.column.framework for cell in self.cells))

    @property
    def places(self) -> dict[Column, list[Cell]]:
        places: dict[Column, list[Cell]] = {}
        for cell in self.cells:
            places.setdefault(cell.column, []).append(cell)
        return places


class Causes:
    def __init__(self, matrix: Matrix) -> None:
        causes: dict[Hashable, Cause] = {}
        for cell in matrix.cells:
            for _, finding in cell.findings:
                cause = causes.setdefault(_identity(cell, finding), Cause(finding, cell))
                if len(finding.evidence) > len(cause.finding.evidence):
                    cause.finding, cause.example = finding, cell
                if cell not in cause.cells[-1:]:
                    cause.cells.append(cell)
        ranked = sorted(causes.values(), key=lambda c: (severity(c.state), c.frameworks[0].lower()))
        self.failures = [cause for cause in ranked if cause.state in FAILING]
        self.known = [cause for cause in ranked if cause.state == "known"]
        self.warnings = [cause for cause in ranked if cause.state == "warn"]


def _identity(cell: Cell, finding: Finding) -> Hashable:
    state = state_of(finding)
    if finding.known_issue and state == "known":
        return finding.known_issue
    if state == "warn":
        return state, cell.check.id, finding.code
    # A kernel that dies or raises does so in whichever check happens to call it.
    where = cell.check.id if state == "fail" else ""
    return state, cell.column.framework, where, finding.code or finding.message
