"""The reference kernel: dropout whose mask is a pure function of seed, offset and element index.

These functions run on the oracle: the host build, or NumPy where there is no compiler.
Every back end gives the same bits. Elements are numbered in C order, whatever the array's layout.
"""

from dropcheck.dtypes import Array, Mask, Scaling
from dropcheck.reference.backend import Backend
from dropcheck.reference.device import Gpu
from dropcheck.reference.packing import PackedMask, pack, unpack
from dropcheck.reference.selection import cpu_backend, cuda_backend, oracle

__all__ = [
    "Backend",
    "Gpu",
    "PackedMask",
    "apply_mask",
    "backend_name",
    "backward",
    "cpu_backend",
    "cuda_backend",
    "forward",
    "infer",
    "keep_mask",
    "pack",
    "unpack",
]


def forward(
    x: Array, p: float, *, seed: int, offset: int = 0, scaling: Scaling = "upscale"
) -> tuple[Array, PackedMask]:
    """Training-mode dropout: y and the packed mask.

    A call uses `x.size` words of the seed's stream, so adding that to `offset` makes the next
    call independent of this one.
    """
    return oracle().forward(x, p, seed=seed, offset=offset, scaling=scaling)


def backward(
    dy: Array, packed_mask: PackedMask, p: float, *, scaling: Scaling = "upscale"
) -> Array:
    """The gradient of the forward that returned `packed_mask`."""
    return oracle().backward(dy, packed_mask, p, scaling=scaling)


def apply_mask(x: Array, keep: Mask, p: float, *, scaling: Scaling = "upscale") -> Array:
    """Training-mode dropout under a given boolean mask, True where an element is kept."""
    return oracle().apply_mask(x, keep, p, scaling=scaling)


def infer(x: Array, p: float, *, scaling: Scaling = "upscale") -> Array:
    """Eval-mode dropout: a copy of x, times 1-p under `downscale`."""
    return oracle().infer(x, p, scaling=scaling)


def keep_mask(count: int, p: float, *, seed: int, offset: int = 0) -> Mask:
    """The mask that `forward` uses for `count` elements, as booleans."""
    return oracle().keep_mask(count, p, seed=seed, offset=offset)


def backend_name() -> str:
    """The oracle's back end: "cuda", "host-avx2", "host-portable" or "numpy"."""
    return oracle().name
