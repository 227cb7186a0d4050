"""What dropcheck must know of a fused op: its operands, its formula, and how its mask shows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Protocol

from msgspec import Meta, Struct
from numpy.typing import ArrayLike

from dropcheck.dtypes import Array, Mask
from dropcheck.fused.formulas import Math

Shape = tuple[int, ...]
_Length = Annotated[int, Meta(ge=1)]
_Reach = Annotated[int, Meta(ge=0)]


class Problem(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """The sizes and options of one call. Only attention has more than a shape."""

    shape: Annotated[tuple[_Length, ...], Meta(min_length=2, max_length=8)]
    """The mask's. In attention that is (batch, heads, queries, keys)."""
    head_size: _Reach = 0
    group: _Length = 1
    """How many query heads share one head of k and v."""
    causal: Literal["top-left", "bottom-right"] | None = None
    window: tuple[_Reach, _Reach] | None = None
    """How many keys a query sees on each side of the diagonal."""
    bias: Literal["dense", "padded", "per-head", "per-batch"] | None = None
    """The last two are broadcast, along the batch and along the heads."""
    sequences: _Reach = 0
    """How many sequences are packed along the queries and the keys, if any are."""


@dataclass(frozen=True)
class Probe:
    """Operands under which the op's output shows its mask, or a part of it."""

    operands: Mapping[str, ArrayLike]
    """Each is broadcast to its shape. One that is left out is 0."""
    read: Callable[[Array], Array]
    """From the first output to that part of the mask: non-zero where an element is kept."""
    part: Any = ...
    """An index into the whole mask."""


@dataclass(frozen=True)
class GradientProbe:
    """Operands and a dy under which one gradient shows the mask that the backward used."""

    operand: str
    operands: Mapping[str, ArrayLike]
    dy: ArrayLike
    read: Callable[[Array, Array, float], Array]
    """From that operand's gradient, the first output and the scale of kept elements."""
    part: Any = ...


class FusedOp(ABC):
    """Subclass this to describe an op with one dropout step inside it."""

    features: Sequence[str] = ()
    """The options that the kernel takes."""
    required_features: Sequence[str] = ()
    """Those of them that it cannot do without."""
    constants: Sequence[str] = ()
    """Operands that get no gradient."""
    optional: Sequence[str] = ()
    """Operands that a kernel may ignore, provided that it always does."""
    narrowest = 1
    """The shortest last axis whose mask the probes can show."""
    has_eval_mode = True

    @abstractmethod
    def operands(self, problem: Problem) -> dict[str, Shape]:
        """The shape of each operand, in the order in which the kernel takes them."""

    @abstractmethod
    def formula(self, xp: Math, problem: Problem, *operands: Any) -> Any:
        """The output, or a tuple of outputs of which a kernel may return only the first few."""

    @abstractmethod
    def probes(self, problem: Problem) -> Iterable[Probe]:
        """Together these show the whole mask. Each runs under the same seed."""

    def gradient_probes(self, problem: Problem) -> Iterable[GradientProbe]:
        return ()

    def visible(self, problem: Problem) -> Mask | None:
        """The positions of the mask that can have an effect, if not all can."""
        return None

    def complete(self, problem: Problem, operands: dict[str, Array]) -> dict[str, Array]:
        """Put into the operands whatever the problem itself dictates."""
        return operands

    def options(self, problem: Problem) -> dict[str, Any]:
        """What the kernel is told beside its operands."""
        return {}

    def call(
        self,
        kernel: Callable[..., Any],
        operands: Mapping[str, Any],
        options: Mapping[str, Any],
        p: float,
        training: bool,
    ) -> Any:
        """How a framework's wrapper passes them to the user's function."""
        return kernel(*operands.values(), p, training, **options)

    def axes(self, name: str, rank: int) -> Sequence[str]:
        """What failures call the axes of the `mask`, the `output` or an operand."""
        return (*["outer index"] * (rank - 2), "row", "column")[-rank:]

    def lookalikes(self, problem: Problem) -> Iterable[tuple["FusedOp", Problem, str]]:
        """Other formulas that a kernel may really compute, each with advice for its author."""
        return ()


class FusedAdapter(Protocol):
    """The hooks of a fused kernel, in any framework. All arrays are NumPy's."""

    fused_op: FusedOp

    def fused_forward(
        self, operands: dict[str, Array], options: dict[str, Any], p: float, training: bool, /
    ) -> tuple[Array | Sequence[Array], Any]:
        """Return the output or outputs, and whatever the backward will need."""

    def seed(self, seed: int, /) -> None: ...


class FusedBackward(Protocol):
    def fused_backward(self, saved: Any, dys: Sequence[Array], /) -> Mapping[str, Array | None]:
        """Each operand's gradient, given one for each output that the forward returned."""
