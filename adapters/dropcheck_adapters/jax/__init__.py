"""JAX and Flax. The functions here turn a user's own kernel into an adapter."""

from dropcheck_adapters.jax.adapter import wrap
from dropcheck_adapters.jax.fused import (
    wrap_attention,
    wrap_bias_dropout_add,
    wrap_dropout_add_norm,
    wrap_fused,
)
from dropcheck_adapters.jax.ranks import wrap_sharded

__all__ = [
    "wrap",
    "wrap_attention",
    "wrap_bias_dropout_add",
    "wrap_dropout_add_norm",
    "wrap_fused",
    "wrap_sharded",
]
