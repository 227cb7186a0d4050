"""A JAX dropout whose backward draws the mask again instead of storing it.

dropcheck run examples/jax_kernel.py:MyDropout --profile quick
"""

from functools import partial

import jax
import jax.numpy as jnp

from dropcheck_adapters.jax import wrap


@partial(jax.jit, static_argnames=("p", "training"))
def dropout(key, x, p, training):
    if not training or p == 0:
        return x
    if p == 1:
        return jnp.zeros_like(x)

    @jax.checkpoint
    def drop(x):
        return jnp.where(jax.random.bernoulli(key, 1 - p, x.shape), x / (1 - p), 0)

    return drop(x)


MyDropout = wrap(dropout)
