"""A fused residual + dropout(x + bias), with a backward of its own.

dropcheck run examples/fused_bias_residual.py:MyDropout
"""

import torch

from dropcheck_adapters.torch import wrap_bias_dropout_add


class BiasDropoutAdd(torch.autograd.Function):
    """Stands where your fused kernel would."""

    @staticmethod
    def forward(ctx, x, bias, residual, p):
        ctx.keep = torch.rand(x.shape, device=x.device) >= p if p else True
        ctx.scale = 1 / (1 - p) if p < 1 else 0.0
        return residual + (x + bias) * ctx.keep * ctx.scale

    @staticmethod
    def backward(ctx, dy):
        dx = dy * ctx.keep * ctx.scale
        return dx, dx.flatten(end_dim=-2).sum(0), dy, None


def bias_dropout_add(x, bias, residual, p, training):
    return BiasDropoutAdd.apply(x, bias, residual, p if training else 0.0)


MyDropout = wrap_bias_dropout_add(bias_dropout_add, dtypes=("float32", "bfloat16"))
