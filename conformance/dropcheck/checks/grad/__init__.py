"""The gradient uses the forward's mask."""

from dropcheck.adapter import Differentiable
from dropcheck.checks.kit.family import NARROWER_INPUTS, Family
from dropcheck.checks.kit.needs import BACKWARD
from dropcheck.checks.kit.visibility import SHOWS_VALUES

FAMILY = Family(
    name="grad",
    position=30,
    calls=[Differentiable],
    needs=[SHOWS_VALUES, BACKWARD],
    weakened_by=[*NARROWER_INPUTS, "probe_only"],
)
