"""Lays every fault of the zoo over real frameworks, and lists what their known issues hide."""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from overlay import faults_at_risk, is_caught
from zoo.base import Kernel


def hidden_faults(target: str, kernels: str, seed: int, control: bool) -> list[str]:
    faults = {name: pair for name, pair in faults_at_risk(target).items() if kernels in name}
    if not faults:
        sys.exit(f"No fault with {kernels!r} in its name is at risk under {target}'s known issues.")
    checks = {check for fault, check in faults.values() if issubclass(fault, Kernel)}
    for check in sorted(checks) if control else ():
        if is_caught(Kernel, target, check, seed=seed):
            sys.exit(
                f"{target} fails {check} with no fault laid over it, so a catch means nothing."
            )
    hidden = []
    for name, (fault, check) in faults.items():
        # Most faults show in the quick profile, at a fraction of the cost.
        caught = any(is_caught(fault, target, check, p, seed) for p in ("quick", "default"))
        if caught:
            fate = "caught"
        elif is_caught(fault, target, check, seed=seed, alone=True):
            fate = "HIDDEN"
            hidden.append(name)
        else:
            fate = "beyond the target's traits:"
        print(f"{fate} {check} {name}", flush=True)
    print(f"{target}: {len(hidden)} of {len(faults)} hidden from their own check: {hidden}")
    return hidden


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="+", help="built-in targets that have known issues")
    parser.add_argument("--kernels", default="", help="only faults whose name holds this text")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--no-control", action="store_true", help="skip the run with no fault")
    args = parser.parse_args()
    for name in args.targets:
        hidden_faults(name, args.kernels, args.seed, not args.no_control)
