"""Tests of the tests: each faulty kernel is caught, and no correct one is accused."""

from importlib import import_module
from pathlib import Path

import pytest

import dropcheck
import zoo
from dropcheck.checks import CHECKS
from support import judge

FAULTY = zoo.faulty()


def findings(target, check):
    if check == "seed.fresh_process":
        return dropcheck.run(target, only=check, seed=1).results[0].findings
    # In this process, which spares starting a hundred others. A dtype-bound fault is in the last.
    file, _, name = target.rpartition(":")
    kernel = getattr(import_module(f"zoo.{Path(file).stem}"), name)()
    dtype = kernel.dtypes[-1] if CHECKS[check].per_dtype else None
    return judge(kernel, check, dtype=dtype, profile="default").findings


@pytest.mark.parametrize("target", FAULTY, ids=zoo.short_name)
def test_a_faulty_kernel_is_caught_by_its_check(target):
    (finding,) = findings(target, FAULTY[target])

    # Only the kernel that raises on purpose may show as an error.
    assert finding.status == ("error" if "DividesByZero" in target else "fail")


@pytest.mark.parametrize("target", zoo.correct(), ids=zoo.short_name)
def test_a_correct_kernel_raises_no_alarm(target):
    run = dropcheck.run(target, profile="quick", seed=1)

    assert run.failures == []
    assert run.ok


def test_every_required_check_has_a_kernel_to_catch():
    required = {check.id for check in CHECKS.values() if check.level == "required"}
    assert required - set(FAULTY.values()) == set()
