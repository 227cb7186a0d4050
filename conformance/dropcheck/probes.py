"""Inputs that make a fused kernel reveal its dropout mask. They suit any framework.

A probe is made for the x that `forward` got. Its results have x's shape and dtype, and equal
what plain dropout would make of ones, so the adapter declares the trait `probe_only`.
"""

import numpy as np

from dropcheck.dtypes import Array

__all__ = ["AttentionProbe", "RnnProbe"]

_SIDE = 32
_LONGEST_SIDE = 64


def _blocks(x: Array, most_rows: int) -> tuple[int, int, int]:
    """A (count, rows, columns) grid with room for x; its own last axes if they are short."""
    if x.size and x.ndim >= 2 and x.shape[-2] <= most_rows and x.shape[-1] <= _LONGEST_SIDE:
        rows, columns = x.shape[-2:]
    else:
        columns = min(max(x.size, 1), _SIDE)
        rows = min(-(-max(x.size, 1) // columns), _SIDE, most_rows)
    return max(-(-x.size // (rows * columns)), 1), rows, columns


def _outline(x: Array) -> Array:
    """x's shape and dtype, without its memory: a probe is saved until the backward."""
    return np.broadcast_to(np.zeros((), x.dtype), x.shape)


def _like(x: Array, revealed: Array) -> Array:
    return revealed.reshape(-1)[: x.size].astype(x.dtype).reshape(x.shape)


class AttentionProbe:
    """For dropout(softmax(q kᵀ)) v, with arrays of shape (batch, heads, length, head size).

    With q = k = 0 every weight is 1/keys, and with v = I the output is the dropped weights.
    With d_output = I, the gradient of v is their transpose.
    """

    def __init__(self, x: Array) -> None:
        self._x = _outline(x)
        batch, self._queries, self._keys = _blocks(x, _LONGEST_SIDE)
        # Fused kernels want a head size that divides by 8.
        head = -(-max(self._queries, self._keys) // 8) * 8
        self.q: Array = np.zeros((batch, 1, self._queries, head), x.dtype)
        self.k: Array = np.zeros((batch, 1, self._keys, head), x.dtype)
        self.v: Array = np.tile(np.eye(self._keys, head).astype(x.dtype), (batch, 1, 1, 1))
        self.d_output: Array = np.tile(
            np.eye(self._queries, head).astype(x.dtype), (batch, 1, 1, 1)
        )

    def y(self, output: Array) -> Array:
        return _like(self._x, output[..., : self._keys].astype(np.float64) * self._keys)

    def dx(self, d_v: Array) -> Array:
        weights = d_v[..., : self._queries].swapaxes(-1, -2)
        return _like(self._x, weights.astype(np.float64) * self._keys)


class RnnProbe:
    """For the dropout between the layers of a two-layer ReLU RNN with `width` units.

    With identity input weights, zero recurrent weights and no bias, each layer passes ones
    through. `input` has shape (batch, steps, width), and serves as the output's gradient too.
    """

    def __init__(self, x: Array) -> None:
        self._x = _outline(x)
        self.input: Array = np.ones(_blocks(x, most_rows=2), x.dtype)
        self.width: int = self.input.shape[-1]

    def y(self, output: Array) -> Array:
        return _like(self._x, output)

    def dx(self, d_input: Array) -> Array:
        return _like(self._x, d_input)
