"""The plain examples that need torch. tests/test_gate.py runs the C one."""

import pytest

import dropcheck
from support import ROOT

CHECKS = {"mask.axes", "seed.repeat", "grad.mask", "identity.eval", "values.scaled"}


# Triton's interpreter takes minutes over a whole run, so that example gets a check of each family.
@pytest.mark.parametrize(("name", "only"), [("autograd_function", ()), ("triton_kernel", CHECKS)])
def test_an_example_passes(name, only):
    target = f"{ROOT}/examples/{name}.py:MyDropout"

    run = dropcheck.run(target, profile="quick", only=only, seed=1)

    assert run.failures == []
    assert {result.check for result in run.results if result.status == "pass"} >= CHECKS
    assert ("keyed_by_adapter" in run.targets[0].traits) == (name == "triton_kernel")
