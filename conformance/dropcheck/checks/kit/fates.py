"""For observed checks: what a kernel makes of a value outside the range where all agree."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from dropcheck.checks.kit.definition import Budget, Cases, Judge, check
from dropcheck.checks.kit.needs import REAL_VALUES, Need
from dropcheck.checks.kit.outcomes import HookError
from dropcheck.checks.kit.subject import Subject
from dropcheck.dtypes import Array, Mask, limits
from dropcheck.inputs.cases import Call
from dropcheck.inputs.tensors import lay_out

Fate = Array | str
"""The results for one value, or else what was raised."""


def _one_call(budget: Budget) -> Iterator[Call]:
    yield Call(shape=budget.traits.widen((256,)), p=0.6, seed=1)


def observation(check_id: str, reason: str, *needs: Need) -> Callable[[Judge], Judge]:
    return check(
        check_id,
        reason=reason,
        level="observed",
        cases=Cases(_one_call),
        needs=[REAL_VALUES, *needs],
        after="seed.repeat",
        unusual_input=True,
        cost=0,
    )


def fate_of_input(subject: Subject, case: Call, value: float, kept: bool) -> Fate:
    keep = subject.start(case).keep
    subject.seed(case.seed)
    return _fate(subject, lambda x: subject.forward(x, case.p)[0], value, keep == kept)


def fate_of_gradient(subject: Subject, case: Call, value: float) -> Fate:
    done = subject.start(case)
    return _fate(subject, lambda dy: subject.backward(done.saved, dy), value, done.keep)


def _fate(subject: Subject, hook: Callable[[Array], Array], value: float, where: Mask) -> Fate:
    try:
        result = hook(lay_out(np.full(where.shape, value, subject.dtype)).array)
    except HookError as error:
        return f"raises {error.observed}"
    return np.asarray(result[where], np.float64)


def describe(fate: Fate, **tests: Any) -> str:
    if isinstance(fate, str):
        return fate
    names = [name.replace("_", " ") for name, test in tests.items() if np.any(test(fate))]
    return " or ".join(names) or "nothing to see"


def subnormal(subject: Subject) -> float:
    return float(limits(subject.dtype).tiny) / 8


def survival(fate: Fate) -> str:
    return describe(fate, kept=lambda y: y != 0, flushed_to_zero=lambda y: y == 0)
