"""ONNX Simplifier, with its default passes."""

from importlib import metadata
from pathlib import Path

import onnx
import onnxsim

from dropcheck_adapters.onnx import wrap


def _simplify(model: onnx.ModelProto) -> onnx.ModelProto:
    # onnxsim turns inputs with defaults into constants on purpose, unless it is told not to.
    inputs = {value.name for value in model.graph.input}
    has_defaults = any(tensor.name in inputs for tensor in model.graph.initializer)
    return onnxsim.simplify(model, mutable_initializer=has_defaults)[0]


ADAPTER = wrap(
    _simplify,
    framework="onnxsim",
    version=metadata.version("onnxsim"),
    known_issues=Path(__file__).with_name("known_issues.toml"),
)
