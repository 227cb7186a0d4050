"""All that crosses between the parent and the child. Arrays never do."""

from typing import Any

from msgspec import Struct

from dropcheck.adapter.description import Description
from dropcheck.adapter.naming import TargetRef
from dropcheck.inputs.cases import Call
from dropcheck.known_issues.matching import Issue, Symptom
from dropcheck_reports.record import Result, Timing


class _Message(Struct, frozen=True, tag=True):
    pass


class Load(_Message, frozen=True):
    target: TargetRef
    device: str | None
    timeout: float
    path: list[str]
    folder: str


class Cell(_Message, frozen=True):
    """Run one check in one dtype."""

    check: str
    dtype: str | None
    seed: int
    profile: str
    issues: list[Issue] = []
    recorded: list[dict[str, Any]] = []
    """Cases to try before the search."""
    search: bool = True
    avoid: list[Symptom] = []
    """Known crashes, whose cases must be skipped for the search to go on."""


class Survey(_Message, frozen=True):
    """Try all of a cell's cases, and describe those that fail."""

    cell: Cell


class Digest(_Message, frozen=True):
    """Digest the masks of these calls. A worker sends it to have a new process do so."""

    dtype: str
    calls: list[Call]


class Bench(_Message, frozen=True):
    shape: list[int]
    dtype: str
    threads: int


class Loaded(_Message, frozen=True):
    description: Description
    reference: str


class Refused(_Message, frozen=True):
    message: str
    hint: str


class Starting(_Message, frozen=True):
    """Sent before each case, so that a crash can be laid at its door."""

    case: dict[str, Any]


class Judged(_Message, frozen=True):
    result: Result


class Surveyed(_Message, frozen=True):
    symptoms: list[Symptom]


class Digests(_Message, frozen=True):
    digests: list[str]


class Measured(_Message, frozen=True):
    timing: Timing


Request = Load | Cell | Survey | Digest | Bench
Reply = Loaded | Refused | Starting | Judged | Surveyed | Digests | Measured | Digest
