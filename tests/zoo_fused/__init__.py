"""Fused kernels that are wrong on purpose, and some that are right in unusual ways."""

from importlib import import_module
from pathlib import Path

FOLDER = Path(__file__).parent


def faulty():
    """Each faulty kernel by its name as a target. Its `caught_by` is a check and a code."""
    return {
        f"{FOLDER / chapter}.py:{name}": kernel
        for chapter in ("attention", "rows")
        for name, kernel in vars(import_module(f"{__name__}.{chapter}")).items()
        if isinstance(kernel, type) and "caught_by" in vars(kernel)
    }


def correct_targets():
    module = import_module(f"{__name__}.correct")
    return {f"{FOLDER}/correct.py:{name}": getattr(module, name) for name in module.CORRECT}
