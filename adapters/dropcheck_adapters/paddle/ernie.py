"""An ERNIE block through Paddle Inference's clean-up pass and its transformer fusions."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import paddle
from paddle import nn

from dropcheck.adapter import Array
from dropcheck.graphs import Stage
from dropcheck_adapters.paddle.graph_inference import CLEAN_UP, MissingKernel, SavedModel, predict

_BATCH, _LENGTH, _WIDTH, _HEADS, _VOCABULARY = 2, 8, 64, 4, 32


class Pipeline(NamedTuple):
    name: str
    passes: Sequence[str]
    then_default: bool = False
    fusions: Sequence[str] = ()
    """The fused ops that it should make."""


PIPELINES = (
    Pipeline("the clean-up pass", [CLEAN_UP]),
    Pipeline("clean-up and the default CPU passes", [CLEAN_UP], then_default=True, fusions=["fc"]),
    Pipeline(
        "clean-up and the transformer fusions",
        [CLEAN_UP, "embedding_eltwise_layernorm_fuse_pass", "multihead_matmul_fuse_pass"],
        fusions=["fused_embedding_eltwise_layernorm", "multihead_matmul"],
    ),
)


class Ernie(nn.Layer):  # type: ignore[misc]
    def __init__(self, p: float, mode: str) -> None:
        super().__init__()
        self.words = nn.Embedding(_VOCABULARY, _WIDTH)
        self.positions = nn.Embedding(_VOCABULARY, _WIDTH)
        self.sentences = nn.Embedding(_VOCABULARY, _WIDTH)
        self.norm = nn.LayerNorm(_WIDTH)
        self.dropout = nn.Dropout(p)
        self.encoder = nn.TransformerEncoderLayer(_WIDTH, _HEADS, 4 * _WIDTH, p, "gelu")
        # The dropout inside Paddle's attention is no layer, and always upscales.
        for layer in self.sublayers():
            if isinstance(layer, nn.Dropout):
                layer.mode = mode

    def forward(self, words: Any, positions: Any, sentences: Any, mask: Any) -> Any:
        embedded = self.words(words) + self.positions(positions) + self.sentences(sentences)
        return self.encoder(self.dropout(self.norm(embedded)), mask)


def stages(p: float, seed: int, mode: str) -> list[Stage]:
    rng = np.random.default_rng(seed)
    block, feeds = Ernie(p, mode), _feeds(rng)
    # Paddle starts biases at 0, which would hide a factor on the wrong side of one.
    for parameter in block.parameters():
        parameter.set_value(rng.normal(0, 0.2, parameter.shape).astype(np.float32))
    specs = [paddle.static.InputSpec(a.shape, a.dtype, name) for name, a in feeds.items()]
    saved = SavedModel(lambda prefix: paddle.jit.save(block, prefix, specs))

    predictor, ops = saved.original()
    original = Stage("no pass", ops, predict(predictor, feeds)[0], {})
    return [original, *(_stage(saved, pipeline, feeds) for pipeline in PIPELINES)]


def _stage(saved: SavedModel, pipeline: Pipeline, feeds: dict[str, Array]) -> Stage:
    output: Array | str
    try:
        predictor, ops = saved.optimised(pipeline.passes, pipeline.then_default)
        output = predict(predictor, feeds)[0]
    except MissingKernel as missing:
        ops = missing.ops
        unrunnable = [op.op for op in ops if op.op in pipeline.fusions and not _on_cpu(op.op)]
        if not unrunnable:
            raise
        output = f"Paddle has no CPU kernel for {' or '.join(unrunnable)}."
    fired = {fusion: any(op.op == fusion for op in ops) for fusion in pipeline.fusions}
    return Stage(pipeline.name, ops, output, fired)


def _feeds(rng: np.random.Generator) -> dict[str, Array]:
    tokens = {
        name: rng.integers(_VOCABULARY, size=(_BATCH, _LENGTH))
        for name in ("words", "positions", "sentences")
    }
    hidden = rng.random((_BATCH, _HEADS, _LENGTH, _LENGTH)) < 0.2
    return {**tokens, "mask": np.where(hidden, -1e4, 0).astype(np.float32)}


def _on_cpu(op: str) -> bool:
    kernels = paddle.base.core._get_registered_phi_kernels("all").get(op, ())
    return any("CPU" in kernel for kernel in kernels)
