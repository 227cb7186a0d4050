"""Decides which columns the runs make, and gives each a link that outlives a rebuild."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from urllib.parse import quote

from dropcheck_reports.record import Result, Run, Target


@dataclass(eq=False)
class Column:
    """A target in one run, or in several that share out its checks."""

    target: Target
    runs: list[Run]
    results: dict[str, list[Result]]
    """By check."""
    unseen_issues: list[str]
    framework: str
    qualifiers: dict[str, str] = field(default_factory=dict)
    """What sets it apart from other columns of the same name."""

    @property
    def complete(self) -> bool:
        return all(run.complete for run in self.runs)

    @property
    def label(self) -> str:
        apart = ", ".join(value for value in self.qualifiers.values() if value)
        return f"{self.target.name} ({apart})" if apart else self.target.name

    def anchor(self, check: str = "") -> str:
        """Such as `torch/mask.rate` or `torch@2.9,cuda/mask.rate`; with no check, the column's."""
        apart = ",".join(_quote(value, ":+") for value in self.qualifiers.values())
        name = _quote(self.target.name, "/:") + (f"@{apart}" if self.qualifiers else "")
        return f"{name}/{_quote(check, '')}"


_QUALIFIERS: dict[str, Callable[[Column], str]] = {
    "version": lambda column: column.target.version,
    "device": lambda column: column.target.device,
    "profile": lambda column: column.target.profile,
    "platform": lambda column: column.runs[0].environment.platform,
    "processor": lambda column: column.runs[0].environment.processor,
}


def columns_of(runs: Sequence[Run]) -> list[Column]:
    """Grouped by framework, with the reference first."""
    namesakes: dict[str, list[Column]] = defaultdict(list)
    latest: dict[tuple[str, ...], Column] = {}
    for run in runs:
        for column in split_by_target(run):
            subject = _subject(column)
            if subject in latest and _complementary(latest[subject], column):
                _absorb(latest[subject], column)
            else:
                latest[subject] = column
                namesakes[column.target.name].append(column)
    for group in namesakes.values():
        _tell_apart(group)
    columns = [column for group in namesakes.values() for column in group]
    for column in columns:
        # A variant that never loaded cannot name its framework, but `torch-x` goes with `torch`.
        if not column.target.framework and (kin := namesakes.get(column.framework.split("-")[0])):
            column.framework = kin[0].framework
    home = {column.framework for column in namesakes.get("reference", ())}
    return sorted(
        columns,
        key=lambda c: (c.framework not in home, c.framework.lower(), c.framework, c.target.name),
    )


def split_by_target(run: Run) -> Iterator[Column]:
    targets = {target.name: target for target in run.targets}
    results: dict[str, dict[str, list[Result]]] = defaultdict(dict)
    for result in run.results:
        results[result.target].setdefault(result.check, []).append(result)
    for name in {**targets, **results}:
        target = targets.get(name) or Target(name=name, profile=run.environment.profile)
        only_timed = run.benchmarks and not run.results and not target.not_run
        if not only_timed:
            yield Column(
                target, [run], results[name], target.unseen_issues, target.framework or name
            )


def _subject(column: Column) -> tuple[str, ...]:
    """Equal for the same target, tested as thoroughly, on the same kind of machine."""
    target, machine = column.target, column.runs[0].environment
    what = target.name, target.version, target.device, repr(target.traits), target.not_run
    return *what, target.profile, machine.platform, machine.processor


def _complementary(one: Column, other: Column) -> bool:
    """Two verdicts on the same thing stay side by side, so that neither can hide the other."""
    return not any(
        old.dtype == new.dtype
        for check, results in other.results.items()
        for new in results
        for old in one.results.get(check, ())
    )


def _absorb(column: Column, other: Column) -> None:
    column.runs += other.runs
    column.unseen_issues = list(dict.fromkeys(column.unseen_issues + other.unseen_issues))
    for check, results in other.results.items():
        column.results.setdefault(check, []).extend(results)


def _tell_apart(group: list[Column]) -> None:
    def signatures() -> list[tuple[str, ...]]:
        return [tuple(column.qualifiers.values()) for column in group]

    for name, read in _QUALIFIERS.items():
        before = signatures()
        if len(set(zip(before, map(read, group), strict=True))) > len(set(before)):
            for column in group:
                column.qualifiers[name] = read(column)
    seen: Counter[tuple[str, ...]] = Counter()
    for column, signature in zip(group, signatures(), strict=True):
        seen[signature] += 1
        if seen[signature] > 1:
            column.qualifiers["repeat"] = f"run-{seen[signature]}"


def _quote(text: str, safe: str) -> str:
    return quote(text, safe=safe, errors="surrogatepass")
