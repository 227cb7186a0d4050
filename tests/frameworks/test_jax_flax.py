"""The Flax target against Flax called directly."""

import jax.numpy as jnp
import numpy as np
from flax import nnx

from dropcheck_adapters.jax.targets import Flax
from support import judge

FLAX = Flax()
X = np.ones((8, 32), np.float32)


def test_the_masks_are_those_of_a_reseeded_model():
    rngs = nnx.Rngs(dropout=0)
    layer = nnx.Dropout(0.3, rngs=rngs)
    nnx.reseed([rngs, layer], dropout=7)
    FLAX.seed(7)

    for _ in range(3):
        np.testing.assert_allclose(FLAX.forward(X, 0.3, True)[0], layer(jnp.asarray(X)), 1e-6)


def test_what_is_observed_is_what_flax_does():
    layer = nnx.Dropout(0.6, rngs=nnx.Rngs(0))

    assert (layer(jnp.full(X.shape, jnp.nan)) == 0).any()
    assert judge(FLAX, "values.nonfinite").message == "both give 0"
    y = layer(jnp.asarray(-X))
    assert not jnp.signbit(y[y == 0]).any()
    assert judge(FLAX, "values.zero_sign").message == "+0"
