"""Neutral graphs as ONNX models, run by ONNX Runtime. Whose optimiser is up to the caller."""

from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper
from packaging.version import Version

from dropcheck.adapter import Array
from dropcheck.graphs import Graph, Listed

Optimiser = Callable[[onnx.ModelProto], "OnnxModel"]

OPSETS = (12, 13, 22) if Version(onnxruntime.__version__) >= Version("1.21") else (12, 13)

_Level = onnxruntime.GraphOptimizationLevel
_LEVELS = {
    name: getattr(_Level, f"ORT_ENABLE_{name.upper()}")
    for name in ("basic", "extended", "layout", "all")
    if hasattr(_Level, f"ORT_ENABLE_{name.upper()}")
}
RUNTIME_CONFIGS = {f"{level}/opset{opset}": 0.05 for level in _LEVELS for opset in OPSETS}

_OPS: dict[str, tuple[str, dict[str, int]]] = {
    "abs": ("Abs", {}),
    "neg": ("Neg", {}),
    "relu": ("Relu", {}),
    "identity": ("Identity", {}),
    "softmax": ("Softmax", {"axis": -1}),
    "to_float": ("Cast", {"to": TensorProto.FLOAT}),
    "add": ("Add", {}),
    "mul": ("Mul", {}),
    "div": ("Div", {}),
    "matmul": ("MatMul", {}),
    "dropout": ("Dropout", {}),
}


def to_onnx(graph: Graph) -> onnx.ModelProto:
    """The config ends in the opset. A default is an initializer that is also an input."""

    def declared(values: Mapping[str, Array]) -> list[Any]:
        return [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
            for name, a in values.items()
        ]

    nodes = [
        helper.make_node(_OPS[op][0], inputs, outputs, **_OPS[op][1])
        for op, inputs, outputs in graph.nodes
    ]
    constants = [numpy_helper.from_array(value, name) for name, value in graph.constants.items()]
    body = helper.make_graph(
        nodes, "scenario", declared(graph.inputs), declared(graph.outputs), constants
    )
    opset = int(graph.config.rpartition("opset")[2])
    opsets = [helper.make_opsetid("", opset)]
    return helper.make_model(body, ir_version=10 if opset > 20 else 8, opset_imports=opsets)


def _start(proto: onnx.ModelProto, level: Any, save_to: str = "") -> Any:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = level
    options.optimized_model_filepath = save_to
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(
        proto.SerializeToString(), options, ["CPUExecutionProvider"]
    )


class OnnxModel:
    """Runs just as it is listed: ONNX Runtime's own optimiser is off."""

    def __init__(self, proto: onnx.ModelProto, optimiser: Optimiser | None = None) -> None:
        self._proto = proto
        self._optimiser = optimiser

    @cached_property
    def session(self) -> Any:
        return _start(self._proto, _Level.ORT_DISABLE_ALL)

    def ops(self) -> list[Listed]:
        return [
            Listed(node.op_type, node.input, node.output, "Dropout" in node.op_type)
            for node in self._proto.graph.node
        ]

    def run(self, feeds: Mapping[str, Array]) -> Any:
        return self.session.run(None, feeds)

    def optimise(self) -> "OnnxModel":
        return self._optimiser(self._proto) if self._optimiser else self


def runtime_model(graph: Graph) -> OnnxModel:
    """A model that ONNX Runtime optimises, at the level with which the config begins."""

    def optimise(proto: onnx.ModelProto) -> OnnxModel:
        with TemporaryDirectory() as folder:
            path = str(Path(folder, "optimised.onnx"))
            session = _start(proto, _LEVELS[graph.config.partition("/")[0]], path)
            model = OnnxModel(onnx.load(path))
        # The session that did the optimising is the one that a user would run.
        model.session = session
        return model

    return OnnxModel(to_onnx(graph), optimise)
