"""Runs the zoo at many seeds: `faulty` must always be caught, and `correct` never accused."""

import argparse
import sys
from collections import Counter
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import dropcheck

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import zoo


def caught(target: str, kernel: Any, seed: int) -> str:
    """What the kernel's check said of its fault, or nothing if it missed it."""
    profile = getattr(kernel, "profile", "default")
    run = dropcheck.run(
        target, seed=seed, only=kernel.caught_by, profile=profile, fail_fast=True, huge=True
    )
    observation = getattr(kernel, "observation", None)
    return next((r.message for r in run.results if r.findings or r.observation == observation), "")


def faulty(seeds: range, kernels: str) -> int:
    targets = {target: kernel for target, kernel in zoo.faulty().items() if kernels in target}
    missed = 0
    for target, kernel in targets.items():
        said = [message for seed in seeds if (message := caught(target, kernel, seed))]
        missed += len(seeds) - len(said)
        print(f"{len(said)}/{len(seeds)} {kernel.caught_by} {kernel.__name__}: {said[:1]}")
    print(f"{len(targets)} faulty kernels at {len(seeds)} seeds: {missed} missed")
    return missed


def correct(seeds: range, kernels: str, profile: str) -> int:
    targets = [target for target in zoo.correct_targets() if kernels in target]
    runs: Counter[str] = Counter()
    alarms = 0
    for seed, target in zip(seeds, islice(cycle(targets), len(seeds)), strict=True):
        runs[zoo.short_name(target)] += 1
        for result in dropcheck.run(target, seed=seed, profile=profile).failures:
            alarms += 1
            print(f"seed {seed}, {zoo.short_name(target)}, {result.label}: {result.message}")
    print(f"{runs.total()} whole {profile} runs, {dict(runs)}: {alarms} alarms")
    return alarms


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["faulty", "correct"])
    parser.add_argument("--seeds", type=int, default=5, help="how many")
    parser.add_argument("--first", type=int, default=1, help="the first seed")
    parser.add_argument("--kernels", default="", help="only targets whose name holds this text")
    parser.add_argument("--profile", default="quick", help="for the correct kernels")
    args = parser.parse_args()
    seeds = range(args.first, args.first + args.seeds)
    if args.kind == "faulty":
        sys.exit(bool(faulty(seeds, args.kernels)))
    sys.exit(bool(correct(seeds, args.kernels, args.profile)))
