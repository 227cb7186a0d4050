"""Paddle's own dropout, in its modes and under recomputation."""

import paddle
from paddle.nn import functional

from dropcheck.dtypes import Array
from dropcheck_adapters.paddle.adapter import PaddleAdapter, Saved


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
        )

    def create_layer(self, p: float) -> Layer:
        return Layer(self, paddle.nn.Dropout(p, mode=self.mode))


class Downscale(Functional):
    mode, scaling = "downscale_in_infer", "downscale"


class Axis(PaddleAdapter):
    """Paddle's `axis` lists the axes along which the mask varies."""

    def __init__(self) -> None:
        super().__init__(
            lambda x, p, training: functional.dropout(x, p, axis=[0, 2], training=training),
            ranks=(3,),
            shared_axes=(1,),
        )


class Recompute(PaddleAdapter):
    """The backward recomputes the forward, mask included."""

    def __init__(self) -> None:
        from paddle.distributed.fleet.utils import recompute

        super().__init__(
            lambda x, p, training: recompute(
                lambda x: functional.dropout(x, p, training=training), x, use_reentrant=False
            )
        )
