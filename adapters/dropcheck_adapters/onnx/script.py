"""onnxscript's optimiser, which torch's ONNX exporter applies by default."""

from pathlib import Path

import onnxscript
import onnxscript.optimizer

from dropcheck.graphs import Graph
from dropcheck_adapters.onnx.graph import OPSETS, OnnxModel, to_onnx


class OnnxScript:
    known_issues = Path(__file__).with_name("known_issues.toml")

    def __init__(self) -> None:
        self.traits = {
            "framework": "onnxscript",
            "version": onnxscript.__version__,
            "graph_configs": {f"opset{opset}": 0.15 for opset in OPSETS},
        }

    def build_graph(self, graph: Graph) -> OnnxModel:
        return OnnxModel(
            to_onnx(graph), lambda proto: OnnxModel(onnxscript.optimizer.optimize(proto))
        )
