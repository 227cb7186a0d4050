"""The examples that need torch. tests/test_gate.py runs the C one."""

import pytest

import dropcheck
from support import ROOT


@pytest.mark.parametrize("name", ["autograd_function", "fused_bias_residual", "triton_kernel"])
def test_an_example_passes(name):
    run = dropcheck.run(f"{ROOT}/examples/{name}.py:MyDropout", profile="quick", seed=1)

    assert run.failures == []
    judged = {result.check for result in run.results if result.status == "pass"}
    assert {"mask.rate", "seed.repeat", "grad.mask", "identity.eval", "values.scaled"} <= judged
    assert ("keyed_by_adapter" in run.targets[0].traits) == (name == "triton_kernel")
