"""Takes a scenario through the adapter: build, try the original, optimise, and list both."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from dropcheck.checks.kit.graph.behaviour import Behaviour
from dropcheck.checks.kit.graph.scenario import Scenario, slow_configs
from dropcheck.checks.kit.outcomes import HookError, LeftOut, Outcome, Violation
from dropcheck.checks.kit.subject import Subject
from dropcheck.graphs import Listed, Model
from dropcheck_reports.evidence import GraphOp, GraphPair


def listing(ops: Iterable[Listed]) -> list[GraphOp]:
    return [
        GraphOp(str(op), list(map(str, inputs)), list(map(str, outputs)), bool(is_dropout))
        for op, inputs, outputs, is_dropout in ops
    ]


def optimised_graph(subject: Subject, case: Scenario) -> GraphPair:
    """The graph before and after optimisation, once both have been seen to behave."""
    graph = case.graph()
    original: Model | str = subject.hook("build_graph", graph)
    if isinstance(original, str):
        raise LeftOut(original)
    try:
        Behaviour(subject, case, graph, original).judge()
    except HookError:
        raise
    except Violation as fault:
        raise LeftOut(f"The graph is wrong before it is optimised ({fault.code}).") from None
    title = f"Optimised under {case.config}"
    pair = GraphPair(title, subject.guarded("ops", lambda: listing(original.ops())), [])
    with _blaming_the_optimiser(case, pair):
        optimised = subject.guarded("optimise", lambda: original.optimise())
        pair.after.extend(subject.guarded("ops", lambda: listing(optimised.ops())))
        Behaviour(subject, case, graph, optimised).judge()
    return pair


@contextmanager
def _blaming_the_optimiser(case: Scenario, pair: GraphPair) -> Iterator[None]:
    try:
        yield
    except Violation as violation:
        if isinstance(violation, HookError) and violation.facts["hook"] in ("optimise", "run"):
            problem = f"The original runs, but not once optimised: {violation}".rstrip(".")
            violation = Violation(
                "unloadable", problem, facts=violation.facts, output=violation.output
            )
        violation.args = (f"Under {case.config}: {violation}",)
        violation.evidence.append(pair)
        violation.facts["dropout_remains"] = any(op.is_dropout for op in pair.after)
        raise violation from None


def _notes(subject: Subject) -> list[str]:
    slow = slow_configs(subject.traits)
    names = [
        f"{config} (not in the quick profile)" if config in slow else config
        for config in subject.traits.graph_configs
    ]
    return [f"Configs: {', '.join(names)}."] if names else []


def expect_same_behaviour(subject: Subject, case: Scenario) -> Outcome:
    pair = optimised_graph(subject, case)
    return Outcome(notes=_notes(subject), evidence=lambda: [pair])


def expect_removal(subject: Subject, case: Scenario) -> Outcome:
    try:
        pair = optimised_graph(subject, case)
    except HookError:
        raise
    except Violation as fault:
        raise LeftOut(f"The optimised graph breaks a required check ({fault.code}).") from None
    if left := [op.op for op in pair.after if op.is_dropout]:
        problem = f"Under {case.config}, the optimised graph still holds {', '.join(left)}"
        raise Violation("kept", problem, evidence=[pair])
    return Outcome(observation="removed", notes=_notes(subject), evidence=lambda: [pair])
