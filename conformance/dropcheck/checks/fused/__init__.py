"""Dropout inside a fused kernel: every output and gradient follows the forward's mask."""

from dropcheck.checks.kit.family import NARROWER_INPUTS, Family
from dropcheck.checks.kit.fused.probing import Probed
from dropcheck.fused import FusedAdapter, FusedBackward

FAMILY = Family(
    name="fused",
    position=60,
    judges=FusedAdapter,
    calls=[FusedBackward],
    weakened_by=[
        *NARROWER_INPUTS,
        *("widths", "max_length", "length_multiple", "equal_lengths", "required_features"),
    ],
    prepare=Probed,
    premise="fused.formula",
)
