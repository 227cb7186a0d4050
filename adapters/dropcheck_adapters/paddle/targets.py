"""Paddle's own dropout, in its modes and under recomputation."""

import paddle
from paddle.nn import functional

from dropcheck.adapter import Array
from dropcheck.graphs import Graph, Stage
from dropcheck_adapters.paddle import ernie
from dropcheck_adapters.paddle.adapter import PaddleAdapter, Saved
from dropcheck_adapters.paddle.graph import CONFIGS, PaddleModel, build

_CPU_ONLY = "The adapter builds graphs for the CPU only."


class Layer:
    def __init__(self, adapter: PaddleAdapter, layer: paddle.nn.Layer) -> None:
        self._adapter = adapter
        self._layer = layer

    def forward(self, x: Array, training: bool) -> tuple[Array, Saved]:
        (self._layer.train if training else self._layer.eval)()
        return self._adapter.run(lambda x, *_: self._layer(x), x, self._layer.p, training)

    def set_p(self, p: float) -> None:
        self._layer.p = p


class Functional(PaddleAdapter):
    mode, scaling = "upscale_in_train", "upscale"

    def __init__(self) -> None:
        super().__init__(
            lambda x, p, training: functional.dropout(x, p, training=training, mode=self.mode),
            scaling=self.scaling,
            graph_configs=CONFIGS,
        )

    def create_layer(self, p: float) -> Layer:
        return Layer(self, paddle.nn.Dropout(p, mode=self.mode))

    def build_graph(self, graph: Graph) -> PaddleModel | str:
        return _CPU_ONLY if self._on_gpu else build(graph, self.mode)

    def optimise_ernie(self, p: float, seed: int) -> list[Stage] | str:
        return _CPU_ONLY if self._on_gpu else ernie.stages(p, seed, self.mode)


class Downscale(Functional):
    mode, scaling = "downscale_in_infer", "downscale"


class Axis(PaddleAdapter):
    """Paddle's `axis` lists the axes along which the mask varies."""

    dtypes = ("float32", "float64", "bfloat16")  # This path has no float16 kernel on the CPU.

    def __init__(self) -> None:
        super().__init__(
            lambda x, p, training: functional.dropout(x, p, axis=[0, 2], training=training),
            ranks=(3,),
            shared_axes=(1,),
        )


class Alpha(PaddleAdapter):
    dtypes = ("float32", "float64")  # Its arithmetic has no 16-bit kernels on the CPU.

    def __init__(self) -> None:
        super().__init__(functional.alpha_dropout, scaling="alpha")

    def create_layer(self, p: float) -> Layer:
        return Layer(self, paddle.nn.AlphaDropout(p))


class Recompute(PaddleAdapter):
    """The backward recomputes the forward, mask included."""

    def __init__(self) -> None:
        from paddle.distributed.fleet.utils import recompute

        super().__init__(
            lambda x, p, training: recompute(
                lambda x: functional.dropout(x, p, training=training), x, use_reentrant=False
            )
        )
