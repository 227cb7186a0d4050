"""Tries all of a cell's cases, and describes those that fail as symptoms."""

from collections import defaultdict

from dropcheck.inputs.cases import Case
from dropcheck.known_issues.matching import Symptom
from dropcheck.known_issues.narrowing import Facts, conditions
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
