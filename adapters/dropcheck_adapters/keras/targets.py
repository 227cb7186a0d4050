"""Keras's dropout layers, which sequence their own calls."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from dropcheck.adapter import DTYPES, Array
from dropcheck_adapters.keras.backends import Gradients, load

KNOWN_ISSUES = Path(__file__).with_name("known_issues.toml")


class Keras:
    """`forward` is one layer that was given the seed. Those of `create_layer` draw their own."""

    backend_name: str
    layer_name = "Dropout"
    dtypes: Sequence[str] = tuple(DTYPES)
    known_issues = KNOWN_ISSUES

    def __init__(self, **traits: Any) -> None:
        self._keras, self.backend = load(self.backend_name)
        economies = {"slow": True, **self.backend.ECONOMIES}
        self.traits = {
            "framework": "keras",
            "version": self._keras.__version__,
            "economies": (*economies, *(["dtypes"] if len(self.dtypes) < len(DTYPES) else [])),
            **economies,
            **self.backend.TRAITS,
            **traits,
        }
        # Without autocast a layer computes in the dtype of its input.
        self._new_layer = partial(getattr(self._keras.layers, self.layer_name), autocast=False)
        # A layer validates its rate only when it is made.
        self._seeded_layer: Callable[[float], Any] = lru_cache(partial(self._new_layer, seed=0))
        self._step = self.backend.step(self._pure)
        self.seed(0)

    def _pure(self, state: Any, tensors: Sequence[Any], p: float, training: bool) -> Any:
        # A layer has its generator as its one variable, or at p=0 none.
        variables = [state] if p > 0 else []
        layer = self._seeded_layer(p)
        y, variables = layer.stateless_call([], variables, *tensors, training=training)
        return y, variables[0] if variables else state

    def seed(self, seed: int) -> None:
        generator = self._keras.random.SeedGenerator(seed)
        self._state = self._keras.ops.convert_to_tensor(generator.state.value) * 1
        self._global_seed: int | None = seed

    def seed_globally(self) -> None:
        """Put off until something reads it, since it empties TensorFlow's cache of kernels."""
        if self._global_seed is not None:
            self._keras.utils.set_random_seed(self._global_seed)
            self._global_seed = None

    def forward(self, x: Array, p: float, training: bool) -> tuple[Array, Gradients]:
        self._seeded_layer(p)  # Its variable must not be made inside a trace.
        y, self._state, gradients = self._step(self._state, [x], p, training)
        return y, gradients

    def backward(self, saved: Gradients, dy: Array) -> Array:
        return saved(dy)[0]

    def create_layer(self, p: float) -> "Layer":
        self.seed_globally()
        return Layer(self._new_layer(p), self)

    def get_rng_state(self) -> Any:
        return self._state

    def set_rng_state(self, state: Any) -> None:
        self._state = state

    def draw_global(self) -> Any:
        self.seed_globally()
        return self._keras.ops.convert_to_numpy(self._keras.random.uniform((4,)))


class Layer:
    def __init__(self, layer: Any, adapter: Keras) -> None:
        self._layer, self._adapter = layer, adapter

    def forward(self, x: Array, training: bool) -> tuple[Array, Gradients]:
        self._adapter.seed_globally()
        return self._adapter.backend.differentiate(partial(self._layer, training=training), x)

    def set_p(self, p: float) -> None:
        self._layer.rate = p


class OnJax(Keras):
    backend_name = "jax"


class OnTorch(Keras):
    backend_name = "torch"


class OnTensorFlow(Keras):
    backend_name = "tensorflow"


class Alpha(OnTorch):
    layer_name = "AlphaDropout"
    dtypes = ("float32", "bfloat16")

    def __init__(self) -> None:
        super().__init__(scaling="alpha")
