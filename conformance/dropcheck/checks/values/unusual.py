"""Inputs outside the range in which all correct kernels agree."""

from collections.abc import Callable, Iterator
from typing import Any, Literal

import numpy as np

from dropcheck import reference
from dropcheck.adapter.description import Description
from dropcheck.checks.kit.definition import Budget, Cases, Judge, check
from dropcheck.checks.kit.expect import rounding
from dropcheck.checks.kit.needs import REAL_VALUES, Need, Obstacle
from dropcheck.checks.kit.outcomes import HookError, Violation
from dropcheck.checks.kit.routines import small_call
from dropcheck.checks.kit.subject import Subject
from dropcheck.dtypes import Array, limits
from dropcheck.inputs.cases import Call, Case
from dropcheck.inputs.tensors import lay_out


class InvalidP(Case, frozen=True, kw_only=True):
    """JSON has no NaN, so the values are text."""

    ps: tuple[Literal["-0.1", "1.5", "nan"], ...]


@check(
    "values.invalid_p",
    level="advisory",
    reason="A typo in a configuration should stop the run, not train something else.",
    cases=Cases(lambda budget: [InvalidP(ps=("-0.1", "1.5", "nan"))]),
    unusual_input=True,
    per_dtype=False,
)
def invalid_p(subject: Subject, case: InvalidP) -> str:
    """A p below 0, above 1 or NaN is refused with an exception."""
    # A hook that always raises must not pass for one that validates.
    shape = subject.start(small_call(subject)).y.shape
    accepted = []
    for p in case.ps:
        try:
            subject.forward(np.ones(shape, subject.dtype), float(p))
        except HookError:
            continue
        except Violation:
            pass
        accepted.append(p)
    if accepted:
        code = "accepts-nan" if accepted == ["nan"] else "accepts-invalid-p"
        observed = f"a result for p = {', '.join(accepted)}"
        raise Violation(
            code, "An invalid p is accepted", expected="an exception", observed=observed
        )
    return "refused"


def _has_float64(target: Description) -> Obstacle | None:
    return None if "float64" in target.dtypes else Obstacle("The target does not take float64.")


@check(
    "values.float64_scale",
    level="advisory",
    reason="A scale held in float32 limits float64 gradient checks to seven digits.",
    cases=Cases(lambda budget: (Call(shape=(16, 16), p=p, seed=budget.seed()) for p in (0.1, 0.7))),
    needs=[REAL_VALUES, _has_float64],
    follows=["values.scaled"],
    per_dtype=False,
)
def float64_scale(subject: Subject, case: Call) -> str:
    """float64 is scaled at full precision."""
    subject = subject.in_dtype("float64")
    if (scaling := subject.traits.scaling) != "downscale":
        done = subject.start(case)
        wanted = reference.apply_mask(done.x.values, done.keep, case.p, scaling=scaling)
    else:
        done = subject.start(Call(shape=case.shape, p=case.p, seed=case.seed, training=False))
        wanted = reference.infer(done.x.values, case.p, scaling="downscale")
    error = float(np.max(np.abs(done.y - wanted) / np.abs(done.x.values))) * (1 - case.p)
    if error > (allowed := (32 if scaling == "alpha" else 8) * rounding(subject.dtype)):
        raise Violation(
            "reduced-precision",
            "The scale has less than float64 precision",
            expected=f"a relative error below {allowed:.1g}",
            observed=f"{error:.1g}",
        )
    return "full precision"


def _one_call(budget: Budget) -> Iterator[Call]:
    yield Call(shape=budget.traits.widen((256,)), p=0.6, seed=1)


def _fate(subject: Subject, case: Call, value: float, kept: bool) -> Array | str:
    """The outputs for kept or dropped inputs of `value`, or else what was raised."""
    keep = subject.start(case).keep
    subject.seed(case.seed)
    x = lay_out(np.full(case.shape, value, subject.dtype))
    try:
        y = subject.forward(x.array, case.p)[0]
    except HookError as error:
        return f"raises {error.observed}"
    return np.asarray(y[keep == kept], np.float64)


def _describe(fate: Array | str, **tests: Any) -> str:
    if isinstance(fate, str):
        return fate
    names = [name.replace("_", " ") for name, test in tests.items() if np.any(test(fate))]
    return " or ".join(names) or "nothing to see"


def _unshifted(target: Description) -> Obstacle | None:
    shifts = target.traits.scaling == "alpha"
    return Obstacle("Alpha dropout adds a constant to every element.") if shifts else None


def _observation(check_id: str, reason: str, *needs: Need) -> Callable[[Judge], Judge]:
    return check(
        check_id,
        reason=reason,
        level="observed",
        cases=Cases(_one_call),
        needs=[REAL_VALUES, *needs],
        after="seed.repeat",
        unusual_input=True,
    )


@_observation(
    "values.nonfinite",
    "Multiplying by the mask spreads a NaN; selecting hides it.",
)
def nonfinite(subject: Subject, case: Call) -> str:
    """What a dropped NaN or Inf becomes."""
    finite = {"0": lambda y: y == 0, "a constant": lambda y: np.isfinite(y) & (y != 0)}
    kinds = {**finite, "NaN": np.isnan, "Inf": np.isinf}
    nan, inf = (_describe(_fate(subject, case, v, False), **kinds) for v in (np.nan, np.inf))
    return f"both give {nan}" if nan == inf else f"NaN gives {nan}, Inf gives {inf}"


@_observation(
    "values.zero_sign",
    "The sign shows in bitwise comparisons, and in a later division.",
    _unshifted,
)
def zero_sign(subject: Subject, case: Call) -> str:
    """Which zero a dropped negative input becomes."""
    signs = {"+0": lambda y: ~np.signbit(y), "-0": np.signbit}
    return _describe(_fate(subject, case, -1.0, False), **signs)


@_observation(
    "values.subnormals",
    "Some hardware and fast-math modes flush them to zero.",
    _unshifted,
)
def subnormals(subject: Subject, case: Call) -> str:
    """Whether a kept subnormal input survives."""
    fate = _fate(subject, case, float(limits(subject.dtype).tiny) / 8, True)
    return _describe(fate, kept=lambda y: y != 0, flushed_to_zero=lambda y: y == 0)


@_observation(
    "values.overflow",
    "Scaling the largest float16 values overflows in mixed-precision training.",
)
def overflow(subject: Subject, case: Call) -> str:
    """What the largest finite input becomes when it is kept."""
    fate = _fate(subject, case, float(limits(subject.dtype).max), True)
    return _describe(fate, Inf=np.isinf, NaN=np.isnan, stays_finite=np.isfinite)
