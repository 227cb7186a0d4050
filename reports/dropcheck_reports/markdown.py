"""A Markdown summary, for a pull request or a CI job's page."""

import re
from collections.abc import Iterator

from dropcheck_reports.terminal import details
from dropcheck_reports.text import one_line, tally
from dropcheck_reports.verdict import Verdict, describe_places, fold_dtypes

# GitHub cuts a job summary off at 1 MiB and a comment at 64 KiB.
_MOST_ITEMS = 30


def render(verdict: Verdict) -> str:
    sections = {
        "Failures": list(_failures(verdict)),
        "Changes": [
            f"- {'**Blocks**, ' * change.blocks(verdict.strict)}{change.kind}: "
            f"{_code(change.place) if change.place else ''} {_code(change.message)}"
            for change in sorted(verdict.changes, key=lambda c: not c.blocks(verdict.strict))
        ],
        "Known issues": [
            f"- {_code(issue.id)} in {_code(describe_places(cells))}: {_code(issue.reason)}"
            for issue, cells in verdict.known_issues()
        ],
        "Warnings": [
            f"- {_code(f'{result.target} {label}')}: {_code(result.message)}"
            for result, label in fold_dtypes([r for r in verdict.results if r.status == "warn"])
        ],
    }
    parts = [f"## dropcheck: {verdict.headline}", "\n".join(_table(verdict))]
    for title, items in sections.items():
        if items:
            more = [f"- And {len(items) - _MOST_ITEMS} more."] * (len(items) > _MOST_ITEMS)
            parts += [f"### {title}", "\n".join(items[:_MOST_ITEMS] + more)]
    return "\n\n".join(parts) + "\n"


def _table(verdict: Verdict) -> Iterator[str]:
    yield "| Target | Version | Device | Profile | Seed | Results |"
    yield "|---|---|---|---|---|---|"
    for run in verdict.runs:
        for target in run.targets:
            counts = tally(result for result in run.results if result.target == target.name)
            texts = (target.name, target.version, target.device, target.profile)
            cells = [*map(_code, texts), str(run.environment.seed)]
            cells.append(counts or f"not run {_code(target.not_run)}")
            yield "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _failures(verdict: Verdict) -> Iterator[str]:
    for result, label in fold_dtypes(verdict.failures):
        lines = details(result)
        fence = _fence("".join(lines), 3)
        block = "".join(f"\n  {line}" for line in (f"{fence}text", *lines, fence))
        yield f"- **{result.status}** {_code(f'{result.target} {label}')}{block}"


def _code(text: str) -> str:
    """A code span is the one place where no markup, link or mention is live."""
    fence = _fence(text, 1)
    return f"{fence} {one_line(text)} {fence}" if text.strip() else ""


def _fence(text: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])
