"""The Keras target of this environment against Keras called directly."""

from importlib.util import find_spec

import numpy as np
import pytest

from dropcheck.errors import SetupError
from dropcheck_adapters.keras import targets
from dropcheck_adapters.keras.backends import load

KINDS = targets.OnJax, targets.OnTensorFlow, targets.OnTorch
ADAPTER = next(kind for kind in KINDS if find_spec(kind.backend_name))()
keras, _ = load(ADAPTER.backend_name)
X = np.ones((8, 32), np.float32)


def call(layer, x=X):
    return keras.ops.convert_to_numpy(layer(x, training=True))


def test_the_masks_are_those_of_a_layer_with_that_seed():
    layer = keras.layers.Dropout(0.3, seed=7)
    ADAPTER.seed(7)

    for _ in range(3):
        np.testing.assert_allclose(ADAPTER.forward(X, 0.3, True)[0], call(layer), 1e-6)


def test_layers_without_a_seed_follow_set_random_seed():
    keras.utils.set_random_seed(7)
    wanted = call(keras.layers.Dropout(0.3))

    ADAPTER.seed(7)
    np.testing.assert_allclose(ADAPTER.create_layer(0.3).forward(X, True)[0], wanted, 1e-6)


@pytest.mark.skipif(ADAPTER.backend_name != "torch", reason="only torch declares this limit")
def test_the_declared_limit_on_seeds_is_real():
    with pytest.raises(RuntimeError, match="overflow"):
        keras.layers.Dropout(0.3, seed=2**31)


def test_a_second_back_end_is_refused():
    other = next(kind for kind in KINDS if not isinstance(ADAPTER, kind))
    with pytest.raises(SetupError, match="already running on"):
        other()
