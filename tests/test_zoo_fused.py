"""Each faulty fused kernel is caught by its check, and no correct one is accused."""

import pytest

import dropcheck
import zoo_fused
from dropcheck.checks import CHECKS
from support import judge
from zoo_fused.correct import HalfNorm

FAULTY = zoo_fused.faulty()


def name_of(target):
    return target.rpartition(":")[2]


@pytest.mark.parametrize("target", FAULTY, ids=name_of)
def test_a_faulty_kernel_is_caught_by_its_check(target):
    kernel = FAULTY[target]
    check, code = kernel.caught_by

    result = judge(kernel(), check, dtype=kernel.dtypes[0], profile=kernel.profile)

    status = "fail" if CHECKS[check].level == "required" else "warn"
    assert [(finding.status, finding.code) for finding in result.findings] == [(status, code)]


@pytest.mark.parametrize("target", zoo_fused.correct_targets(), ids=name_of)
def test_a_correct_kernel_raises_no_alarm(target):
    # The other families see much the same in all of them, so the unusual ones stand for the rest.
    whole = name_of(target) in ("TensorFloat", "HalfNorm")

    run = dropcheck.run(
        target, profile="quick", seed=1, only=() if whole else "fused,mask.axes,grad.mask", jobs=1
    )

    assert run.failures == []
    passed = {result.check for result in run.results if result.status == "pass"}
    assert {"fused.output", "fused.gradients", "fused.backward_masks"} <= passed


@pytest.mark.parametrize("seed", [2, 22])
def test_the_rounding_of_a_few_rows_statistics_is_not_taken_for_a_bias(seed):
    result = judge(HalfNorm(), "fused.gain", dtype="bfloat16", profile="quick", seed=seed)

    assert result.status == "pass"


def test_every_fused_check_has_a_kernel_to_catch():
    assert {c for c in CHECKS if c.startswith("fused.")} <= {
        k.caught_by[0] for k in FAULTY.values()
    }
