"""Needs of the checks that could not fail if a trait hid what they look at."""

from dropcheck.adapter.description import Description
from dropcheck.checks.kit.needs import Obstacle, trait


def unshifted(target: Description) -> Obstacle | None:
    shifts = target.traits.scaling == "alpha"
    return Obstacle("Alpha dropout adds a constant to every element.") if shifts else None


def takes_strides(target: Description) -> Obstacle | None:
    dense_only = set(target.traits.layouts) == {"contiguous"}
    unlock = "list in `layouts` those that the kernel takes"
    return Obstacle("The target takes only contiguous arrays.", unlock) if dense_only else None


SHOWS_VALUES = trait("mask_only", False, "The fused family judges this target's values.")
OWN_MEMORY = trait(
    "dense_copies",
    False,
    "The kernel gets a dense copy of each array, so its strides and its memory cannot be seen.",
    "only if its arrays can have strides: pass them uncopied, and remove `dense_copies`",
)
