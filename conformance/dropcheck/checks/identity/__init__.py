"""p=0 and eval mode change nothing."""

from dropcheck.checks.kit.family import NARROWER_INPUTS, Family

FAMILY = Family(name="identity", position=40, weakened_by=[*NARROWER_INPUTS, "probe_only"])
