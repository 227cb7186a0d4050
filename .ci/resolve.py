"""Resolves every tox environment from the index's metadata alone, for each kind of machine.

An install can hide a conflict: a CPU build of torch lacks the dependencies of the ordinary wheel.
"""

import configparser
import subprocess
import sys
from itertools import product

PLATFORMS = ("x86_64-manylinux_2_35", "aarch64-manylinux_2_35")
COMPILE = "uv pip compile - pyproject.toml --quiet --only-binary=:all: --python-version=3.11"


def main() -> int:
    shown = subprocess.check_output(["tox", "config", "-qq", "-e", "ALL", "-k", "deps"], text=True)
    config = configparser.ConfigParser(interpolation=None)
    config.read_string(shown)
    environments = {name: section["deps"] for name, section in config.items() if "deps" in section}
    failed = False
    for (name, deps), platform in product(environments.items(), PLATFORMS):
        resolved = subprocess.run(
            [*COMPILE.split(), f"--python-platform={platform}"],
            input=deps,
            stdout=subprocess.DEVNULL,
            text=True,
        )
        outcome = "does not resolve" if resolved.returncode else "resolves"
        print(f"{name.removeprefix('testenv:')} {outcome} on {platform}", flush=True)
        failed |= resolved.returncode != 0
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
