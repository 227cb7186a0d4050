"""Jits a pure function and its gradient, with as little time in the compiler as possible."""

from collections.abc import Callable, Hashable, Sequence
from functools import cache, partial
from typing import Any

import jax
import numpy as np

from dropcheck.adapter import Array
from dropcheck_adapters.jax.arrays import dense, precision_for, to_jax, to_numpy

Pure = Callable[..., tuple[Any, Any]]
"""(state, arrays, *static) -> (an output or a list of them, next state). A key is state."""
Gradients = Callable[[Any], list[Array]]
"""From the output's gradient to those of the arrays."""

_LARGE = 1 << 12
"""From this many elements on, optimised machine code earns back its compilation."""
_ROUNDINGS, _LEAST_ALLOWED = 16, 1e-3
"""How far two compilations of one function may differ, relative to the largest output."""


@cache
def _accepts(option: str, value: object) -> bool:
    """XLA renames and retires options between releases, and refuses one that it does not know."""
    try:
        jax.jit(lambda: 0, compiler_options={option: value})()
    except jax.errors.JaxRuntimeError:
        return False
    return True


def quick_jit(function: Callable[..., Any], large: bool = False, **options: Any) -> Any:
    """On a CPU, most of a compilation goes on tuning machine code that will hardly run."""
    quick = {"xla_backend_optimization_level": int(large), "xla_cpu_use_fusion_emitters": False}
    on_cpu = (jax.config.jax_default_device or jax.devices()[0]).platform == "cpu"
    chosen = {name: value for name, value in quick.items() if on_cpu and _accepts(name, value)}
    return jax.jit(function, compiler_options=chosen, **options)


class Compiled:
    """Calls a pure function on NumPy arrays. Its gradient is traced only when it is wanted."""

    def __init__(self, function: Pure, jit: bool = True) -> None:
        def forward(static: Sequence[Hashable], state: Any, arrays: Sequence[Any]) -> Any:
            return function(state, arrays, *static)

        def backward(static: Sequence[Hashable], state: Any, arrays: Sequence[Any], dy: Any) -> Any:
            y, pull_back, _ = jax.vjp(partial(forward, static, state), arrays, has_aux=True)
            return y, pull_back(dy)[0]

        self._forward, self._backward = forward, backward
        self._put = dense if jit else to_jax
        self._prepared = cache(partial(quick_jit, static_argnums=0) if jit else lambda f, _: f)

    def __call__(
        self, state: Any, arrays: Sequence[Array], *static: Hashable
    ) -> tuple[Any, Any, Gradients]:
        large = max(array.size for array in arrays) >= _LARGE
        with precision_for(arrays[0]):
            forward = self._prepared(self._forward, large)
            result, next_state = forward(static, state, list(map(self._put, arrays)))
        output = jax.tree.map(to_numpy, result)

        def gradients(d_output: Any) -> list[Array]:
            with precision_for(arrays[0]):
                backward = self._prepared(self._backward, large)
                inputs, dy = jax.tree.map(self._put, (list(arrays), d_output))
                again, found = backward(static, state, inputs, dy)
            jax.tree.map(_expect_same_output, output, jax.tree.map(to_numpy, again))
            return list(map(to_numpy, found))

        return output, next_state, gradients


def _expect_same_output(output: Array, again: Array) -> None:
    """A `custom_vjp` has a second forward, which is the one that training runs."""
    if again.tobytes() == output.tobytes():
        return
    first, second = (array.astype(np.float64) for array in (output, again))
    relative = max(_ROUNDINGS * float(jax.numpy.finfo(output.dtype).eps), _LEAST_ALLOWED)
    allowed = relative * np.abs(first[np.isfinite(first)]).max(initial=0)
    if not np.allclose(first, second, rtol=0, atol=allowed, equal_nan=True):
        raise RuntimeError(
            "the function gives another output under jax.vjp, for the same key and input; "
            "the forward rule of a custom_vjp must return what the function itself does"
        )
