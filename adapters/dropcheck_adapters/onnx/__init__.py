"""ONNX Runtime and onnxscript."""
