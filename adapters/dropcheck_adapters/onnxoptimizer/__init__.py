"""The ONNX project's own optimiser, with its default passes."""

from importlib import metadata
from pathlib import Path

import onnxoptimizer

from dropcheck_adapters.onnx import wrap

ADAPTER = wrap(
    onnxoptimizer.optimize,
    framework="onnxoptimizer",
    version=metadata.version("onnxoptimizer"),
    known_issues=Path(__file__).with_name("known_issues.toml"),
)
