"""The checks, one module per chapter of docs/spec.md. Importing a module registers its checks."""

from dropcheck.checks import (  # noqa: F401
    grad,
    graph,
    graph_ernie,
    identity,
    mask_between,
    mask_meaning,
    mask_position,
    mask_rate,
    mask_within,
    seed_independence,
    seed_layers,
    seed_replay,
    values,
    values_unusual,
)
from dropcheck.checks.base import REGISTRY, Check
from dropcheck_reports.record import FAMILIES

_LEVELS = ("required", "advisory", "observed")
# The plainest check of each family runs first, so that `-x` stops at the clearest failure.
_LEADS = ("mask.rate", "mask.position", "seed.repeat")


def _order(check: Check) -> tuple[int, int, int]:
    lead = _LEADS.index(check.id) if check.id in _LEADS else len(_LEADS)
    return FAMILIES.index(check.summary().family), _LEVELS.index(check.level), lead


CHECKS: dict[str, Check] = {check.id: check for check in sorted(REGISTRY.values(), key=_order)}
