"""OnnxSlim, with its default passes."""

from importlib import metadata
from pathlib import Path

import onnxslim

from dropcheck_adapters.onnx import wrap

ADAPTER = wrap(
    onnxslim.slim,
    framework="onnxslim",
    version=metadata.version("onnxslim"),
    known_issues=Path(__file__).with_name("known_issues.toml"),
)
