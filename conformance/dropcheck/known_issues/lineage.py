"""Checks that look again, in new ways, for faults that older checks find.

An entry written before such a check existed cannot name it. So that an unchanged kernel keeps
passing, the entry's symptoms in the older checks hold in the newer one too.
"""

ANCESTORS = {
    "fused.any_order": ("fused.interleaved", "fused.recompute", "fused.twice"),
    "fused.backward_masks": ("grad.mask",),
    "fused.positions": ("mask.rate",),
    "grad.any_order": (
        "grad.boundaries",
        "grad.interleaved",
        "grad.mask",
        "grad.recompute",
        "grad.twice",
        "identity.eval",
        "seed.backward",
        "values.scaled",
    ),
    "mask.long_axes": ("mask.axes", "mask.rate"),
}
