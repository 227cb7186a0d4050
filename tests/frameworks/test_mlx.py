"""The MLX target against MLX called directly."""

import mlx.core as mx
import numpy as np
import pytest
from mlx import nn

from dropcheck_adapters.mlx import Mlx

X = np.ones(256, np.float32)


def test_the_masks_are_mlxs_own_and_a_backward_does_not_move_them():
    adapter = Mlx()
    mx.random.seed(7)
    wanted = [np.array(nn.Dropout(0.3)(mx.array(X))) for _ in range(3)]

    adapter.seed(7)
    for y in wanted:
        got, saved = adapter.forward(X, 0.3, True)
        assert np.array_equal(got, y)
        assert np.array_equal(adapter.backward(saved, X), y)


def test_the_declared_refusal_of_p_one_is_real():
    with pytest.raises(ValueError, match="not in"):
        nn.Dropout(1.0)
