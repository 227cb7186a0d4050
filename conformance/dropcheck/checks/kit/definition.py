"""What a check is, and how it names its cases."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Required, TypedDict, TypeVar, Unpack

import msgspec
import numpy as np
from hypothesis.stateful import RuleBasedStateMachine
from hypothesis.strategies import SearchStrategy

from dropcheck.adapter.description import Description
from dropcheck.adapter.traits import Traits
from dropcheck.checks.kit.needs import Need, Obstacle
from dropcheck.checks.kit.outcomes import Outcome
from dropcheck.checks.kit.subject import Subject
from dropcheck.errors import SetupError
from dropcheck.inputs.cases import Case
from dropcheck.inputs.profiles import Profile
from dropcheck_reports import record

T = TypeVar("T")
Judge = Callable[[Subject, Any], Outcome | str | None]
"""Raises a Violation, or returns nothing, an observation or an Outcome."""

REGISTRY: dict[str, "Check"] = {}


@dataclass(frozen=True)
class Budget:
    """What a check's cases may depend on."""

    profile: Profile
    traits: Traits
    rng: np.random.Generator
    adapter: Any = None
    """Only to read what it declares, such as its fused op: making cases calls no hook."""
    run_seed: int = 0
    """For the few samples that several checks share. Everything else comes from `rng`."""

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
    weakened_by: Sequence[str] = ()
    """The traits under which it examines less, beside those that its family names."""
    after: str | None = None
    """A check that must hold for this one to mean anything."""
    follows: Sequence[str] = ()
    """More basic checks whose failure would explain a failure of this one."""
    priority: int = 0
    """Within its family and level, a check of higher priority is listed first."""
    smoke: int = 0
    """How many of its first cases are cheap and telling enough to try before anything else."""
    cost: float = 1.0
    """Roughly its seconds on a NumPy kernel in the default profile. Cheap checks run first."""
    per_dtype: bool = True
    opt_in: bool = False
    unusual_input: bool = False
    """It feeds what a correct kernel need not take, so even a crash is only a warning."""
    showcases: int = 1
    """How many of the first cases supply the stated power and the pictures of a pass."""
    measure: Callable[[Subject, Any], Any] | None = field(default=None, repr=False)
    """The statistic behind a statistical check. Such cases are capped and never shrink."""

    def summary(self) -> record.Check:
        return record.Check(
            id=self.id,
            level=self.level,
            rule=self.rule,
            reason=self.reason,
            follows=list(self.follows),
        )

    def parse(self, recorded: object) -> Case:
        try:
            return msgspec.convert(recorded, self.case_type)
        except msgspec.ValidationError as error:
            raise SetupError(
                f"That is not a case of {self.id}: {error}.",
                "Copy the replay command whole from the report.",
            ) from None

    def obstacle(self, description: Description) -> Obstacle | None:
        return next(filter(None, (need(description) for need in self.needs)), None)

    def premise(self, description: Description) -> str | None:
        return self.after or (description.premise if description.premise != self.id else None)

    def weakening(self, traits: Traits) -> list[str]:
        declared = traits.declared().items()
        return [f"{name}={value}" for name, value in declared if name in self.weakened_by]


class Options(TypedDict, total=False):
    """What `@check` takes: the fields of Check that its function does not supply."""

    reason: Required[str]
    cases: Required[Cases]
    level: record.Level
    needs: Sequence[Need]
    weakened_by: Sequence[str]
    after: str
    follows: Sequence[str]
    priority: int
    smoke: int
    cost: float
    per_dtype: bool
    opt_in: bool
    unusual_input: bool
    showcases: int


def register(
    check_id: str,
    function: Callable[..., Any],
    options: Options,
    statistical_judge: Judge | None = None,
) -> None:
    """The function's docstring is the rule, and its second parameter gives the case type."""
    parameters = list(inspect.signature(function).parameters.values())
    REGISTRY[check_id] = Check(
        id=check_id,
        rule=" ".join((function.__doc__ or "").split()),
        case_type=parameters[1].annotation,
        judge=statistical_judge or function,
        measure=function if statistical_judge else None,
        **options,
    )


def check(check_id: str, **options: Unpack[Options]) -> Callable[[Judge], Judge]:
    """Register a function as a check."""

    def decorate(function: Judge) -> Judge:
        register(check_id, function, options)
        return function

    return decorate
