"""The suite as pytest items, such as `test_check[torch-grad.mask]`. Select with `-k grad`."""

import pytest

from dropcheck.checks import CHECKS


@pytest.mark.parametrize("check", CHECKS)
def test_check(conform, check):
    conform(CHECKS[check])
