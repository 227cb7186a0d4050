"""Small kernels that are wrong on purpose, and some that are right in unusual ways."""

from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

FOLDER = Path(__file__).parent


def faulty():
    """Each faulty kernel as a target, with the id of the check that should catch it."""
    found = {}
    for chapter in (module.name for module in iter_modules(__path__)):
        for name, kernel in vars(import_module(f"{__name__}.{chapter}")).items():
            if isinstance(kernel, type) and "caught_by" in vars(kernel):
                found[f"{FOLDER / chapter}.py:{name}"] = kernel.caught_by
    optimisers = import_module(f"{__name__}.optimisers").FAULTY
    return found | {f"{FOLDER}/optimisers.py:{name}": check for name, check in optimisers.items()}


def correct():
    return [
        f"{FOLDER / chapter}.py:{name}"
        for chapter in ("correct", "optimisers")
        for name in import_module(f"{__name__}.{chapter}").CORRECT
    ]


def short_name(target):
    return target.rpartition(":")[2]
