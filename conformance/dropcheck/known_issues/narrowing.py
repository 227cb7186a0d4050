"""Learns which cases a failure is tied to, so that a known issue excuses no more than that."""

from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import Struct

from dropcheck_reports.conditions import Condition, Range, holds

Facts = Mapping[str, Any]
_CHOICES = ("p", "training", "layout", "dy_layout", "values", "rank", "reseed", "seed", "size")
# A condition is kept only if failures spread evenly would all meet it less often than this.
_BY_CHANCE = 1e-4
# Past this vector width nearly every size has a tail, so having one narrows nothing.
_WIDEST_TAIL = 16


class Trial(Struct, frozen=True):
    """One case that was tried."""

    facts: dict[str, Any]
    failures: list[tuple[str, dict[str, Any]]] = []
    """The code and the facts of each failure that is not known."""


def conditions(failing: list[Facts], everything: list[Facts]) -> dict[str, Condition]:
    """Pick, most telling first, the conditions that all failures meet and chance cannot explain."""
    chosen: dict[str, Condition] = {}
    while True:
        options = [
            ([facts for facts in everything if holds(rule, facts.get(name))], name, rule)
            for name, rule in _candidates(failing)
            if name not in chosen
        ]
        if not options:
            return chosen
        meeting, name, rule = min(options, key=lambda option: len(option[0]))
        if (len(meeting) / len(everything)) ** len(failing) > _BY_CHANCE:
            return chosen
        chosen[name], everything = rule, meeting


def _candidates(failing: list[Facts]) -> Iterator[tuple[str, Condition]]:
    for name in _CHOICES:
        if name not in failing[0]:
            continue
        values = sorted({facts[name] for facts in failing})
        if len(values) == 1:
            yield name, values[0]
        elif name in ("layout", "dy_layout"):
            yield name, values
    if "size" in failing[0]:
        sizes = [facts["size"] for facts in failing]
        for step in (2, 4, 8, 16, 32, 64):
            remainders = {size % step for size in sizes}
            if len(remainders) == 1:
                yield "size", Range(multiple_of=step, plus=list(remainders - {0}))
            elif 0 not in remainders and step <= _WIDEST_TAIL:
                yield "size", Range(multiple_of=step, plus=list(range(1, step)))
        # Tiny cases often pass by luck, and the true bound may lie below the lightest failure.
        if min(sizes) >= 32:
            yield "size", Range(min=min(sizes) // (2 if min(sizes) < 256 else 4))
