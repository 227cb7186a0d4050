"""Tries all of a cell's cases, and describes those that fail as symptoms."""

from collections import defaultdict
from typing import Any

from dropcheck.inputs.cases import Case
from dropcheck.known_issues.matching import Symptom
from dropcheck.known_issues.narrowing import Facts, Trial, conditions
from dropcheck.worker.search import Search


def survey(search: Search) -> list[Symptom]:
    everything: list[Facts] = []
    failing: dict[str, list[Facts]] = defaultdict(list)
    seen: set[Case] = set()

    def note(offered: Case) -> bool:
        case = search.admit(offered)
        if case is not None and case not in seen and (outcome := search.judge(case)):
            seen.add(case)
            everything.append(search.facts(case))
            for violation in outcome.violations:
                if search.excuse(case, violation).issue is None:
                    failing[violation.code].append(search.facts(case, violation))
        return False

    for recorded in search.cell.recorded:
        note(search.check.parse(recorded))
    search.try_all(note)
    return [
        Symptom(check=search.check.id, code=code, when=conditions(cases, everything))
        for code, cases in failing.items()
    ]


def list_cases(search: Search) -> list[dict[str, Any]]:
    """Every case that the search would try on a target that never failed. None is run."""
    cases: dict[Case | None, None] = {}

    def note(offered: Case) -> bool:
        cases[search.admit(offered)] = None
        return False

    for recorded in search.cell.recorded:
        note(search.check.parse(recorded))
    search.try_all(note)
    return [case.as_json() for case in cases if case is not None]


def try_case(search: Search, recorded: dict[str, Any]) -> Trial | None:
    """None means that the target cannot express the case."""
    case = search.check.parse(recorded)
    if (outcome := search.judge(case)) is None:
        return None
    unknown = [v for v in outcome.violations if search.excuse(case, v).issue is None]
    return Trial(search.facts(case), [(v.code, search.facts(case, v)) for v in unknown])
