"""The targets `cudnn` and `reference-cuda`, on stand-ins for the driver and for cuDNN."""

import re

import pytest
from reference_support import run_python

import dropcheck


@pytest.fixture
def run(stand_ins, monkeypatch):
    def run(target, checks, **environment):
        for name, value in (stand_ins | environment).items():
            monkeypatch.setenv(name, value)
        return dropcheck.run(target, only=checks, profile="quick", seed=1, jobs=1)

    return run


@pytest.mark.parametrize("target", ["cudnn", "reference-cuda"])
def test_a_target_passes_on_the_stand_ins_and_says_what_it_ran_on(run, target):
    checks = {"seed.layers", "seed.state", "mask.packed"}

    done = run(target, ",".join(checks))

    assert done.failures == []
    assert checks <= {result.check for result in done.results if result.status == "pass"}
    assert done.targets[0].description.endswith("a stand-in, not a GPU")


@pytest.mark.parametrize(
    ("fault", "check", "code"),
    [("overrun", "values.inputs", "out-of-bounds"), ("rewind", "seed.layers", "rewound")],
)
def test_a_faulty_stand_in_for_cudnn_fails(run, fault, check, code):
    done = run("cudnn", check, STAND_IN_FAULT=fault)

    assert code in {finding.code for failure in done.failures for finding in failure.findings}


def test_cudnn_can_be_timed_on_the_stand_ins(stand_ins):
    code = """
import numpy as np
from dropcheck_adapters.cudnn.adapter import Cudnn
adapter = Cudnn()
forward, backward, _ = adapter.prepare_benchmark(np.ones(100, np.float32), 0.3)
for call in forward, backward:
    call()
    print(adapter.get_rng_state()[1].view(np.uint64)[1])
"""
    # The stand-in's states count the numbers that were drawn.
    assert run_python("-c", code, **stand_ins).stdout.split() == ["200", "200"]


@pytest.mark.parametrize(
    ("environment", "message"),
    [
        ({"DROPCHECK_CUDNN": "no-such-file.so"}, "cuDNN cannot be loaded: no-such-file"),
        ({"DROPCHECK_CUDNN": "libcuda.so.1"}, "undefined symbol: cudnnCreate"),
        ({"LD_LIBRARY_PATH": "", "CUDA_VISIBLE_DEVICES": ""}, "there is no (usable )?GPU"),
    ],
)
def test_cudnn_says_what_it_lacks(stand_ins, environment, message):
    code = "from dropcheck_adapters.cudnn.adapter import Cudnn; Cudnn()"

    ended = run_python("-c", code, **stand_ins | environment)

    assert re.search(f"SetupError: .*{message}", ended.stderr)
