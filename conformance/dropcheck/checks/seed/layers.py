"""The life of stateful layers, and what they may do to the framework's generator."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule
from msgspec import Struct
from msgspec.structs import replace

from dropcheck.adapter.traits import Traits
from dropcheck.checks.kit import strategies
from dropcheck.checks.kit.definition import Budget, Cases, check
from dropcheck.checks.kit.expect import during, expect_gradient, expect_same_mask
from dropcheck.checks.kit.needs import hooks
from dropcheck.checks.kit.outcomes import Violation
from dropcheck.checks.kit.routines import expect_plausible
from dropcheck.checks.kit.statistical import refute_if_gross
from dropcheck.checks.kit.subject import Pass, Subject
from dropcheck.dtypes import Mask
from dropcheck.inputs.cases import Call, Case, Count, Probability
from dropcheck.stats.readings import Table

_ROWS, _FIRST_COLUMNS, _MAX_COLUMNS = 8, 128, 1 << 14
_layer_ps = st.sampled_from((0.3, 0.7, 0.1, 0.9, 0.5))


class Step(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    do: Literal["create", "call", "set_p", "switch_mode", "reseed", "grow", "backward"]
    on: Count = 0
    """Which layer, or which earlier call's backward; it wraps round."""
    p: Probability = 0.3
    seed: Count = 0


class Life(Case, frozen=True, kw_only=True):
    """Seed, create one layer with this p, then take the steps."""

    seed: Count
    p: Probability
    steps: tuple[Step, ...]

    def fitted(self, traits: Traits) -> Self | None:
        steps = tuple(
            replace(step, p=traits.fit_p(step.p), seed=traits.fit_seed(step.seed))
            for step in self.steps
            if traits.has_eval_mode or step.do != "switch_mode"
        )
        return replace(self, seed=traits.fit_seed(self.seed), p=traits.fit_p(self.p), steps=steps)

    def simpler(self) -> list[Self]:
        steps = self.steps
        return [replace(self, steps=steps[:i] + steps[i + 1 :]) for i in range(len(steps))]


class LayerLives(RuleBasedStateMachine):
    """Writes a Life step by step. It is run whole at the end, so it replays without Hypothesis."""

    def __init__(self, attempt: Callable[[Case], None]) -> None:
        super().__init__()
        self._attempt = attempt
        self._life: Life | None = None
        self._steps: list[Step] = []

    def _count(self, kind: str) -> int:
        return sum(step.do == kind for step in self._steps)

    def _layer(self, data: st.DataObject) -> int:
        return data.draw(st.integers(0, self._count("create")))

    @initialize(seed=strategies.seeds, p=_layer_ps)
    def begin(self, seed: int, p: float) -> None:
        self._life = Life(seed=seed, p=p, steps=())

    @rule(p=_layer_ps)
    def create(self, p: float) -> None:
        self._steps.append(Step("create", p=p))

    @rule(data=st.data())
    def call(self, data: st.DataObject) -> None:
        self._steps.append(Step("call", self._layer(data)))

    @rule(data=st.data(), p=_layer_ps)
    def change_p(self, data: st.DataObject, p: float) -> None:
        self._steps.append(Step("set_p", self._layer(data), p))

    @rule(data=st.data())
    def switch_mode(self, data: st.DataObject) -> None:
        self._steps.append(Step("switch_mode", self._layer(data)))

    @rule(data=st.data(), seed=strategies.seeds)
    def reseed(self, data: st.DataObject, seed: int) -> None:
        self._steps.append(Step("reseed", self._layer(data), seed=seed))

    @rule()
    def grow(self) -> None:
        self._steps.append(Step("grow"))

    @precondition(lambda self: self._count("call") > 0)
    @rule(data=st.data())
    def backward(self, data: st.DataObject) -> None:
        self._steps.append(Step("backward", data.draw(st.integers(0, self._count("call") - 1))))

    def teardown(self) -> None:
        if self._life is not None:
            # A last call on every layer shows what the steps did to it.
            calls = [Step("call", layer) for layer in range(self._count("create") + 1)]
            self._attempt(replace(self._life, steps=(*self._steps, *calls)))


@dataclass
class _Layer:
    handle: Any
    p: float
    training: bool = True


