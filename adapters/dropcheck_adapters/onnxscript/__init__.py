"""onnxscript's optimiser, which torch's ONNX exporter applies by default."""

from importlib import metadata
from pathlib import Path

import onnxscript.optimizer

from dropcheck_adapters.onnx import wrap

ADAPTER = wrap(
    onnxscript.optimizer.optimize,
    framework="onnxscript",
    version=metadata.version("onnxscript"),
    known_issues=Path(__file__).with_name("known_issues.toml"),
)
