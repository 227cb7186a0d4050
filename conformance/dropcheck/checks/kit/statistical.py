"""Turns a statistic into a check: screen, confirm, and size the cases to the profile."""

from collections.abc import Callable, Iterable
from functools import partial
from math import exp, log, prod
from typing import Any, Unpack

from hypothesis import strategies as st
from msgspec.structs import replace

from dropcheck.adapter.traits import LAYOUTS, Shape
from dropcheck.checks.kit import strategies
from dropcheck.checks.kit.definition import Budget, Options, register
from dropcheck.checks.kit.outcomes import Outcome, Violation
from dropcheck.checks.kit.subject import Subject
from dropcheck.inputs.cases import Stream
from dropcheck.inputs.tensors import private_rng
from dropcheck.stats import thresholds
from dropcheck.stats.readings import Measurement, Reading
from dropcheck_reports.record import Statistic

Measure = Callable[[Subject, Any], Measurement]

MEDIUM = (1 << 20) + 3
LARGE = (1 << 22) + 5
VAST = (1 << 24) + (1 << 18) + 1
"""Past 2^24, where a float32 can no longer hold an index."""
MAX_SAMPLE = 1 << 24
"""The most mask elements that one case holds in memory, unless one call has more."""


def statistical(check_id: str, **options: Unpack[Options]) -> Callable[[Measure], Measure]:
    def decorate(measure: Measure) -> Measure:
        register(check_id, measure, options, partial(_judge, measure))
        return measure

    return decorate


def p_values(measurement: Measurement) -> list[float]:
    """Each reading's p-value, corrected for all the comparisons in the case."""
    count = len(measurement.readings)
    return [exp(min(r.log_p + log(r.tests * count), 0.0)) for r in measurement.readings]


def _judge(measure: Measure, subject: Subject, case: Stream) -> Outcome:
    screen = measure(subject, case)
    screened = p_values(screen)
    found = _convictions(screen, thresholds.OUTRIGHT)
    suspects = {
        reading.code
        for reading, p_value in zip(screen.readings, screened, strict=True)
        if thresholds.OUTRIGHT < p_value <= thresholds.SCREEN
    }
    if suspects:
        # The same seed and shape, further along the stream: a fault tied to either stays in view.
        growth = thresholds.CONFIRM_GROWTH
        fresh = measure(
            subject, replace(case, skip=case.skip + case.calls, calls=growth * case.calls)
        )
        found += [v for v in _convictions(fresh, thresholds.CONFIRM) if v.code in suspects]
    closest = min(zip(screened, screen.readings, strict=True), key=lambda x: x[0], default=None)
    return Outcome(
        found,
        statistic=closest and _statistic(closest[1], closest[0], thresholds.OUTRIGHT),
        power=screen.power,
        evidence=screen.evidence,
    )


def _convictions(measurement: Measurement, threshold: float) -> list[Violation]:
    guilty = [
        (reading, p_value)
        for reading, p_value in zip(measurement.readings, p_values(measurement), strict=True)
        if p_value <= threshold
    ]
    evidence, hint = (measurement.evidence(), measurement.hint()) if guilty else ([], "")
    return [
        violation(reading, p_value, threshold, evidence, hint)
        for reading, p_value in sorted(guilty, key=lambda pair: pair[0].adjusted)
    ]


def _statistic(reading: Reading, p_value: float, threshold: float) -> Statistic:
    return Statistic(name=reading.method, p_value=p_value, threshold=threshold)


def violation(
    reading: Reading, p_value: float, threshold: float, evidence: Iterable[Any] = (), hint: str = ""
) -> Violation:
    return Violation(
        reading.code,
        reading.problem,
        expected=reading.expected,
        observed=reading.observed,
        facts=reading.facts,
        statistic=_statistic(reading, p_value, threshold),
        evidence=list(evidence),
        hint=reading.hint or hint,
    )


def refute_if_gross(reading: Reading) -> None:
    """For checks that shrink: raise only on what chance could never plausibly give."""
    if reading.adjusted <= log(thresholds.GROSS):
        raise violation(reading, exp(reading.adjusted), thresholds.GROSS)


def stream(
    budget: Budget, shape: Shape, p: float, calls: float, fewest: int = 1, **fields: Any
) -> Stream:
    """A case of `calls` calls in the default profile, scaled to this one."""
    while prod(shape) > budget.profile.max_size:
        longest = shape.index(max(shape))
        shape = (*shape[:longest], shape[longest] // 2 + 1, *shape[longest + 1 :])
    scaled = min(calls * budget.profile.effort, budget.profile.max_calls, MAX_SAMPLE // prod(shape))
    fields.setdefault("seed", budget.seed())
    return Stream(
        shape=shape, p=p, calls=max(round(scaled), min(fewest, budget.profile.max_calls)), **fields
    )


def common_stream(budget: Budget, size: int, calls: int, fewest: int = 1) -> Stream:
    """A large case whose seed is the same in every check, so that they can share its masks."""
    seed = int(private_rng(budget.run_seed, size).integers(1 << 32))
    return stream(budget, (size,), 0.3, calls, fewest, seed=seed)


def affordable(budget: Budget, *sizes: int) -> list[int]:
    return [size for size in sizes if size <= budget.profile.max_size]


def streams(elements: int, fewest: int = 1, min_rank: int = 1) -> Callable[[Budget], Any]:
    """Cases for Hypothesis to draw, each of about `elements` in the default profile."""

    def strategy(budget: Budget) -> st.SearchStrategy[Stream]:
        def build(shape: Shape, p: float, seed: int, layout: str) -> Stream:
            calls = min(elements // prod(shape), 1000)
            return stream(budget, shape, p, calls, fewest, seed=seed, layout=layout)

        shapes = strategies.shapes(min_rank, shortest=2)
        layouts = st.sampled_from(LAYOUTS)
        return st.builds(build, shapes, strategies.probabilities, strategies.seeds, layouts)

    return strategy
