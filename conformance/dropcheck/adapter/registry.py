"""The targets that have a name of their own, and what each needs installed."""

import re
import shlex
from importlib import metadata

from packaging.requirements import Requirement

GROUP = "dropcheck.adapters"


def registered() -> dict[str, metadata.EntryPoint]:
    return {entry.name: entry for entry in metadata.entry_points(group=GROUP)}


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
