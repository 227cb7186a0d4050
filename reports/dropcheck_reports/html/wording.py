"""The page's vocabulary: marks for states, and numbers and text made fit to read."""

import json
import re
from dataclasses import dataclass
from typing import Any, Literal

from markupsafe import Markup, escape

from dropcheck_reports.record import ShownStatus
from dropcheck_reports.text import VERDICT_NAMES

State = ShownStatus | Literal["absent"]


@dataclass(frozen=True)
class Mark:
    glyph: str
    name: str
    meaning: str


MARKS: dict[State, Mark] = {
    "crash": Mark("↯", VERDICT_NAMES["crash"], "The target died or hung."),
    "error": Mark("E", VERDICT_NAMES["error"], "A hook raised on valid input."),
    "fail": Mark("✕", VERDICT_NAMES["fail"], "A required rule was broken."),
    "known": Mark("K", VERDICT_NAMES["known"], "It failed in a way that is already on record."),
    "warn": Mark("!", VERDICT_NAMES["warn"], "An advisory rule was broken."),
    "pass": Mark("✓", VERDICT_NAMES["pass"], "The rule held in every case tried."),
    "unsupported": Mark("–", VERDICT_NAMES["unsupported"], "The check does not apply."),
    "absent": Mark("?", "not run", "There is no result."),
}
"""From the worst to the mildest."""


def severity(state: State) -> int:
    """Sorts the worst first."""
    return list(MARKS).index(state)


def prose(text: str) -> Markup:
    """Escape `text`, and set what it has in backticks as code."""
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(escape(text))))


def is_web_link(link: str) -> bool:
    return re.fullmatch(r"https?://[!-~]+", link, re.IGNORECASE | re.ASCII) is not None


def number(value: float, digits: int = 3) -> str:
    """Such as `0.25`, `−0.004` or `1e−9`."""
    return re.sub(r"e\+?(-?)0*", r"e\1", f"{value:.{digits}g}").replace("-", "−")


def p_value(value: float) -> str:
    return number(value, 2) if value else "below 1e−300"


def si(value: float) -> str:
    for unit, prefix in (1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k"):
        # What would round to 1000 takes the next prefix.
        if value >= 0.9995 * unit:
            return f"{value / unit:.3g}\N{NARROW NO-BREAK SPACE}{prefix}"
    return number(value)


def literal(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def case_fields(case: dict[str, Any]) -> list[tuple[str, str]]:
    return [(name, literal(value)) for name, value in case.items()]
