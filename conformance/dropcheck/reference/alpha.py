"""Alpha dropout (Klambauer et al., 2017), which keeps the mean and variance of SELU activations.

It is arithmetic on top of a mask, done in float64 by NumPy for every back end.
"""

import numpy as np

from dropcheck.dtypes import Array, Mask

# SELU's limit at minus infinity, negated: the value that a dropped element stands for.
SATURATION = 1.7580993408473766


def gain(p: float) -> float:
    """The factor on a kept element and on its gradient. It is 0 at p=1, where all is dropped."""
    return 0.0 if p == 1 else float(((1 - p) * (1 + p * SATURATION**2)) ** -0.5)


def apply(x: Array, keep: Mask, p: float) -> Array:
    """a·x + a·c·p where `keep`, and a·c·(p-1) elsewhere, for the gain a and the saturation c."""
    if p == 1:
        return np.zeros_like(x)
    a = gain(p)
    with np.errstate(all="ignore"):
        # Adding p=0's shift of +0 would turn -0 into +0.
        kept = a * x.astype(np.float64) + a * SATURATION * p if p else x
        return np.where(keep, kept, a * SATURATION * (p - 1)).astype(x.dtype)
