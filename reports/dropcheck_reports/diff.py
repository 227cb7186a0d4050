"""The gate: what changed between a baseline and a run, and whether it blocks a merge."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from dropcheck_reports.record import FAILING, PROFILES, Result, Run, Target

Kind = Literal[
    "new failure",
    "still failing",
    "lost coverage",
    "fixed",
    "not seen",
    "new warning",
    "changed",
    "new coverage",
]
_BLOCKING: tuple[Kind, ...] = ("new failure", "still failing", "lost coverage")

# The share of scenarios left out moves a little with the run's seed.
_LEFT_OUT_SLACK = 0.25

Cells = dict[tuple[str, str | None], Result]


@dataclass(frozen=True)
class Change:
    kind: Kind
    message: str
    target: str = ""
    check: str = ""
    """Empty when the change concerns a whole target or run."""
    dtype: str | None = None
    was_known: bool = False
    """A known issue went away, so its entry is out of date."""

    def blocks(self, strict: bool = False) -> bool:
        return self.kind in _BLOCKING or (strict and self.was_known)

    @property
    def place(self) -> str:
        dtype = f"[{self.dtype}]" if self.dtype else ""
        return " ".join(part for part in (self.target, self.check, dtype) if part)


def compare(baseline: Run | Sequence[Run], current: Run | Sequence[Run]) -> list[Change]:
    """List what changed since `baseline`, with what blocks a merge first."""
    runs = [current] if isinstance(current, Run) else current
    before = _columns([baseline] if isinstance(baseline, Run) else baseline)
    after = _columns(runs)
    changes: list[Change] = []
    if not all(run.complete for run in runs):
        changes.append(Change("lost coverage", "the run is incomplete"))
    compared: set[int] = set()
    for target, cells in after:
        peers = [column for column in before if _same_target(column[0], target)]
        twins = [column for column in peers if column[0].version == target.version]
        compared.update(id(column[0]) for column in peers)
        if peers:
            old = (twins or peers)[-1][0]
            # One target's checks may be spread over several files.
            changes += _target_changes(old, _merged(before, old), target, _merged(after, target))
        elif cells:
            changes.append(Change("new coverage", "the target is new", target.name))
            changes += (_at(r, "new failure", r.message) for r in cells.values() if r.unexpected)
    changes += (
        Change("lost coverage", f"the baseline has it on {old.device}; this run does not", old.name)
        for old, cells in before
        if cells and id(old) not in compared
    )
    return sorted(dict.fromkeys(changes), key=lambda change: not change.blocks())


def _columns(runs: Sequence[Run]) -> list[tuple[Target, Cells]]:
    columns = []
    for run in runs:
        cells: dict[str, Cells] = {target.name: {} for target in run.targets}
        for result in run.results:
            cells[result.target][result.check, result.dtype] = result
        columns += [(target, cells[target.name]) for target in run.targets]
    return columns


def _same_target(one: Target, other: Target) -> bool:
    return (one.name, one.device) == (other.name, other.device)


def _merged(columns: list[tuple[Target, Cells]], target: Target) -> Cells:
    merged: Cells = {}
    for other, cells in columns:
        if _same_target(other, target) and other.version == target.version:
            for key, result in cells.items():
                if key not in merged or result.unexpected:
                    merged[key] = result
    return merged


def _target_changes(old: Target, before: Cells, new: Target, after: Cells) -> Iterator[Change]:
    if before and not after:
        yield Change("lost coverage", f"not run: {new.not_run or 'it has no results'}", new.name)
        return
    if before and _strength(new.profile) < _strength(old.profile):
        message = f"the profile fell from {old.profile} to {new.profile}"
        yield Change("lost coverage", message, new.name)
    if before and old.traits.get("scaling") != new.traits.get("scaling"):
        yield Change("lost coverage", "it now declares another scaling mode", new.name)
    for key in {**before, **after}:
        change = compare_cell(before.get(key), after.get(key))
        if change:
            yield change


def _strength(profile: str) -> int:
    return PROFILES.index(profile) if profile in PROFILES else -1


def compare_cell(old: Result | None, new: Result | None) -> Change | None:
    if old is not None and old.status == "unsupported":
        old = None
    if new is None or new.status == "unsupported":
        now = f"unsupported: {new.message}" if new else "missing"
        return _at(old, "lost coverage", f"was {old.verdict}, now {now}") if old else None
    if new.unexpected:
        same = old is not None and old.unexpected and _codes(old)[:1] == _codes(new)[:1]
        return _at(new, "still failing" if same else "new failure", new.message)
    if old is None:
        return _at(new, "new coverage", f"now {new.verdict}")
    return (
        _newly_excused(old, new) or _weakening(old, new) or _recovery(old, new) or _drift(old, new)
    )


def _newly_excused(old: Result, new: Result) -> Change | None:
    """Adding a known issue along with its bug must not get the bug past the gate."""
    # The baseline's search ended at its own failure, so what lay behind that is not new.
    if old.unexpected:
        return None
    before = {finding.known_issue.id for finding in old.findings if finding.known_issue}
    for finding in new.findings:
        if (issue := finding.known_issue) and issue.id not in before:
            excuse = f"Known issue {issue.id} excuses it, but the baseline did not have that here."
            advice = "If that is meant, record the baseline again."
            return _at(new, "new failure", f"{finding.message} {excuse} {advice}")
    return None


def _weakening(old: Result, new: Result) -> Change | None:
    if traits := [trait for trait in new.weakened_by if trait not in old.weakened_by]:
        return _at(new, "lost coverage", f"weakened by the new trait {', '.join(traits)}")
    if _left_out_share(new) > _left_out_share(old) + _LEFT_OUT_SLACK:
        message = f"leaves out {new.left_out} scenarios, up from {old.left_out}"
        return _at(new, "lost coverage", message)
    if new.status == "crash" and old.status != "crash":
        return _at(new, "new failure", f"was {old.status}, now a crash: {new.message}")
    return None


def _recovery(old: Result, new: Result) -> Change | None:
    if old.status not in FAILING:
        return None
    gone = [finding for finding in old.findings if finding.code not in _codes(new)]
    if new.status in FAILING and not gone:
        return None
    issues = dict.fromkeys(f.known_issue.id for f in gone if f.known_issue)
    what = f"known issue {', '.join(issues)}" if issues else "the failure"
    if gone and all(finding.case in new.replayed for finding in gone):
        return _at(new, "fixed", f"{what} is gone, on its recorded case too", bool(issues))
    message = f"{what} did not show; `dropcheck run --baseline` replays its case to confirm a fix"
    return _at(new, "not seen", message, bool(issues))


def _drift(old: Result, new: Result) -> Change | None:
    if new.status == "warn" and old.status == "pass":
        return _at(new, "new warning", new.message)
    if (old.verdict, old.observation) != (new.verdict, new.observation):
        was, now = old.observation or old.verdict, new.observation or new.verdict
        return _at(new, "changed", f"was {was}, now {now}")
    return None


def _codes(result: Result) -> list[str]:
    return [finding.code for finding in result.findings]


def _left_out_share(result: Result) -> float:
    return result.left_out / max(result.left_out + result.cases, 1)


def _at(result: Result, kind: Kind, message: str, was_known: bool = False) -> Change:
    return Change(kind, message, result.target, result.check, result.dtype, was_known)
