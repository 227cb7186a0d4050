"""Names targets in the parent process, and loads them in the child."""

import importlib
import inspect
import os
import re
import shlex
import sys
import traceback
from importlib import metadata
from pathlib import Path
from types import ModuleType

import cloudpickle
from msgspec import Struct
from packaging.requirements import Requirement

from dropcheck.errors import SetupError
from dropcheck_reports.errors import DropcheckError, suggest
from dropcheck_reports.files import read_text
from dropcheck_reports.text import one_line

GROUP = "dropcheck.adapters"
_FORMS = "A target is a name from `dropcheck list`, `path/to/file.py:Name` or `module:Name`."


class TargetRef(Struct, frozen=True):
    name: str
    """What results call it. The child loads it by this name unless `pickled` is set."""
    pickled: bytes | None = None


def registered() -> dict[str, metadata.EntryPoint]:
    return {entry.name: entry for entry in metadata.entry_points(group=GROUP)}


def refer_to(target: object) -> TargetRef:
    if isinstance(target, str):
        return TargetRef(_normal_name(target.strip()))
    if name := importable_name(target):
        return TargetRef(name)
    kind = target if inspect.isclass(target) else type(target)
    try:
        return TargetRef(kind.__name__, cloudpickle.dumps(target))
    except Exception as error:
        raise SetupError(
            f"Cannot send {kind.__name__} to the process that runs the checks: {error}.",
            "Pass its class, or its name as `path/to/file.py:Name`.",
        ) from None


def importable_name(target: object) -> str | None:
    """`file.py:Name` for a class that a new process can find there."""
    if not inspect.isclass(target) or target.__module__ == "__main__":
        return None
    module, name = sys.modules.get(target.__module__), target.__name__
    file = getattr(module, "__file__", None) or ""
    if not file.endswith(".py") or getattr(module, name, None) is not target:
        return None
    return name_in_file(Path(file), name)


def name_in_file(path: Path, attribute: str) -> str:
    inside = path.is_relative_to(Path.cwd())
    return f"{path.relative_to(Path.cwd()) if inside else path}:{attribute}"


def _split(text: str) -> tuple[str, str, str]:
    # pytest users write file.py::Name.
    return text.replace("::", ":").rpartition(":")


def _normal_name(text: str) -> str:
    source, colon, attribute = _split(text)
    if colon:
        if not source or not attribute.strip():
            raise SetupError(f"The target {text!r} is incomplete.", _FORMS)
        source = os.path.normpath(source.strip())
        return f"{source}:{attribute.strip()}"
    if _is_file(text):
        raise SetupError(f"Which adapter in {text}?", f"Add its name, as in `{text}:MyDropout`.")
    names = {name.lower(): name for name in registered()}
    if text.lower() not in names:
        raise SetupError(f"Unknown target {text!r}.", suggest(text, names.values(), _FORMS))
    return names[text.lower()]


def source_file(target: str) -> Path | None:
    source = _split(target)[0].strip()
    return Path(source) if _is_file(source) else None


def _is_file(source: str) -> bool:
    return source.lower().endswith(".py") or os.sep in source


def load_adapter(target: TargetRef) -> object:
    """Run the user's code. Only the child process calls this."""
    entry = None if target.pickled or ":" in target.name else registered()[target.name]
    try:
        if target.pickled:
            found = cloudpickle.loads(target.pickled)
        else:
            found = entry.load() if entry else _find(target.name)
        found = getattr(found, "dropcheck_adapter", found)
        return _instantiate(found) if inspect.isclass(found) else found
    except DropcheckError:
        raise
    except BaseException as error:
        raise _load_error(error, entry) from None


def _instantiate(kind: type) -> object:
    try:
        inspect.signature(kind).bind()
    except TypeError as error:
        raise SetupError(
            f"{kind.__name__}() cannot be made without arguments: {error}.",
            "Give them defaults, or make an instance in the file and name that.",
        ) from None
    except ValueError:
        pass  # A native class with no signature.
    return kind()


def _find(name: str) -> object:
    source, _, attribute = name.rpartition(":")
    if _is_file(source):
        module = _import_file(Path(source).expanduser())
    else:
        sys.path.append(str(Path.cwd()))
        module = importlib.import_module(source)
    found: object = module
    for part in attribute.split("."):
        if not hasattr(found, part):
            adapters = [key for key, value in vars(module).items() if _has_forward(value)]
            listing = f"It defines: {', '.join(adapters)}." if adapters else "Define it there."
            raise SetupError(f"{source} has no {attribute!r}.", suggest(part, adapters, listing))
        found = getattr(found, part)
    return found


def _has_forward(value: object) -> bool:
    return inspect.getattr_static(value, "forward", None) is not None


def _import_file(path: Path) -> ModuleType:
    source, path = read_text(path), path.resolve()
    packages: list[str] = []
    root = path.parent
    while (root / "__init__.py").exists() and root.name.isidentifier():
        packages.insert(0, root.name)
        root = root.parent
    # As for a script, its neighbours are importable; and so is the package it is part of.
    sys.path[:0] = [str(root)] if packages else [str(path.parent)]
    sys.path += [str(path.parent), str(Path.cwd())]
    stem = re.sub(r"\W", "_", path.stem)
    module = ModuleType(".".join([*packages, stem]) if packages else f"dropcheck_target_{stem}")
    module.__file__, module.__package__ = str(path), ".".join(packages)
    sys.modules[module.__name__] = module
    # Compiled afresh: cached bytecode can miss an edit made within the same second.
    exec(compile(source, str(path), "exec", dont_inherit=True), vars(module))
    return module


def _load_error(error: BaseException, entry: metadata.EntryPoint | None) -> SetupError:
    if isinstance(error, ModuleNotFoundError):
        needed = missing_requirements(entry) if entry else []
        return SetupError(
            f"The module {error.name!r} is not installed.",
            f"Run `pip install {' '.join(needed)}`."
            if needed
            else f"Check its spelling, or install it for {sys.executable}.",
        )
    if isinstance(error, SyntaxError):
        cause, place = f"SyntaxError: {error.msg}", f"{error.filename}, line {error.lineno}"
    else:
        cause = one_line(traceback.format_exception_only(error)[0])[:400]
        frames = traceback.extract_tb(error.__traceback__)
        frame = next(f for f in reversed(frames) if not f.filename.startswith("<"))
        place = f"{frame.filename}, line {frame.lineno}"
    return SetupError(f"Loading it raised {cause}", f"Mend the error at {place}.")


def missing_requirements(entry: metadata.EntryPoint) -> list[str]:
    """What the entry point's extras ask for and is not installed, quoted for a shell."""
    # Not `entry.extras`, which splits a name at its hyphens.
    extras = re.findall(r"[\w.-]+", entry.value.partition("[")[2])
    declared = map(Requirement, (entry.dist.requires if entry.dist else None) or ())
    return [
        shlex.quote(str(needed).partition(";")[0])
        for needed in declared
        if needed.marker
        and any(needed.marker.evaluate({"extra": extra}) for extra in extras)
        and not _installed(needed)
    ]


def _installed(requirement: Requirement) -> bool:
    try:
        return requirement.specifier.contains(metadata.version(requirement.name), prereleases=True)
    except metadata.PackageNotFoundError:
        return False
