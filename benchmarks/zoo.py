"""Runs the zoo at many seeds: `faulty` must always be caught, and `correct` never accused."""

import argparse
import sys
from collections import Counter
from itertools import cycle, islice
from pathlib import Path

import dropcheck

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import zoo


def faulty(seeds: range, kernels: str) -> int:
    targets = {target: check for target, check in zoo.faulty().items() if kernels in target}
    missed = 0
    for target, check in targets.items():
        runs = [dropcheck.run(target, seed=s, only=check, fail_fast=True, huge=True) for s in seeds]
        caught = [run.failures[0].message for run in runs if run.failures]
        missed += len(runs) - len(caught)
        print(f"{len(caught)}/{len(runs)} {check} {zoo.short_name(target)}: {caught[:1]}")
    print(f"{len(targets)} faulty kernels at {len(seeds)} seeds: {missed} missed")
    return missed


def correct(seeds: range, kernels: str, profile: str) -> int:
    targets = [target for target in zoo.correct() if kernels in target]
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
