"""Compiles the host library on first use, into a cache that concurrent runs can share."""

import contextlib
import ctypes
import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import platformdirs

from dropcheck.errors import SetupError

SOURCES = Path(__file__).parent / "csrc"
FLAGS = (
    *("-std=c++17", "-O2", "-fPIC", "-shared", "-pthread"),
    # A fused multiply-add would skip one of the documented roundings.
    "-ffp-contract=off",
    # A framework in the same process must not lend the kernel a function of the same name.
    "-fvisibility=hidden",
)

_COMPILERS = ("c++", "g++", "clang++")
_COMPILE_SECONDS = 300
_HINT = "Install g++ or clang++, or set CXX to a C++17 compiler."


def load_library() -> ctypes.CDLL:
    """The host library, from the cache if it is there and intact, and otherwise newly built."""
    compiler = find_compiler()
    cache, key = _cache_directory(), _cache_key(compiler)
    for entry in _intact_entries(cache, key):
        with contextlib.suppress(OSError):
            return ctypes.CDLL(str(entry))
    try:
        # A loaded library outlives its file, so a cache that cannot be written costs only time.
        with tempfile.TemporaryDirectory(prefix="dropcheck-", ignore_cleanup_errors=True) as folder:
            built = Path(folder, f"host-{key}.so")
            compile_library(compiler, built)
            with contextlib.suppress(OSError):
                return ctypes.CDLL(str(_publish(built, cache, key)))
            return ctypes.CDLL(str(built))
    except OSError as error:
        raise SetupError(f"the reference kernel cannot be loaded: {error}", hint=_HINT) from error


def find_compiler() -> list[str]:
    """The compiler's command: $CXX, which may carry arguments, or else the first on the PATH."""
    chosen = os.environ.get("CXX", "").strip()
    for candidate in [chosen] if chosen else _COMPILERS:
        try:
            program, *arguments = shlex.split(candidate)
        except ValueError as error:
            raise SetupError(f"CXX={chosen} is not a command: {error}", hint=_HINT) from error
        if path := shutil.which(program):
            return [path, *arguments]
    raise SetupError(f"no C++ compiler found{f' at CXX={chosen}' if chosen else ''}", hint=_HINT)


def compile_library(compiler: Sequence[str], output: Path) -> None:
    """Build the host library at `output`."""
    command = [*compiler, *FLAGS, str(SOURCES / "host.cpp"), "-o", str(output)]
    try:
        run = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_COMPILE_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise SetupError(f"{compiler[0]} did not run: {error}", hint=_HINT) from error
    if run.returncode != 0:
        errors = (line for line in run.stderr.splitlines() if "error:" in line)
        reason = next(errors, f"exit status {run.returncode}")
        raise SetupError(f"{compiler[0]} cannot build the reference kernel: {reason}", hint=_HINT)


def _cache_directory() -> Path:
    chosen = os.environ.get("DROPCHECK_CACHE") or platformdirs.user_cache_dir("dropcheck")
    return Path(chosen).absolute()


def _cache_key(compiler: Sequence[str]) -> str:
    # Size and date identify the compiler without the cost of running it. The architecture is all
    # that matters of the CPU, because the library picks its vector instructions when it runs.
    program = Path(compiler[0]).resolve()
    status = program.stat()
    toolchain = (str(program), status.st_size, status.st_mtime_ns, *compiler[1:], *FLAGS)
    sources = [(path.name, path.read_bytes()) for path in sorted(SOURCES.glob("*.*"))]
    return _digest(repr((sources, toolchain, sys.platform, platform.machine())).encode())


def _entry_name(key: str, content: bytes) -> str:
    # Loading a damaged library can kill the process, so an entry's name carries its checksum.
    return f"host-{key}-{_digest(content)}.so"


def _intact_entries(cache: Path, key: str) -> list[Path]:
    intact = []
    with contextlib.suppress(OSError):
        for entry in cache.glob(f"host-{key}-*.so"):
            with contextlib.suppress(OSError):
                if entry.name == _entry_name(key, entry.read_bytes()):
                    intact.append(entry)
    return intact


def _publish(built: Path, cache: Path, key: str) -> Path:
    """Copy into the cache. The rename is atomic, so a reader never sees half a file."""
    entry = cache / _entry_name(key, built.read_bytes())
    cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache) as staging:
        Path(shutil.copy(built, staging)).replace(entry)
    return entry


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
