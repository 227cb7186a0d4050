"""Which of a run's known issues, and which of their symptoms, had nothing to excuse."""

from msgspec.structs import replace

from dropcheck_reports.record import Excuse, Result, Run, Target


def mark_unseen(run: Run) -> Run:
    """Fill in each target's `unseen_issues`."""
    targets = [replace(t, unseen_issues=_unseen_issues(run, t)) for t in run.targets]
    return replace(run, targets=targets)


def idle_excuses(run: Run, target: Target) -> list[Excuse]:
    """The symptoms that should have matched a failure in this run, and did not."""
    results = run.results_of(target)
    used = [finding.excuse for result in results for finding in result.findings]
    searched = _searched(run, results)
    return [
        excuse
        for excuse in target.excuses or ()
        if excuse.check in searched and not excuse.intermittent and excuse not in used
    ]


def _unseen_issues(run: Run, target: Target) -> list[str]:
    results, excuses = run.results_of(target), target.excuses or ()
    seen = {f.known_issue.id for result in results for f in result.findings if f.known_issue}
    searched = _searched(run, results)
    unsought = {excuse.issue for excuse in excuses if excuse.check not in searched}
    due = [e.issue for e in excuses if e.issue not in unsought and not e.intermittent]
    return [issue for issue in dict.fromkeys([*target.unseen_issues, *due]) if issue not in seen]


def _searched(run: Run, results: list[Result]) -> set[str]:
    """The checks whose every cell ran to its end."""
    if not run.complete:
        return set()
    # A search that ended at a new failure may not have reached the known one.
    stopped = {result.check for result in results if result.unexpected}
    return {result.check for result in results if result.status != "unsupported"} - stopped
