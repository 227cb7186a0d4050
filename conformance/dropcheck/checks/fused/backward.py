"""Each backward uses exactly the mask of its own forward."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np
from msgspec.structs import replace

from dropcheck.checks.kit.definition import Budget, Cases, check
from dropcheck.checks.kit.expect import during
from dropcheck.checks.kit.fused.cases import FusedCall, FusedScript
from dropcheck.checks.kit.fused.expect import expect_formula, expect_same_masks, factor
from dropcheck.checks.kit.fused.operands import spread
from dropcheck.checks.kit.fused.plans import FUSED_BACKWARD, calls, drawn_calls
from dropcheck.checks.kit.fused.problems import cost, problems
from dropcheck.checks.kit.fused.rig import Rig
from dropcheck.checks.kit.outcomes import LeftOut, Violation
from dropcheck.checks.kit.subject import Subject
from dropcheck.fused import GradientProbe
from dropcheck.inputs.tensors import private_rng

# Mask elements that one case may compute for each gradient, in the default profile.
_WORK = 1 << 20


def _probed_calls(budget: Budget) -> Iterator[FusedCall]:
    for call in calls(budget, problems(budget), (0.4, 0.1, 0.7)):
        most = max(round(_WORK * budget.profile.effort**2) // call.size, 2)
        yield replace(call, probes=most) if most < max(call.problem.shape) // 2 else call


def _affordable(probes: list[GradientProbe], case: FusedCall) -> Iterator[GradientProbe]:
    """All of them, or each gradient's last and a few others."""
    for _, group in groupby(sorted(probes, key=lambda p: p.operand), key=lambda p: p.operand):
        *others, last = group
        chosen = private_rng(case.seed).permutation(len(others))[: (case.probes or len(probes)) - 1]
        yield from (others[index] for index in sorted(chosen))
        yield last


@check(
    "fused.backward_masks",
    reason="In half precision, one wrong bit in a long row is smaller than the rounding error.",
    cases=Cases(_probed_calls, drawn_calls, share=0.2),
    needs=[FUSED_BACKWARD],
    after="seed.repeat",
    follows=["grad.mask"],
    priority=1,
    smoke=3,
    cost=8,
)
def backward_masks(subject: Subject, case: FusedCall) -> None:
    """The mask that each gradient shows on probe operands is the forward's, bit for bit."""
    rig = Rig(subject)
    probes = subject.guarded("fused_op", lambda: list(rig.op.gradient_probes(case.problem)))
    if not probes:
        raise LeftOut(
            "The op has no `gradient_probes`, so only fused.gradients judges its backward."
        )
    (keep,) = rig.masks(case.seed, [case])
    visible = rig.op.visible(case.problem)
    scale = float(factor(rig, case, np.ones(1, np.bool_), case.p)[0])
    for probe in _affordable(probes, case):
        subject.seed(case.seed)
        done = rig.probe(case, probe.operands)
        dys = [spread(0 if n else probe.dy, y.shape, y.dtype) for n, y in enumerate(done.outputs)]
        gradient = rig.backward(done, dys).gradients[probe.operand]
        if gradient is None or not np.isfinite(gradient.astype(np.float64)).all():
            code = "no-gradient" if gradient is None else "not-finite"
            raise Violation(code, f"{probe.operand} gets no finite gradient on probe operands")
        wide = (array.astype(np.float64) for array in (gradient, done.outputs[0]))
        seen = keep.copy()
        seen[probe.part] = subject.guarded("fused_op", probe.read, *wide, scale) != 0
        name = f"d{probe.operand}"
        try:
            expect_same_masks(
                rig.op,
                (keep, seen if visible is None else seen & visible),
                ("forward", name),
                "wrong-mask",
                f"{name} does not follow the forward's mask",
            )
        except Violation as violation:
            violation.facts["result"] = probe.operand
            raise


def _play(subject: Subject, case: FusedScript) -> None:
    rig = Rig(subject)
    masks = rig.masks(case.seed, case.calls)
    subject.seed(case.seed)
    forwards = [rig.forward(call) for call in case.calls]
    for turn, chosen in enumerate(case.backwards):
        number = chosen % len(forwards)
        if case.between == "reseed":
            subject.seed(subject.traits.fit_seed(case.seed + turn + 1))
        if case.between != "nothing":
            rig.forward(case.calls[0])
        with during(f"Backward {turn + 1}, of call {number}", backward=turn + 1):
            done = forwards[number]
            expect_formula(rig, done, masks[number], rig.backward(done, turn=turn))


def _some_calls(budget: Budget) -> list[FusedCall]:
    posed = problems(budget, 0)
    affordable = [problem for problem in posed if cost(problem) < 1 << 20] or posed[:1]
    return list(calls(budget, affordable[: 16 // min(budget.profile.stride, 4)], (0.4, 0.6)))


def _interleavings(budget: Budget) -> Iterator[FusedScript]:
    some = _some_calls(budget)
    for call, other in zip(some, [*some[1:], some[0]], strict=True):
        twin = replace(call, seed=call.seed + 1)
        yield FusedScript(seed=budget.seed(), calls=(call, twin, other), backwards=(2, 1, 0))
    small = some[0]
    for changed in replace(small, p=0.1), replace(small, p=0.0), replace(small, training=False):
        for backwards in (0, 1, 2), (1, 2, 0):
            mixed = small, changed, small
            yield FusedScript(seed=budget.seed(), calls=mixed, backwards=backwards)
    # A deep network holds many masks at once, and a pool of buffers runs out.
    yield FusedScript(seed=budget.seed(), calls=(small,) * 70, backwards=(69, 64, 33, 3, 0))


@check(
    "fused.interleaved",
    reason="A network runs all its forwards first; state kept on the op belongs to the last one.",
    cases=Cases(_interleavings),
    needs=[FUSED_BACKWARD],
    weakened_by=["has_eval_mode"],
    after="seed.repeat",
    follows=["fused.gradients", "grad.interleaved"],
    cost=2,
)
def interleaved(subject: Subject, case: FusedScript) -> None:
    """Each backward uses its own forward's mask, p and mode, whatever ran in between."""
    _play(subject, case)


@check(
    "fused.twice",
    reason="Retained graphs and Jacobians run one backward many times.",
    cases=Cases(
        lambda budget: (
            FusedScript(seed=call.seed, calls=(call,), backwards=(0, 0, 0), between=between)
            for call in _some_calls(budget)[:6]
            for between in ("nothing", "forward")
        )
    ),
    needs=[FUSED_BACKWARD],
    after="seed.repeat",
    follows=["fused.gradients", "fused.interleaved", "grad.twice"],
)
def twice(subject: Subject, case: FusedScript) -> None:
    """A backward can be run again, also after another forward, and is still right."""
    _play(subject, case)


@check(
    "fused.recompute",
    reason="A mask that is regenerated, not stored, must come from the state that made it.",
    cases=Cases(
        lambda budget: (
            FusedScript(seed=call.seed, calls=(call, call), backwards=(1,), between="reseed")
            for call in _some_calls(budget)
        )
    ),
    needs=[FUSED_BACKWARD],
    after="seed.repeat",
    follows=["fused.gradients", "fused.interleaved", "grad.recompute"],
)
def recompute(subject: Subject, case: FusedScript) -> None:
    """The gradients are right even if the generator was reseeded and used since the forward."""
    _play(subject, case)
