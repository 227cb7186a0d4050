"""A custom torch.autograd.Function that stores its mask as bytes.

dropcheck run examples/autograd_function.py:MyDropout
"""

import torch

from dropcheck_adapters.torch import wrap


class ByteMaskDropout(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, p):
        keep = torch.rand(x.shape, device=x.device) >= p
        ctx.save_for_backward(keep)
        ctx.scale = 1 / (1 - p) if p < 1 else 0.0
        return torch.where(keep, x * ctx.scale, 0)

    @staticmethod
    def backward(ctx, dy):
        (keep,) = ctx.saved_tensors
        return torch.where(keep, dy * ctx.scale, 0), None


def dropout(x, p, training):
    if not 0 <= p <= 1:
        raise ValueError(f"p must be in [0, 1], not {p}")
    return ByteMaskDropout.apply(x, p) if training and p > 0 else x


MyDropout = wrap(dropout)
