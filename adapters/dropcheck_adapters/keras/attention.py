"""The dropout inside Keras's MultiHeadAttention, whose projections are set to the identity."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from dropcheck.adapter import Array
from dropcheck.fused import Attention
from dropcheck_adapters.keras.backends import Gradients, load

_WIDEST = 1024
"""The most channels, over all heads."""


def _merge_heads(array: Array) -> Array:
    batch, _, length, _ = array.shape
    return array.swapaxes(1, 2).reshape(batch, length, -1).copy()


def _split_heads(array: Array, heads: int) -> Array:
    return array.reshape(*array.shape[:2], heads, -1).swapaxes(1, 2)


class MultiHeadAttention:
    """The layer's code is the same on every back end, and torch needs no compilation."""

    dtypes = ("float32",)
    fused_op = Attention(features=("causal",))

    def __init__(self) -> None:
        self._keras, self._backend = load("torch")
        self._layer = lru_cache(16)(self._new_layer)
        self.traits = {
            "framework": "keras",
            "version": self._keras.__version__,
            "dense_copies": True,
            "has_eval_mode": True,
            "slow": True,
            "economies": ("slow", "dtypes"),
        }

    def _new_layer(self, heads: int, size: int, p: float) -> Any:
        layer = self._keras.layers.MultiHeadAttention(
            heads, size, dropout=p, use_bias=False, kernel_initializer="zeros"
        )
        layer.build(*[(None, None, heads * size)] * 2)
        layer.set_weights([np.eye(heads * size).reshape(each.shape) for each in layer.weights])
        layer.trainable = False
        return layer

    def refuses(self, shapes: dict[str, tuple[int, ...]], dtype: str) -> str | None:
        _, heads, _, size = shapes["q"]
        return "Its square projections would be too large." if heads * size > _WIDEST else None

    def seed(self, seed: int) -> None:
        self._keras.utils.set_random_seed(seed)

    def fused_forward(
        self, operands: dict[str, Array], options: dict[str, Any], p: float, training: bool
    ) -> tuple[Array, Gradients]:
        _, heads, _, size = operands["q"].shape
        layer = self._layer(heads, size, p)

        def attend(q: Any, k: Any, v: Any) -> Any:
            return layer(q, value=v, key=k, use_causal_mask=options["causal"], training=training)

        merged = (_merge_heads(operands[name]) for name in "qkv")
        output, gradients = self._backend.differentiate(attend, *merged)
        return _split_heads(output, heads), gradients

    def fused_backward(self, saved: Gradients, dys: Sequence[Array]) -> dict[str, Array]:
        found = zip("qkv", saved(_merge_heads(dys[0])), strict=True)
        return {name: _split_heads(gradient, dys[0].shape[1]) for name, gradient in found}
