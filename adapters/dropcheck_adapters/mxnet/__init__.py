"""Apache MXNet."""

from pathlib import Path
from typing import Any

import mxnet
import numpy as np
from mxnet import autograd, nd

from dropcheck.adapter import Array, SetupError, Timed

Saved = tuple[Any, Any, bool]


class MXNet:
    dtypes = ("float32", "float64", "float16")
    known_issues = Path(__file__).with_name("known_issues.toml")

    def __init__(self) -> None:
        self.traits = {"framework": "mxnet", "version": mxnet.__version__, "dense_copies": True}
        self._context = mxnet.cpu()
        # Without this mode MXNet has no empty or 0-d tensors.
        mxnet.util.set_np_shape(True)

    def use_device(self, device: str) -> None:
        kind, _, index = device.partition(":")
        if kind != "cuda" or int(index or 0) >= mxnet.context.num_gpus():
            raise SetupError(
                f"MXNet cannot use the device {device!r}.",
                "Install a CUDA build of MXNet on a machine with a GPU, or leave out --device.",
            )
        self._context = mxnet.gpu(int(index or 0))

    def seed(self, seed: int) -> None:
        mxnet.random.seed(seed)

    def forward(self, x: Array, p: float, training: bool) -> tuple[Array, Saved]:
        leaf = self._ndarray(x)
        leaf.attach_grad()
        with autograd.record(train_mode=training):
            y = nd.Dropout(leaf, p=p)
        return y.asnumpy(), (leaf, y, training)

    def backward(self, saved: Saved, dy: Array) -> Any:
        leaf, y, training = saved
        y.backward(self._ndarray(dy), retain_graph=True, train_mode=training)
        return leaf.grad.asnumpy()

    def draw_global(self) -> Any:
        return nd.random.uniform(shape=(4,), ctx=self._context).asnumpy()

    def prepare_benchmark(self, x: Array, p: float) -> tuple[Timed, Timed, str]:
        leaf, y, _ = self.forward(x, p, True)[1]
        dy = nd.ones_like(leaf)
        return (
            lambda: nd.Dropout(leaf, p=p, mode="always").wait_to_read(),
            lambda: (y.backward(dy, retain_graph=True), leaf.grad.wait_to_read()),
            "the op on MXNet arrays, with its own allocations",
        )

    def _ndarray(self, array: Array) -> Any:
        """MXNet has no strides, so only a contiguous array is shared rather than copied."""
        # A view, because MXNet makes the array that it is given read-only.
        shared = nd.from_numpy(np.asarray(array, order="C").view())
        return shared.as_in_context(self._context)
