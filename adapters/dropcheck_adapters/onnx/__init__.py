"""ONNX Runtime. `wrap` turns a user's own ONNX optimiser into an adapter."""

from dropcheck_adapters.onnx.optimiser import wrap

__all__ = ["wrap"]