class _World:
    """Takes a Life's steps on the target, and holds each call to what came before."""

    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self._layers: list[_Layer] = []
        self._passes: list[tuple[Call, Pass]] = []
        self._since_seeding: list[Mask] = []
        self._columns = _FIRST_COLUMNS

    def take(self, step: Step) -> None:
        subject = self._subject
        if step.do == "create":
            self._layers.append(_Layer(subject.hook("create_layer", step.p), step.p))
            return
        layer = self._layers[step.on % len(self._layers)]
        if step.do == "call":
            self.call(layer)
        elif step.do == "set_p":
            subject.guarded("set_p", lambda: layer.handle.set_p(step.p))
            layer.p = step.p
        elif step.do == "switch_mode":
            layer.training = not layer.training
        elif step.do == "grow":
            self._columns = min(self._columns * 3 + 1, _MAX_COLUMNS)
        elif step.do == "reseed":
            first, second = self._reseed(layer, step.seed), self._reseed(layer, step.seed)
            expect_same_mask(first, second, "not-repeated", "A live layer ignores the seed")
        elif self._passes and subject.has("backward") and not subject.traits.mask_only:
            call, done = self._passes.pop(step.on % len(self._passes))
            expect_gradient(subject, done, subject.gradient(call))

    def call(self, layer: _Layer) -> Mask:
        subject = self._subject
        shape = subject.traits.widen((_ROWS, self._columns))
        call = Call(shape=shape, p=layer.p, seed=0, training=layer.training)
        done = subject.run(call, through=lambda x, p, training: layer.handle.forward(x, training))
        expect_plausible(subject, done)
        self._passes.append((call, done))
        if layer.training:
            start = subject.traits.narrow(done.keep).ravel()[: _ROWS * _FIRST_COLUMNS]
            for earlier in self._since_seeding:
                what = "This mask and an earlier one"
                table = Table.of(earlier[: start.size], start[: earlier.size])
                refute_if_gross(table.dependence("rewound", 1, what))
            self._since_seeding.append(start)
        return done.keep

    def _reseed(self, layer: _Layer, seed: int) -> Mask:
        self._subject.seed(seed)
        self._since_seeding.clear()
        return self.call(layer)


def _lives(budget: Budget) -> Iterator[Life]:
    call, other = Step("call"), Step("call", 1)
    for steps in (
        (call, Step("create"), call, other),
        (Step("create"), call, other, call, other),
        (call, Step("set_p", p=0.8), call),
        (call, Step("switch_mode"), call, Step("switch_mode"), call),
        (call, Step("reseed", seed=3), call),
        (call, Step("grow"), call, Step("grow"), call, Step("backward", 2), Step("backward")),
        (call, Step("create", p=0.7), other, call, Step("set_p", p=0.1), *[Step("backward")] * 3),
    ):
        yield Life(seed=budget.seed(), p=0.3, steps=steps)


@check(
    "seed.layers",
    reason="Layers that share a descriptor, a state buffer or a mask buffer disturb each other.",
    cases=Cases(_lives, machine=LayerLives, share=0.4),
    needs=[hooks("create_layer")],
    after="seed.repeat",
    per_dtype=False,
    weakened_by=["has_eval_mode"],
    follows=["values.scaled", "identity.eval", "grad.mask", "grad.interleaved", "mask.calls"],
)
def layers(subject: Subject, case: Life) -> None:
    """Layers follow their own p, mode and size, obey the seed, and never rewind each other."""
    subject.seed(case.seed)
    world = _World(subject)
    world.take(Step("create", p=case.p))
    for number, step in enumerate(case.steps):
        with during(f"Step {number} ({step.do})", do=step.do):
            world.take(step)


def _global_draws(subject: Subject, case: Call, seed: int) -> dict[str, bytes]:
    """Draws from the framework's generator, keyed by what dropout did just before."""

    def draw() -> bytes:
        return b"".join(np.asarray(subject.hook("draw_global")).tobytes() for _ in range(4))

    subject.seed(seed)
    draws = {"seeding": draw()}
    subject.run(case)
    draws["a forward"] = draw()
    subject.run(case)
    draws["a second forward"] = draw()
    if subject.has("create_layer"):
        layer = subject.hook("create_layer", case.p)
        draws["creating a layer"] = draw()
        subject.run(case, through=lambda x, p, training: layer.forward(x, training))
        draws["calling a layer"] = draw()
    return draws


@check(
    "seed.global_rng",
    reason="Reseeding the shared generator silently changes data shuffling and initialisation.",
    cases=Cases(lambda budget: (Call(shape=(n,), p=0.3, seed=budget.seed()) for n in (64, 70_001))),
    needs=[hooks("draw_global")],
    after="seed.repeat",
    per_dtype=False,
)
def global_rng(subject: Subject, case: Call) -> None:
    """Using dropout or creating a layer never reseeds or rewinds the framework's generator."""
    first, again = (_global_draws(subject, case, case.seed) for _ in range(2))
    other = _global_draws(subject, case, case.seed ^ 1)
    for index, (event, drawn) in enumerate(first.items()):
        if drawn != again[event]:
            problem = "no longer follows the seed"
        elif drawn == other[event]:
            problem = "gives the same numbers under any seed"
        elif drawn in list(first.values())[:index]:
            problem = "repeats earlier numbers"
        else:
            continue
        raise Violation("reseeded", f"After {event}, the framework's generator {problem}")
