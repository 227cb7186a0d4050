"""Validates an adapter when it is loaded, so that mistakes show before any check runs."""

import inspect
import os

from msgspec import Struct
from msgspec.structs import replace

from dropcheck.dtypes import DTYPES
from dropcheck.errors import SetupError
from dropcheck.keys import Keyed
from dropcheck.traits import Traits, parse_traits

HOOKS: dict[str, tuple[str, ...]] = {
    "seed": ("seed",),
    "forward": ("x", "p", "training"),
    "backward": ("saved", "dy"),
    "returned_mask": ("saved",),
    "get_rng_state": (),
    "set_rng_state": ("state",),
    "draw_global": (),
    "set_threads": ("count",),
    "create_layer": ("p",),
    "use_device": ("device",),
    "prepare_benchmark": ("x", "p"),
    "build_graph": ("graph",),
    "optimise_ernie": ("p", "seed"),
}
"""Every hook that dropcheck may call, with its positional arguments."""


class Description(Struct, frozen=True):
    """What the parent process needs to know of an adapter that only the child loads."""

    dtypes: tuple[str, ...]
    hooks: tuple[str, ...]
    traits: Traits
    known_issues: str | None = None

    @property
    def main_dtype(self) -> str:
        """The dtype that gets the longest samples, and the checks that run only once."""
        return "float32" if "float32" in self.dtypes else self.dtypes[0]


def describe(adapter: object) -> Description:
    hooks = tuple(name for name in HOOKS if getattr(adapter, name, None) is not None)
    only_graphs = "build_graph" in hooks and "forward" not in hooks
    for name in () if only_graphs else ("forward", "seed"):
        if name not in hooks:
            raise SetupError(
                f"It is not an adapter: it has no `{name}` hook.",
                _missing_hook_hint(adapter, name),
            )
    for name in hooks:
        _check_signature(name, getattr(adapter, name))
    known_issues = getattr(adapter, "known_issues", None)
    if not isinstance(known_issues, str | os.PathLike | None):
        raise SetupError(
            f"`known_issues` must be a path, not {type(known_issues).__name__}.",
            "Point it at a known-issues TOML file.",
        )
    traits = parse_traits(getattr(adapter, "traits", {}))
    return Description(
        dtypes=_dtypes(getattr(adapter, "dtypes", ("float32",))),
        hooks=hooks,
        traits=replace(traits, keyed_by_adapter=True) if isinstance(adapter, Keyed) else traits,
        known_issues=None if known_issues is None else os.fspath(known_issues),
    )


def _signature(name: str) -> str:
    return f"def {name}({', '.join(('self', *HOOKS[name]))})"


def _missing_hook_hint(adapter: object, name: str) -> str:
    if inspect.isroutine(adapter):
        return "To test a torch function, name `dropcheck_adapters.torch.wrap(function)` instead."
    return f"Add `{_signature(name)}`. `dropcheck init` writes a whole example."


def _check_signature(name: str, hook: object) -> None:
    fix = f"Define it as `{_signature(name)}`."
    if not callable(hook):
        raise SetupError(f"`{name}` must be a method, not {type(hook).__name__}.", fix)
    try:
        signature = inspect.signature(hook)
    except (TypeError, ValueError):
        return  # Native callables may have no signature to check.
    try:
        signature.bind(*HOOKS[name])
    except TypeError as error:
        raise SetupError(f"`{name}` has the wrong parameters: {error}.", fix) from None


def _dtypes(declared: object) -> tuple[str, ...]:
    entries = [declared] if isinstance(declared, str) else declared
    if not isinstance(entries, tuple | list) or not entries:
        raise SetupError(
            f"`dtypes` must be a tuple of names, not {declared!r}.",
            'For example: dtypes = ("float32", "float16")',
        )
    names = [str(getattr(entry, "__name__", entry)).strip().lower() for entry in entries]
    for name in names:
        if name not in DTYPES:
            raise SetupError(f"Unknown dtype {name!r}.", f"Choose from: {', '.join(DTYPES)}.")
    return tuple(dict.fromkeys(names))
