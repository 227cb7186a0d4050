"""Known issues: failures that stay visible in reports but keep a run green."""

from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Annotated

from msgspec import Meta, Struct
from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from dropcheck_reports.record import KnownIssue, Severity

Scalar = bool | int | float | str
Text = Annotated[str, Meta(min_length=1)]


class _Entry(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    pass


class Range(_Entry, frozen=True, kw_only=True):
    min: int | float | None = None
    max: int | float | None = None
    multiple_of: Annotated[int, Meta(ge=1)] | None = None
    plus: list[Annotated[int, Meta(ge=0)]] = []
    """The remainders that `multiple_of` allows, in place of 0."""

    def __post_init__(self) -> None:
        if self.plus and max(self.plus) >= (self.multiple_of or 0):
            raise ValueError("`plus` needs a `multiple_of` above each of its numbers")


Condition = Scalar | list[Scalar] | Range


class Symptom(_Entry, frozen=True, kw_only=True):
    check: Text
    code: Text
    when: dict[str, Condition] = {}

    def unmet(self, facts: Mapping[str, object]) -> list[str]:
        """The names of the conditions that do not hold."""
        return [name for name, rule in self.when.items() if not holds(rule, facts.get(name))]


class Issue(_Entry, frozen=True, kw_only=True):
    id: Text
    title: str = ""
    severity: Severity | None = None
    reason: Text
    targets: list[str] = []
    devices: list[Text] = []
    versions: str = ""
    link: str = ""
    snippet: str = ""
    symptom: Annotated[list[Symptom], Meta(min_length=1)]

    def names(self, target: str) -> bool:
        return not self.targets or any(
            target.lower() == glob.lower() or fnmatchcase(target.lower(), glob.lower())
            for glob in self.targets
        )

    def runs_on(self, device: str) -> bool:
        """`cuda` stands for every card, and `cuda:1` for that one."""
        names = {device.lower(), device.lower().partition(":")[0]}
        return not self.devices or any(wanted.lower() in names for wanted in self.devices)

    def covers(self, version: str) -> bool:
        if not self.versions:
            return True
        try:
            return SpecifierSet(self.versions).contains(Version(version), prereleases=True)
        except InvalidVersion:
            return False

    def summary(self) -> KnownIssue:
        return KnownIssue(
            id=self.id,
            reason=self.reason,
            versions=self.versions,
            link=self.link,
            title=self.title,
            severity=self.severity,
            snippet=self.snippet,
            devices=tuple(self.devices),
        )


def holds(rule: Condition, fact: object) -> bool:
    if isinstance(rule, Range):
        return (
            isinstance(fact, int | float)
            and (rule.min is None or fact >= rule.min)
            and (rule.max is None or fact <= rule.max)
            and (rule.multiple_of is None or fact % rule.multiple_of in (rule.plus or [0]))
        )
    # A list is a choice of values, unless the fact is a list itself, as a shape is.
    if isinstance(rule, list) and not isinstance(fact, list):
        return any(holds(choice, fact) for choice in rule)
    if isinstance(rule, str) and isinstance(fact, str):
        return rule.lower() == fact.lower()
    return rule == fact


class Match(Struct, frozen=True):
    """The entry that excuses a failure, or else why those that name it do not."""

    issue: KnownIssue | None = None
    symptom: Symptom | None = None
    notes: list[str] = []


def match(
    issues: Iterable[Issue], version: str, check: str, code: str, facts: Mapping[str, object]
) -> Match:
    notes = []
    for issue in issues:
        for symptom in issue.symptom:
            if (symptom.check, symptom.code.lower()) != (check, code.lower()):
                continue
            if unmet := symptom.unmet(facts):
                here = ", ".join(f"{name} is {facts.get(name, 'not defined')}" for name in unmet)
                notes.append(f"Known issue {issue.id} does not match this case: {here}.")
            elif not issue.covers(version):
                notes.append(
                    f"Known issue {issue.id} matches, but only in versions {issue.versions}; "
                    f"this is {version or 'an undeclared version'}."
                )
            else:
                return Match(issue.summary(), symptom)
    return Match(notes=notes)
