"""Neutral graphs as static Paddle programs, optimised by Paddle Inference."""

import operator
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import paddle
from paddle import static
from paddle.nn import functional

from dropcheck.adapter import Array
from dropcheck.graphs import Graph, Listed
from dropcheck_adapters.paddle.graph_inference import CLEAN_UP, SavedModel, predict

CONFIGS = {"clean-up": 0.4, "default": 0.2}
"""The default CPU passes, with and without the clean-up pass before them."""

_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": paddle.abs,
    "neg": paddle.neg,
    "relu": functional.relu,
    "identity": paddle.assign,
    "softmax": functional.softmax,
    "add": operator.add,
    "mul": operator.mul,
    "div": paddle.divide,
    "matmul": paddle.matmul,
}


def build(graph: Graph, mode: str) -> "PaddleModel | str":
    if graph.defaults:
        return "A Paddle program has no inputs with defaults."
    for node in graph.dropouts:
        if graph.constants.get(node.inputs[2], True):
            return "Saving a model for Paddle Inference forces eval mode."
        if len(node.outputs) > 1:
            return "Paddle's dropout does not return its mask."
    saved = SavedModel(partial(_save, graph, mode))
    return PaddleModel(saved, graph.config, *saved.original())


class PaddleModel:
    def __init__(self, saved: SavedModel, config: str, predictor: Any, ops: list[Listed]) -> None:
        self._saved = saved
        self._config = config
        self._predictor = predictor
        self._ops = ops

    def ops(self) -> list[Listed]:
        return self._ops

    def run(self, feeds: Mapping[str, Array]) -> list[Array]:
        return predict(self._predictor, feeds)[:-1]

    def optimise(self) -> "PaddleModel":
        passes = [] if self._config == "default" else [CLEAN_UP]
        optimised = self._saved.optimised(passes, then_default=True)
        return PaddleModel(self._saved, self._config, *optimised)


def _save(graph: Graph, mode: str, prefix: str) -> None:
    program, startup = static.Program(), static.Program()
    paddle.enable_static()
    try:
        with static.scope_guard(static.Scope()), static.program_guard(program, startup):
            inputs = {n: static.data(n, a.shape, a.dtype) for n, a in graph.inputs.items()}
            # Paddle saves no optimised graph without a parameter, so one rides along beside it.
            outputs = [*_emit(graph, mode, dict(inputs)), _constant(np.ones(1, np.float32))]
            executor = static.Executor(paddle.CPUPlace())
            executor.run(startup)
            static.save_inference_model(
                prefix, [*inputs.values()], outputs, executor, program=program
            )
    finally:
        paddle.disable_static()


def _emit(graph: Graph, mode: str, values: dict[str, Any]) -> list[Any]:
    def tensor(name: str) -> Any:
        if name not in values:
            values[name] = _constant(graph.constants[name])
        return values[name]

    for op, inputs, (output,) in graph.nodes:
        last = graph.constants.get(inputs[-1])
        if op == "dropout":
            x, ratio = map(tensor, inputs[:2])
            values[output] = functional.dropout(x, ratio, training=False, mode=mode)
        elif op in ("add", "mul") and last is not None and not last.ndim:
            # As a Paddle user would write it. This makes a `scale`, which fusions look for.
            values[output] = _FUNCTIONS[op](tensor(inputs[0]), last.item())
        else:
            values[output] = _FUNCTIONS[op](*map(tensor, inputs))
    return [values[name] for name in graph.outputs]


def _constant(value: Array) -> Any:
    if not value.ndim:
        return paddle.full([1], value.item(), "float32")
    initializer = paddle.nn.initializer.Assign(value)
    return paddle.create_parameter(value.shape, "float32", default_initializer=initializer)
