"""Runs the zoo of fused kernels at many seeds, in this process."""

import argparse
import sys
from pathlib import Path

from dropcheck.checks import CHECKS, examine

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import zoo_fused
from support import judge


def codes(kernel: type, check: str, profile: str, seed: int) -> list[str]:
    result = judge(kernel(), check, dtype=kernel.dtypes[0], profile=profile, seed=seed)
    return [finding.code for finding in result.findings]


def misjudged(seed: int) -> list[str]:
    """The faulty kernels that their check missed, and the correct ones that `fused` accused."""
    wrong = []
    for kernel in zoo_fused.faulty().values():
        check, code = kernel.caught_by
        if (found := codes(kernel, check, kernel.profile, seed)) != [code]:
            wrong.append(f"{kernel.__name__} gave {found} in {check}")
    for kernel in zoo_fused.correct_targets().values():
        description = examine(kernel())[1]
        for check in CHECKS.values():
            applies = check.id.startswith("fused.") and not check.obstacle(description)
            deserved = check.id == getattr(kernel, "warned_by", None)
            if applies and not deserved and (found := codes(kernel, check.id, "quick", seed)):
                wrong.append(f"{kernel.__name__} gave {found} in {check.id}")
    return wrong


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5, help="how many")
    print(f"{len(zoo_fused.faulty())} faulty and {len(zoo_fused.correct_targets())} correct")
    failed = False
    for seed in range(1, parser.parse_args().seeds + 1):
        wrong = misjudged(seed)
        failed |= bool(wrong)
        print(f"seed {seed}: {'; '.join(wrong) or 'all judged rightly'}", flush=True)
    sys.exit(failed)
