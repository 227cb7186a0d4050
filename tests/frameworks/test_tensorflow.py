"""The TensorFlow targets against TensorFlow called directly."""

import numpy as np
import pytest
import tensorflow as tf

from dropcheck_adapters.tensorflow.targets import Eager

X = np.ones(256, np.float32)


def test_the_masks_are_tensorflows_own():
    adapter = Eager()
    tf.random.set_seed(7)
    wanted = [tf.nn.dropout(X, 0.3).numpy() for _ in range(3)]

    adapter.seed(7)
    assert np.array_equal([adapter.forward(X, 0.3, True)[0] for _ in range(3)], wanted)


def test_the_declared_refusal_of_p_one_is_real():
    with pytest.raises(ValueError, match="must be a scalar tensor or a float in the range"):
        tf.nn.dropout(X, 1.0)
