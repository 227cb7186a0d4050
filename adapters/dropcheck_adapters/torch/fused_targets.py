"""torch's own attention, and the two epilogues as a model writes them."""

from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from dropcheck_adapters.torch.attention_backends import attend
from dropcheck_adapters.torch.fused import (
    wrap_attention,
    wrap_bias_dropout_add,
    wrap_dropout_add_norm,
)


def _sdpa(q: Tensor, k: Tensor, v: Tensor, p: float, causal: bool, bias: Tensor | None) -> Tensor:
    # Left to choose, torch changes back end with dtype, shape and p. The others have own targets.
    with sdpa_kernel(SDPBackend.MATH):
        return attend(q, k, v, p, causal, bias)


def _bias_dropout_add(
    x: Tensor, bias: Tensor, residual: Tensor, p: float, training: bool
) -> Tensor:
    return residual + functional.dropout(x + bias, p, training)


def _dropout_add_norm(
    x: Tensor, residual: Tensor, weight: Tensor, bias: Tensor, p: float, training: bool
) -> Tensor:
    total = residual + functional.dropout(x, p, training)
    return functional.layer_norm(total, x.shape[-1:], weight, bias)


ATTENTION = wrap_attention(_sdpa, features=("causal", "gqa", "bias"))
BIAS_DROPOUT_ADD = wrap_bias_dropout_add(_bias_dropout_add)
DROPOUT_ADD_NORM = wrap_dropout_add_norm(_dropout_add_norm)
