"""The forward's arithmetic, and the memory that it may touch."""

from dropcheck.checks.kit.family import NARROWER_INPUTS, Family

FAMILY = Family(name="values", position=50, weakened_by=[*NARROWER_INPUTS, "probe_only"])
