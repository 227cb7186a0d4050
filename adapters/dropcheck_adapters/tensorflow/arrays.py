"""Runs TensorFlow functions, and their gradients, on NumPy arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from dropcheck.adapter import Array


def to_numpy(tensor: Any) -> Array:
    return np.asarray(tensor.numpy())


def to_tensor(array: Array) -> Any:
    """A dense copy, since TensorFlow has no strides."""
    return tf.constant(np.array(array, order="C"))


def differentiate(
    function: Callable[..., Any], *inputs: Array
) -> tuple[Array, Callable[[Array], list[Array]]]:
    """The output, and a function from its gradient to those of the inputs."""
    tensors = [to_tensor(array) for array in inputs]
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(tensors)
        output = function(*tensors)

    def gradients(d_output: Array) -> list[Array]:
        zero = tf.UnconnectedGradients.ZERO
        return list(map(to_numpy, tape.gradient(output, tensors, to_tensor(d_output), zero)))

    return to_numpy(output), gradients
