"""The dropout inside Paddle's own attention."""

from collections.abc import Sequence
from typing import Any

import paddle
from paddle.nn import functional

from dropcheck.adapter import Array
from dropcheck.fused import Attention
from dropcheck_adapters.paddle.adapter import PaddleState, to_numpy

Saved = tuple[dict[str, paddle.Tensor], paddle.Tensor]

# Paddle puts the length before the heads.
_SWAP = 0, 2, 1, 3


class ScaledDotProduct(PaddleState):
    dtypes = ("float32", "float64")  # Its matrix product has no 16-bit kernels on the CPU.
    fused_op = Attention(("causal", "gqa", "bias"))

    def fused_forward(
        self, operands: dict[str, Array], options: dict[str, Any], p: float, training: bool
    ) -> tuple[Array, Saved]:
        leaves = {name: self.leaf(array) for name, array in operands.items()}
        q, k, v = (leaves[name].transpose(_SWAP) for name in "qkv")
        bias, causal = leaves.get("bias"), options["causal"]
        if causal and bias is not None:
            # Paddle takes a bias or causality. Given both, it ignores the bias.
            later = paddle.full(bias.shape[-2:], -float("inf"), bias.dtype).triu(1)
            bias, causal = bias + later, False
        output = functional.scaled_dot_product_attention(q, k, v, bias, float(p), causal)
        output = output.transpose(_SWAP)
        return to_numpy(output), (leaves, output)

    def fused_backward(self, saved: Saved, dys: Sequence[Array]) -> dict[str, Array]:
        leaves, output = saved
        gradients = paddle.grad(output, [*leaves.values()], self.tensor(dys[0]), retain_graph=True)
        return dict(zip(leaves, map(to_numpy, gradients), strict=True))
