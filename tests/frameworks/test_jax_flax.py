"""The Flax target against Flax called directly."""

import jax.numpy as jnp
import numpy as np
from flax import nnx

from dropcheck_adapters.jax.targets import Flax

FLAX = Flax()
X = np.ones((8, 32), np.float32)


def test_the_masks_are_those_of_a_reseeded_model():
    rngs = nnx.Rngs(dropout=0)
    layer = nnx.Dropout(0.3, rngs=rngs)
    nnx.reseed([rngs, layer], dropout=7)
    FLAX.seed(7)

    for _ in range(3):
        np.testing.assert_allclose(FLAX.forward(X, 0.3, True)[0], layer(jnp.asarray(X)), 1e-6)
