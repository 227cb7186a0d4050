"""Keeps the account of a cell's cases, and turns it into a result."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from dropcheck.checks.kit.definition import Check
from dropcheck.checks.kit.outcomes import HookError, Outcome, Violation
from dropcheck.inputs.cases import Case
from dropcheck.known_issues.matching import Match
from dropcheck.stats.power import Power
from dropcheck_reports.evidence import Evidence, RateCurve
from dropcheck_reports.record import Finding, Result, Statistic, Status
from dropcheck_reports.text import plural, printable


@dataclass(frozen=True)
class Sighting:
    case: Case
    violation: Violation
    match: Match


class Ledger:
    def __init__(self, check: Check, dtype: str | None) -> None:
        self.failure: Sighting | None = None
        """The lightest case so far of the first failure that is not known."""
        self.showcase = True
        """Whether the next case supplies the stated power and the pictures."""
        self._check = check
        self._dtype = dtype
        self._known: dict[tuple[str, str], Sighting] = {}
        self._counts: Counter[tuple[str, str]] = Counter()
        self._cases = 0
        self._left_out: Counter[str] = Counter()
        self._observations: dict[str, None] = {}
        self._notes: dict[str, None] = {}
        self._powers: list[Power] = []
        self._statistics: list[Statistic] = []
        self._evidence: list[Evidence] = []

    def leave_out(self, reason: str) -> None:
        self._left_out[reason] += 1

    def note(self, text: str) -> None:
        self._notes[text] = None

    def enter(self, case: Case, outcome: Outcome, matches: Sequence[Match]) -> bool:
        """Note a case's outcome, and say whether it shows the failure being pursued."""
        self._cases += 1
        self._notes.update(dict.fromkeys(outcome.notes))
        if outcome.observation:
            self._observations[outcome.observation] = None
        if outcome.statistic and not outcome.violations:
            self._statistics.append(outcome.statistic)
        if self.showcase:
            self._powers += [outcome.power] if outcome.power else []
            self._add_evidence(outcome.evidence())
        sightings = [
            Sighting(case, *pair) for pair in zip(outcome.violations, matches, strict=True)
        ]
        pursued = [self._pursue(sighting) for sighting in sightings]
        return any(pursued)

    def _pursue(self, sighting: Sighting) -> bool:
        code = sighting.violation.code
        if sighting.match.issue and self._status(sighting) != "warn":
            key = (sighting.match.issue.id, code)
            self._counts[key] += 1
            self._known[key] = self._lighter(self._known.get(key), sighting)
            return False
        if self.failure and self.failure.violation.code != code:
            return False
        self.failure = self._lighter(self.failure, sighting)
        return True

    def _lighter(self, old: Sighting | None, new: Sighting) -> Sighting:
        shrinks = self._check.measure is None
        return new if old is None or (shrinks and new.case.weight() < old.case.weight()) else old

    def _add_evidence(self, evidence: Sequence[Evidence]) -> None:
        for item in evidence:
            curve = next((old for old in self._evidence if isinstance(old, RateCurve)), None)
            if curve and isinstance(item, RateCurve):
                curve.points.extend(item.points)
            else:
                self._evidence.append(item)

    def _status(self, sighting: Sighting) -> Status:
        if isinstance(sighting.violation, HookError):
            return "error"
        return "warn" if self._check.level == "advisory" else "fail"

    def _finding(self, sighting: Sighting, count: int = 1) -> Finding:
        violation, status = sighting.violation, self._status(sighting)
        return Finding(
            status=status,
            code=violation.code,
            message=printable(str(violation)),
            case=sighting.case.as_json(),
            expected=printable(violation.expected),
            observed=printable(violation.observed),
            statistic=violation.statistic,
            known_issue=None if status == "warn" else sighting.match.issue,
            hint=printable(violation.hint),
            count=count,
            output=printable(violation.output),
            evidence=violation.evidence,
        )

    def result(self, replayed: list[dict[str, Any]], seconds: float) -> Result:
        findings = [self._finding(self.failure)] if self.failure else []
        findings += [self._finding(seen, self._counts[key]) for key, seen in self._known.items()]
        notes = [*self._notes, *(self.failure.match.notes if self.failure else ())]
        notes += [f"Left out {count}: {reason}" for reason, count in self._left_out.most_common(5)]
        observation = printable("; ".join(sorted(self._observations)))
        if findings and findings[0].status == "warn":
            observation = findings[0].code.replace("-", " ")
        nothing_ran = next(iter(self._left_out), "The target accepts none of the check's cases.")
        held = observation or f"Held in {plural(self._cases, 'case')}."
        return Result(
            target="",
            check=self._check.id,
            dtype=self._dtype,
            status="pass" if self._cases else "unsupported",
            message=held if self._cases else printable(nothing_ran),
            findings=findings,
            observation=observation,
            power=self._power(),
            statistic=min(self._statistics, key=lambda s: s.p_value, default=None),
            notes=[printable(note) for note in notes],
            cases=self._cases,
            left_out=self._left_out.total(),
            replayed=replayed,
            seconds=round(seconds, 3),
            evidence=self._evidence,
        )

    def _power(self) -> str:
        if not self._powers:
            return ""
        weakest = max(self._powers, key=lambda power: power.effect)
        return f"Catches {weakest.what.format(f'{weakest.effect:.2g}')} 99% of the time."
