"""Chooses the cases that a search must skip to get past a known crash."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from dropcheck.known_issues.matching import Symptom

# Each costs a new process, and a search that starts again from its first case.
_MOST_SIZES = 6


def cases_to_skip(
    symptom: Symptom | None, facts: Mapping[str, object], skipped: Sequence[Symptom]
) -> Symptom | None:
    """What to skip from now on as well, or None if the search cannot go on.

    Skipping all that a symptom with no conditions covers would switch its cell off, so at
    first only the sizes that did crash are skipped.
    """
    if symptom is None or symptom in skipped:
        return None
    size = facts.get("size")
    worth_trying = symptom.unconditional and symptom.code != "hung" and len(skipped) < _MOST_SIZES
    if worth_trying and isinstance(size, int):
        return replace(symptom, when={"size": size})
    return symptom
