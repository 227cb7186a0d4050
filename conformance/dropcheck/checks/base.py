"""What a check is, and how it names its cases and its needs."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import msgspec
import numpy as np
from hypothesis.stateful import RuleBasedStateMachine
from hypothesis.strategies import SearchStrategy

from dropcheck.cases import Case
from dropcheck.contract import Description
from dropcheck.errors import SetupError
from dropcheck.outcomes import Outcome
from dropcheck.profiles import Profile
from dropcheck.subject import Subject
from dropcheck.traits import Traits
from dropcheck_reports import record

T = TypeVar("T")
Judge = Callable[[Subject, Any], Outcome | str | None]
"""Raises a Violation, or returns nothing, an observation or an Outcome."""
Need = Callable[[Description], str | None]
"""Says why a target cannot take a check, or None if it can."""

REGISTRY: dict[str, "Check"] = {}


@dataclass(frozen=True)
class Budget:
    """What a check's cases may depend on."""

    profile: Profile
    traits: Traits
    rng: np.random.Generator

    def seed(self) -> int:
        return int(self.rng.integers(1 << 32))

    def some(self, items: Iterable[T]) -> list[T]:
        """All of `items`, or a random share of them in a lighter profile, in order."""
        pool = list(items)
        share = -(-len(pool) // self.profile.stride)
        return [pool[i] for i in sorted(self.rng.permutation(len(pool))[:share])]


@dataclass(frozen=True)
class Cases:
    explicit: Callable[[Budget], Iterable[Case]]
    """Run first, in order: put small cases early, since a crash never shrinks."""
    drawn: Callable[[Budget], SearchStrategy[Any]] | None = None
    machine: Callable[[Callable[[Case], None]], RuleBasedStateMachine] | None = None
    """A state machine that hands each finished case to its argument."""
    share: float = 1.0
    """Scales the profile's number of examples, for cases that cost more."""


@dataclass(frozen=True, kw_only=True)
class Check:
    id: str
    rule: str
    reason: str
    judge: Judge
    case_type: type[Case]
    cases: Cases
    level: record.Level = "required"
    needs: Sequence[Need] = ()
    after: str | None = None
    """A check that must hold for this one to mean anything."""
    per_dtype: bool = True
    opt_in: bool = False
    unusual_input: bool = False
    """It feeds what a correct kernel need not take, so even a crash is only a warning."""
    showcases: int = 1
    """How many of the first cases supply the stated power and the pictures of a pass."""
    measure: Callable[[Subject, Any], Any] | None = field(default=None, repr=False)
    """The statistic behind a statistical check. Such cases are capped and never shrink."""

    def summary(self) -> record.Check:
        return record.Check(id=self.id, level=self.level, rule=self.rule, reason=self.reason)

    def parse(self, recorded: object) -> Case:
        try:
            return msgspec.convert(recorded, self.case_type)
        except msgspec.ValidationError as error:
            raise SetupError(
                f"That is not a case of {self.id}: {error}.",
                "Copy the replay command whole from the report.",
            ) from None

    def obstacle(self, description: Description) -> str | None:
        return next(filter(None, (need(description) for need in self.needs)), None)


def register(check_id: str, function: Callable[..., Any], **options: Any) -> None:
    """The function's docstring is the rule, and its second parameter gives the case type."""
    parameters = list(inspect.signature(function).parameters.values())
    if not check_id.startswith("graph."):
        options["needs"] = (hooks("forward"), *options.get("needs", ()))
    REGISTRY[check_id] = Check(
        id=check_id,
        rule=" ".join((function.__doc__ or "").split()),
        case_type=parameters[1].annotation,
        **{"judge": function, **options},
    )


def check(check_id: str, **options: Any) -> Callable[[Judge], Judge]:
    """Register a function as a check. `options` are the fields of Check."""

    def decorate(function: Judge) -> Judge:
        register(check_id, function, **options)
        return function

    return decorate


def hooks(*names: str) -> Need:
    def need(description: Description) -> str | None:
        missing = [name for name in names if name not in description.hooks]
        return f"The adapter has no `{missing[0]}` hook." if missing else None

    return need


def trait(name: str, wanted: bool, reason: str) -> Need:
    return lambda target: None if bool(getattr(target.traits, name)) == wanted else reason


BACKWARD = hooks("backward")
REAL_VALUES = trait(
    "probe_only", False, "The target is a mask probe: it does not compute on the input."
)
