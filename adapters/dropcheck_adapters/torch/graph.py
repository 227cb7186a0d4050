"""Neutral graphs as FX modules, optimised by torch.compile's passes or by TorchScript's."""

import operator
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import fx
from torch.nn import functional

from dropcheck.adapter import Array
from dropcheck.graphs import Graph, Listed

CONFIGS = {"inductor": 0.004, "torchscript": 0.06}

_FUNCTIONS = {
    "abs": torch.abs,
    "neg": torch.neg,
    "relu": torch.relu,
    "identity": torch.clone,
    "add": torch.add,
    "mul": torch.mul,
    "div": torch.div,
    "matmul": torch.matmul,
}
# Once it is decomposed, the random draw is all that marks a dropout.
_DROPOUT = re.compile("dropout|rand|bernoulli")


def build(graph: Graph) -> "TorchModel | str":
    if graph.defaults:
        return "A torch graph has no inputs with defaults."
    module = _to_fx(graph)
    return TorchModel(graph, module, _list_fx(module.graph))


class TorchModel:
    def __init__(self, graph: Graph, module: Callable[..., Any], ops: list[Listed]) -> None:
        self._graph = graph
        self._module = module
        self._ops = ops

    def ops(self) -> list[Listed]:
        return self._ops

    def run(self, feeds: Mapping[str, Array]) -> list[Array]:
        with torch.no_grad():
            return [y.numpy() for y in self._module(*_arguments(self._graph, feeds))]

    def optimise(self) -> "TorchModel":
        optimiser = _inductor if self._graph.config == "inductor" else _torchscript
        with torch.no_grad():
            module, ops = optimiser(self._module, _arguments(self._graph, self._graph.inputs))
        return TorchModel(self._graph, module, ops)


def _arguments(graph: Graph, feeds: Mapping[str, Array]) -> list[Any]:
    """torch takes a ratio and a mode as Python scalars."""
    values = [feeds[name] for name in graph.inputs]
    return [torch.from_numpy(value) if value.ndim else value.item() for value in values]


def _to_fx(graph: Graph) -> Any:
    root, body = torch.nn.Module(), fx.Graph()
    values: dict[str, Any] = {
        name: body.placeholder(name, torch.Tensor if example.ndim else type(example.item()))
        for name, example in graph.inputs.items()
    }
    scalars = {name for node in graph.dropouts for name in node.inputs[1:]}
    for name, value in graph.constants.items():
        if name in scalars:
            values[name] = value.item()
        else:
            root.register_buffer(name, torch.tensor(value))
            values[name] = body.get_attr(name)
    for op, inputs, outputs in graph.nodes:
        results = _emit(body, op, tuple(values[name] for name in inputs), len(outputs))
        values.update(zip(outputs, results, strict=True))
    body.output(tuple(values[name] for name in graph.outputs))
    return fx.GraphModule(root, body).eval()


def _emit(body: Any, op: str, operands: tuple[Any, ...], count: int) -> list[Any]:
    if op == "dropout" and count == 2:
        pair = body.call_function(torch.native_dropout, operands)
        return [body.call_function(operator.getitem, (pair, index)) for index in range(2)]
    if op == "dropout":
        return [body.call_function(functional.dropout, operands)]
    if op == "softmax":
        return [body.call_function(torch.softmax, (*operands, -1))]
    if op == "to_float":
        return [body.call_method("float", operands)]
    return [body.call_function(_FUNCTIONS[op], operands)]


def _listed(op: str, inputs: Sequence[str], outputs: Sequence[str]) -> Listed:
    return Listed(op, inputs, outputs, bool(_DROPOUT.search(op)))


def _list_fx(body: Any) -> list[Listed]:
    return [
        _listed(
            getattr(node.target, "__name__", node.target).partition(".")[0],
            [source.name for source in node.all_input_nodes],
            [node.name],
        )
        for node in body.nodes
        if node.op.startswith("call_")
    ]


def _inductor(module: Any, examples: list[Any]) -> tuple[Any, list[Listed]]:
    """torch.compile up to code generation, whose C++ would take a second or more for each graph."""
    from torch._functorch.aot_autograd import make_boxed_func
    from torch._inductor import compile_fx

    listings: list[list[Listed]] = []

    def interpret(lowered: Any, inputs: Any, **options: Any) -> Any:
        compile_fx._recursive_post_grad_passes(lowered, is_inference=True)
        lowered.recompile()
        listings.append(_list_fx(lowered.graph))
        return make_boxed_func(lowered.forward)

    def backend(captured: Any, inputs: Any) -> Any:
        # A cache would skip the passes under test.
        with torch._functorch.config.patch(enable_autograd_cache=False):
            return compile_fx.compile_fx(captured, inputs, inner_compile=interpret)

    torch._dynamo.reset()
    compiled = torch.compile(module, backend=backend, fullgraph=True)
    compiled(*examples)
    # Dynamo calls no backend for a graph that has nothing left to compute.
    return compiled, listings[0] if listings else []


def _torchscript(module: Any, examples: list[Any]) -> tuple[Any, list[Listed]]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        frozen = torch.jit.optimize_for_inference(torch.jit.freeze(torch.jit.script(module)))
    return frozen, [
        _listed(
            node.kind(),
            [value.debugName() for value in node.inputs()],
            [value.debugName() for value in node.outputs()],
        )
        for node in frozen.graph.nodes()
        if node.kind() not in ("prim::Constant", "prim::TupleConstruct")
    ]
