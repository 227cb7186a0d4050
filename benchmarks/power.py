"""Plants a fault of exactly the size that a pass says it would catch, and counts the catches."""

import argparse
import sys
from functools import partial
from pathlib import Path
from threading import Lock

import numpy as np
from msgspec.structs import replace

from dropcheck import reference
from dropcheck.checks import CHECKS
from dropcheck.dtypes import DTYPES

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import search_of, subject_of
from zoo.base import Kernel


class Planted(Kernel):
    """Correct but for `fault(self, numbers, x, p)`, which returns the mask."""

    dtypes = tuple(DTYPES)
    thread_safe = True
    lock = Lock()

    def __init__(self, fault=None, effect=0.0):
        self.fault, self.effect = fault, effect

    def seed(self, seed):
        super().seed(seed)
        self.history = []

    def draw(self, x, p):
        if self.fault is None:
            return super().draw(x, p)
        with self.lock:
            return self.fault(self, x, p).reshape(x.shape)

    def output(self, x, keep, p):
        # Only the mask is under test, and NumPy's half-precision arithmetic is slow.
        return reference.apply_mask(x, keep, p)

    def echo(self, numbers, source, gain=1):
        """Each number is replaced by its source with probability `effect`, times `gain`."""
        np.copyto(numbers, source, where=self.uniform(numbers.size) < self.effect * gain)


def rate(kernel, x, p):
    return reference.keep_mask(x.size, p + kernel.effect, seed=int(kernel.rng.integers(1 << 63)))


def one_position(kernel, x, p):
    numbers = kernel.uniform(x.size)
    numbers[7] -= kernel.effect
    return numbers >= p


def lag(kernel, x, p, share):
    numbers, distance = kernel.uniform(x.size), max(int(x.size * share), 1)
    kernel.echo(numbers[distance:], numbers[:-distance].copy())
    return numbers >= p


def earlier_call(kernel, x, p, back=1, shifted=False):
    numbers, shift = kernel.uniform(x.size), x.size // 2 * shifted
    if len(kernel.history) >= back:
        kernel.echo(numbers[shift:], kernel.history[-back][: x.size - shift])
    kernel.history.append(numbers)
    return numbers >= p


def call_at_another_p(kernel, x, p):
    numbers, half = kernel.uniform(x.size), x.size // 2
    if len(kernel.history) % 2:
        earlier, smaller_p = kernel.history[-1]
        # The same numbers under two thresholds give masks that are only partly correlated.
        gain = (p * (1 - smaller_p) / (smaller_p * (1 - p))) ** 0.5
        kernel.echo(numbers[half:], earlier[:half], gain)
    kernel.history.append((numbers, p))
    return numbers >= p


def one_call_in_64(kernel, x, p):
    numbers = kernel.uniform(x.size)
    if len(kernel.history) % 64 == 1:
        kernel.echo(numbers, kernel.history[-1])
    kernel.history.append(numbers)
    return numbers >= p


def parity(kernel, x, p):
    keep = kernel.uniform(x.size) >= p
    kernel.echo(keep[2::16], keep[0::16] ^ keep[1::16])
    return keep


def wandering(kernel, x, p):
    spread = (kernel.effect * p * (1 - p) / x.size) ** 0.5
    return kernel.uniform(x.size) >= kernel.rng.normal(p, spread)


def sign(kernel, x, p):
    tilt = kernel.effect * (p * (1 - p)) ** 0.5
    return kernel.uniform(x.size) >= p + tilt * np.sign(x).ravel()


def common_to_all_seeds(kernel, x, p):
    numbers, common = (
        kernel.uniform(x.size),
        np.random.default_rng(kernel.calls).random((2, x.size)),
    )
    return np.where(common[0] < kernel.effect, common[1], numbers) >= p


def few_streams(kernel, x, p):
    stream = np.random.default_rng(int(kernel.rng.integers(kernel.effect)))
    return stream.random(x.size) >= p


FAULTS = {
    "mask.position": one_position,
    "mask.axes": partial(lag, share=0),
    "mask.lags": partial(lag, share=1 / 3),
    "mask.patterns": parity,
    "mask.dispersion": wandering,
    "mask.calls": earlier_call,
    "mask.shifted": partial(earlier_call, shifted=True),
    "mask.mixed": call_at_another_p,
    "mask.stream": partial(earlier_call, back=23_000),
    "mask.data": sign,
    "seed.independent": common_to_all_seeds,
    "seed.distinct": few_streams,
    "seed.concurrent": one_call_in_64,
}


def catches(check, case, kernel, dtype, trials):
    """How often the case that states the power fails, each time under other seeds."""
    caught = 0
    first = list(DTYPES).index(dtype) * trials
    for trial in range(first, first + trials):
        pair = {"other_seed": trial << 16 | 1} if hasattr(case, "other_seed") else {}
        seeded = replace(case, seed=trial << 16, **pair)
        caught += bool(check.judge(subject_of(kernel, dtype), seeded).violations)
    return f"{caught}/{trials}"


def explicit_cases(check, dtype):
    return check.cases.explicit(search_of(Planted(), check.id, dtype, profile="default").budget)


def main(trials, only):
    check = CHECKS["mask.rate"]
    for dtype in DTYPES if check.id in only else ():
        for case in list(explicit_cases(check, dtype))[:4]:
            caught = catches(check, case, Planted(rate, 0.001), dtype, trials)
            print(f"mask.rate, {dtype}, p={case.p}: a bias of 0.001: {caught}", flush=True)
    for check_id in (name for name in FAULTS if name in only):
        check, fault = CHECKS[check_id], FAULTS[check_id]
        case = next(iter(explicit_cases(check, "float32")))
        power = check.measure(subject_of(Planted()), case).power
        share = 10 if check_id == "mask.stream" else 1  # Its trials take seconds each.
        caught = catches(check, case, Planted(fault, power.effect), "float32", trials // share)
        print(f"{check_id}: {power.what.format(f'{power.effect:.2g}')}: {caught}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--only", nargs="+", choices=["mask.rate", *FAULTS], default=CHECKS)
    arguments = parser.parse_args()
    main(arguments.trials, arguments.only)
