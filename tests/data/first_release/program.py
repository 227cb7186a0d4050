"""A test module as a user of the first release could have written it, with every public name."""

import numpy as np
import pytest

import dropcheck
from dropcheck import graphs, probes, reference


class Stateless(dropcheck.Keyed):
    dtypes = ("float32",)
    traits = {"slow": True}  # noqa: RUF012

    def forward(self, x, p, training):
        if not training:
            return reference.infer(x, p), None
        y, packed = reference.forward(x, p, seed=self.next_key(bits=32), offset=0)
        return y, (packed, p)

    def backward(self, saved, dy):
        return dy.copy() if saved is None else reference.backward(dy, *saved, scaling="upscale")


test_suite = dropcheck.suite(
    Stateless, only="grad.twice", profile="quick", seed=1, known_issues=None
)


def test_run_save_load_and_compare(tmp_path):
    run = dropcheck.run(
        Stateless,
        profile="quick",
        seed=1,
        only=["grad.twice", "values.p_one"],
        fail_fast=True,
        timeout=60,
        device="cpu",
        known_issues=None,
        baseline=None,
        huge=False,
    )
    assert isinstance(run, dropcheck.Run)
    assert (run.ok, run.failures, run.complete, run.environment.seed) == (True, [], True, 1)
    first, second = run.results
    assert isinstance(first, dropcheck.Result)
    assert (first.status, first.dtype, first.case, first.replay) == ("pass", "float32", None, None)

    dropcheck.save(run=run, path=tmp_path / "run.json")
    assert dropcheck.load(path=tmp_path / "run.json") == run

    fewer = dropcheck.Run(targets=run.targets, results=[first])
    (change,) = dropcheck.compare(baseline=run, current=fewer)
    assert isinstance(change, dropcheck.Change)
    assert (change.kind, change.check, change.dtype) == ("lost coverage", second.check, "float32")
    assert (change.target, "missing" in change.message) == (second.target, True)
    assert change.blocks(strict=False)


def test_errors():
    with pytest.raises(dropcheck.DropcheckError) as caught:
        dropcheck.run("refrence")
    assert "refrence" in caught.value.message
    assert "reference" in caught.value.hint


def test_reference():
    x = np.ones((2, 5), np.float32)
    y, packed = reference.forward(x, 0.5, seed=1, offset=3, scaling="upscale")
    keep = reference.keep_mask(x.size, 0.5, seed=1, offset=3).reshape(x.shape)
    assert (reference.unpack(packed, x.shape) == keep).all()
    assert (reference.pack(keep) == packed).all()
    assert (reference.apply_mask(x, keep, 0.5) == y).all()
    assert (reference.infer(x, 0.25, scaling="downscale") == 0.75).all()
    assert isinstance(backend := reference.cpu_backend(threads=1), reference.Backend)
    assert (backend.forward(x, 0.5, seed=1, offset=3)[0] == y).all()
    assert reference.backend_name() in ("cuda", "host-avx2", "host-portable", "numpy")
    assert callable(reference.cuda_backend)
    assert reference.PackedMask is not None


def test_probes():
    x = np.ones((3, 4), np.float32)
    attention = probes.AttentionProbe(x)
    scores = np.exp(attention.q @ attention.k.swapaxes(-1, -2))
    weights = scores / scores.sum(axis=-1, keepdims=True)
    assert (attention.y(weights @ attention.v) == x).all()
    assert (attention.dx(weights.swapaxes(-1, -2) @ attention.d_output) == x).all()
    rnn = probes.RnnProbe(x)
    assert rnn.input.shape[-1] == rnn.width
    assert (rnn.y(rnn.input) == x).all()
    assert (rnn.dx(rnn.input) == x).all()


def test_graphs():
    op: graphs.Op = "dropout"
    node = graphs.Node(op, inputs=("x", "p", "training"), outputs=("y",))
    x, p = np.ones(4, np.float32), np.array(0.5, np.float32)
    graph = graphs.Graph("default", {"x": x, "p": p}, {"p": p}, [node], {"y": x})
    assert (graph.defaults, graph.dropouts) == (["p"], [node])
    listed = graphs.Listed("Dropout", inputs=["x"], outputs=["y"], is_dropout=True)
    assert graphs.Stage("fuse", ops=[listed], output=x, fusions={}).ops[0].is_dropout
    assert {"ops", "run", "optimise"} <= set(dir(graphs.Model))
