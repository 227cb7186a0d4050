import numpy as np
import onnxruntime
import pytest

import dropcheck
from dropcheck_adapters.onnx.runtime import OnnxRuntime
from support import judge


@pytest.mark.parametrize(
    ("check", "code", "words"),
    [
        ("mask.position", "first-element", "got 0 (0 of"),
        ("mask.calls", "successive", "are not independent"),
    ],
)
def test_general_checks_find_the_generators_defects(check, code, words):
    (finding,) = judge(OnnxRuntime(), check).findings
    assert (finding.code, words in finding.message) == (code, True)


def test_the_benchmark_runs_the_op_each_time():
    adapter, x = OnnxRuntime(), np.ones(999, np.float32)

    def mask_after(runs):
        forward = adapter.prepare_benchmark(x, 0.3)[0]
        adapter.seed(1)
        for _ in range(runs):
            forward()
        return adapter.forward(x, 0.3, True)[0].tolist()

    assert mask_after(1) == mask_after(1) != mask_after(2)


@pytest.mark.skipif(onnxruntime.get_device() != "CPU", reason="there is a GPU")
def test_a_missing_device_is_an_error():
    with pytest.raises(dropcheck.DropcheckError, match="no provider for 'cuda'"):
        dropcheck.run("onnxruntime", device="cuda")


def test_the_inference_wheel_does_not_pass_for_the_training_one():
    with pytest.raises(dropcheck.DropcheckError, match="not the training wheel"):
        dropcheck.run("onnxruntime-training")


def test_a_stuck_element_is_excused_at_any_size():
    """At this seed it tips the rate of a tensor of 1,081 elements."""
    run = dropcheck.run("onnxruntime", only="mask.rate", seed=3068126001, jobs=1)

    assert run.ok
    assert run.results[0].known_issue.id == "first-element-follows-seed"
