"""Fused kernels that are wrong on purpose, and some that are right in unusual ways."""

from importlib import import_module
from pathlib import Path

FOLDER = Path(__file__).parent


def faulty():
    """Each faulty kernel as a target, with the check that should catch it and its code."""
    return {
        f"{FOLDER / chapter}.py:{name}": kernel.caught_by
        for chapter in ("attention", "rows")
        for name, kernel in vars(import_module(f"{__name__}.{chapter}")).items()
        if isinstance(kernel, type) and "caught_by" in vars(kernel)
    }


def correct():
    names = import_module(f"{__name__}.correct").CORRECT
    return [f"{FOLDER}/correct.py:{name}" for name in names]
