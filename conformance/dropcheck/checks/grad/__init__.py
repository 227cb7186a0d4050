"""The gradient uses the forward's mask."""

from dropcheck.adapter import Differentiable
from dropcheck.checks.kit.family import NARROWER_INPUTS, Family
from dropcheck.checks.kit.needs import BACKWARD

FAMILY = Family(
    name="grad",
    position=30,
    calls=[Differentiable],
    needs=[BACKWARD],
    weakened_by=[*NARROWER_INPUTS, "probe_only"],
)
