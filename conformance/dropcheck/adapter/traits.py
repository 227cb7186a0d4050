"""Traits: how a correct implementation says that it differs from the default."""

from collections.abc import Mapping
from math import prod
from typing import Annotated, Any, Literal, get_args

import msgspec
import numpy as np
from msgspec import Meta, Struct

from dropcheck.dtypes import Mask, Scaling
from dropcheck.errors import SetupError
from dropcheck_reports.errors import suggest

Shape = tuple[int, ...]
Layout = Literal["contiguous", "permuted", "stepped", "offset", "broadcast"]
LAYOUTS: tuple[Layout, ...] = get_args(Layout)
DEFAULT_RATE_STEP = 2.0**-23
MAX_RANK = 8

_Rank = Annotated[int, Meta(ge=0, le=MAX_RANK)]
_Axis = Annotated[int, Meta(ge=-MAX_RANK, lt=MAX_RANK)]
_Probability = Annotated[float, Meta(ge=1e-4, le=0.999)]
_Positive = Annotated[int, Meta(ge=1)]
_LABELS = ("framework", "version", "device", "description", "economies", "graph_configs")


class Traits(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The keys of an adapter's `traits` dict; docs/adapters.md describes each."""

    framework: str = ""
    version: str = ""
    device: str = "cpu"
    description: str = ""
    economies: tuple[str, ...] = ()
    scaling: Scaling = "upscale"
    accepts_p_one: bool = True
    has_eval_mode: bool = True
    rate_step: Annotated[float, Meta(ge=DEFAULT_RATE_STEP, le=1 / 16)] = DEFAULT_RATE_STEP
    seed_bits: Annotated[int, Meta(ge=8, le=32)] = 32
    shared_axes: tuple[_Axis, ...] = ()
    in_place: bool = False
    probe_only: bool = False
    layouts: tuple[Layout, ...] = ()
    ranks: tuple[_Rank, ...] = ()
    p_values: tuple[_Probability, ...] = ()
    max_width: _Positive | None = None
    width_multiple: _Positive = 1
    max_shapes: _Positive | None = None
    dense_copies: bool = False
    slow: bool = False
    thread_safe: bool = False
    keyed_by_adapter: bool = False
    graph_configs: dict[str, Annotated[float, Meta(gt=0, le=1)]] = {}

    def declared(self) -> dict[str, Any]:
        """The traits that differ from the default and bear on behaviour."""
        changed = msgspec.json.decode(msgspec.json.encode(self))
        return {k: v for k, v in changed.items() if k not in _LABELS}

    def accepts(self, p: float, training: bool = True) -> bool:
        return (p != 1 or self.accepts_p_one) and (training or self.has_eval_mode)

    def likeliest(self, p: float) -> float:
        """The most that a correct kernel can give an element's likelier fate."""
        return max(p, 1 - p) + self.rate_step

    def fit_p(self, p: float) -> float:
        if p in (0, 1) or not self.p_values:
            return p
        return min(self.p_values, key=lambda allowed: abs(allowed - p))

    def fit_seed(self, seed: int) -> int:
        return seed % (1 << self.seed_bits)

    def fit_layout(self, layout: Layout) -> Layout:
        refused = (
            self.probe_only
            or (self.in_place and layout == "broadcast")
            or (self.layouts and layout not in self.layouts)
        )
        return "contiguous" if refused else layout

    def fit_shape(self, shape: Shape) -> Shape:
        """A shape of the same size, in a rank that the target takes."""
        return _with_rank(shape, self._nearest_rank(len(shape)))

    def widen(self, mask_shape: Shape) -> Shape:
        """An input shape whose mask has as many independent elements as `mask_shape`."""
        rank = self._nearest_rank(len(mask_shape) + len(self.shared_axes))
        shared = self.shared(rank)
        shape = list(_with_rank(mask_shape, rank - len(shared)))
        for axis in shared:
            shape.insert(axis, 2 if axis == shared[-1] else 1)
        return tuple(shape)

    def narrow(self, keep: Mask) -> Mask:
        """The independent elements of a mask: one along each shared axis."""
        for axis in reversed(self.shared(keep.ndim)):
            keep = keep.take([0], axis).squeeze(axis)
        return keep

    def shared(self, rank: int) -> list[int]:
        return sorted({axis % rank for axis in self.shared_axes})

    def usable_ranks(self) -> list[int]:
        return [rank for rank in self.ranks or range(MAX_RANK + 1) if self._can_share(rank)]

    def _can_share(self, rank: int) -> bool:
        exist = all(-rank <= axis < rank for axis in self.shared_axes)
        return not self.shared_axes or (
            exist and len(self.shared(rank)) == len(self.shared_axes) < rank
        )

    def _nearest_rank(self, wanted: int) -> int:
        if not self.ranks and not self.shared_axes:
            return wanted
        return min(self.usable_ranks(), key=lambda rank: (rank < wanted, abs(rank - wanted)))


def _with_rank(shape: Shape, rank: int) -> Shape:
    if len(shape) <= rank:
        return (1,) * (rank - len(shape)) + shape
    merged = len(shape) - rank + 1
    return (prod(shape[:merged]), *shape[merged:])


def parse_traits(declared: object) -> Traits:
    if not isinstance(declared, Mapping):
        raise SetupError(
            f"`traits` must be a dict, not {type(declared).__name__}.",
            'For example: traits = {"in_place": True}',
        )
    for name in declared:
        if name not in Traits.__struct_fields__:
            raise SetupError(
                f"Unknown trait {name!r}.", suggest(str(name), Traits.__struct_fields__)
            )
    plain = {k: v.item() if isinstance(v, np.generic) else v for k, v in declared.items()}
    # Versions and devices are often objects of the framework's own.
    plain |= {name: str(plain[name]) for name in ("version", "device") if name in plain}
    try:
        traits = msgspec.convert(plain, Traits)
    except msgspec.ValidationError as error:
        raise SetupError(f"Bad trait: {error}.", "docs/adapters.md lists the traits.") from None
    if not any(traits.usable_ranks()):
        raise SetupError(
            "The traits `ranks` and `shared_axes` leave no axis along which the mask varies.",
            "Declare a rank of 1 or more that has every shared axis and at least one other.",
        )
    return traits
