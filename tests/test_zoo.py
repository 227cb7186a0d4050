"""Tests of the tests: each faulty kernel is caught, and no correct one is accused."""

import pytest

import dropcheck
import zoo
from dropcheck.checks import CHECKS

FAULTY = zoo.faulty()


@pytest.mark.parametrize("target", FAULTY, ids=zoo.short_name)
def test_a_faulty_kernel_is_caught_by_its_check(target):
    run = dropcheck.run(target, only=FAULTY[target], seed=1, fail_fast=True, huge=True)

    (failure,) = run.failures
    assert failure.check == FAULTY[target]
    assert failure.findings[0].code != "internal"
    # Only the kernel that raises on purpose may show as an error.
    assert failure.status == ("error" if "DividesByZero" in target else "fail")


@pytest.mark.parametrize("target", zoo.correct(), ids=zoo.short_name)
def test_a_correct_kernel_raises_no_alarm(target):
    run = dropcheck.run(target, profile="quick", seed=1)

    assert run.failures == []
    assert run.ok


def test_every_required_check_has_a_kernel_to_catch():
    required = {check.id for check in CHECKS.values() if check.level == "required"}
    assert required - set(FAULTY.values()) == set()
