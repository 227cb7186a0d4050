"""A fused residual + dropout(x + bias), tested with its other operands made neutral.

dropcheck run examples/fused_bias_residual.py:MyDropout
"""

import torch

from dropcheck_adapters.torch import wrap


def bias_dropout_add(x, bias, residual, p, training):
    """Stands where your fused kernel would."""
    return residual + torch.nn.functional.dropout(x + bias, p, training)


def dropout_alone(x, p, training):
    # -0 is the neutral element of addition: +0 would turn an input of -0 into +0.
    bias, residual = x.new_full(x.shape[-1:], -0.0), x.new_full(x.shape, -0.0)
    return bias_dropout_add(x, bias, residual, p, training)


MyDropout = wrap(dropout_alone, dtypes=("float32", "bfloat16"))
