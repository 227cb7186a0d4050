"""What a pass says that it would have caught. This decides nothing."""

from dataclasses import dataclass

from dropcheck.stats import thresholds


@dataclass(frozen=True)
class Power:
    """The smallest effect that a statistic would catch 99% of the time."""

    effect: float
    what: str


def correlation_power(pairs: float, tests: int, where: str) -> Power:
    effect = thresholds.detectable(1 / max(pairs, 1), tests)
    return Power(min(effect, 1.0), f"a correlation of {{}} {where}")
