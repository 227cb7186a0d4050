"""The examples that need torch. tests/test_gate.py runs the C one."""

import runpy

import pytest

import dropcheck
from dropcheck.checks import CHECKS as ALL_CHECKS
from dropcheck.checks.kit.fused.cases import FusedCall
from dropcheck.checks.kit.outcomes import Violation
from dropcheck.fused import Problem
from support import ROOT, subject_of

CHECKS = {"mask.axes", "seed.repeat", "grad.mask", "identity.eval", "values.scaled"}


# Triton's interpreter takes minutes over a whole run, so that example gets a check of each family.
@pytest.mark.parametrize(("name", "only"), [("autograd_function", ()), ("triton_kernel", CHECKS)])
def test_an_example_passes(name, only):
    target = f"{ROOT}/examples/{name}.py:MyDropout"

    run = dropcheck.run(target, profile="quick", only=only, seed=1)

    assert run.failures == []
    assert {result.check for result in run.results if result.status == "pass"} >= CHECKS
    assert ("keyed_by_adapter" in run.targets[0].traits) == (name == "triton_kernel")


# Two tiles each way, and two heads. The interpreter is too slow for more than a case of each check.
ACROSS_TILES = FusedCall(problem=Problem((1, 2, 131, 140), 128, causal="top-left"), p=0.3, seed=1)


def triton_attention(folder, old="", new=""):
    source = (ROOT / "examples/triton_attention.py").read_text()
    (folder / "kernel.py").write_text(source.replace(old, new))
    return subject_of(runpy.run_path(str(folder / "kernel.py"))["MyAttention"])


@pytest.mark.parametrize("check", ["fused.output", "fused.gradients", "fused.backward_masks"])
def test_the_triton_attention_passes(check, tmp_path):
    outcome = ALL_CHECKS[check].judge(triton_attention(tmp_path), ACROSS_TILES)

    assert outcome is None or not outcome.violations


def test_the_triton_attention_fails_once_its_backward_skips_the_mask(tmp_path):
    subject = triton_attention(tmp_path, "tl.trans(v)) * mask", "tl.trans(v)) * gain")

    with pytest.raises(Violation, match="dk does not follow the forward's mask"):
        ALL_CHECKS["fused.backward_masks"].judge(subject, ACROSS_TILES)
