"""The reference's bandwidth under several launch settings, beside a device copy and torch's kernel.

Each figure counts one read and one write of every element, and no mask. It is the median of 15
calls, each with its launch and its wait.
"""

import argparse
import json
import statistics
import timeit
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from dropcheck.adapter import DTYPES, Array, Timed
from dropcheck.reference.device import MAX_BLOCKS, THREADS, Gpu
from dropcheck.reference.gpu import CudaBackend

P = 0.3
GOAL = 0.9
THREAD_COUNTS = (128, 256, 512, 1024)
# Threads for each multiprocessor: as many as float32's registers allow at once, then four times
# that. None is a thread for each eight elements.
LOADS = (1536, 6144, None)

Row = dict[str, Any]


def gigabytes_a_second(call: Timed, x: Array) -> float:
    call()
    return 2 * x.nbytes / statistics.median(timeit.repeat(call, number=1, repeat=15)) / 1e9


def device_copy(gpu: Gpu, x: Array) -> Timed:
    source, target = gpu.upload(x), gpu.allocate(x.nbytes)
    return lambda: (source.copy_to(target, stream=gpu.stream), gpu.stream.sync())


def reference_rows(gpu: Gpu, x: Array) -> Iterator[Row]:
    for threads, load in product(THREAD_COUNTS, LOADS):
        blocks = gpu.multiprocessors * (load // threads) if load else MAX_BLOCKS
        backend = CudaBackend(Gpu(blocks=blocks, threads=threads))
        default = (blocks, threads) == (MAX_BLOCKS, THREADS)
        name = f"reference, {blocks if load else 'any number of'} blocks of {threads}"
        yield row(name + " (default)" * default, x, *backend.benchmark(x, P))


def torch_rows(device: str, x: Array) -> Iterator[Row]:
    from dropcheck_adapters.torch.targets import Functional

    adapter = Functional()
    adapter.use_device(device)
    yield row(f"torch on {device}", x, *adapter.prepare_benchmark(x, P)[:2])


def row(name: str, x: Array, forward: Timed, backward: Timed | None = None) -> Row:
    return {
        "name": name,
        "dtype": x.dtype.name,
        "forward": gigabytes_a_second(forward, x),
        "backward": backward and gigabytes_a_second(backward, x),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--elements", type=int, default=1 << 28)
    parser.add_argument("--torch-device", default="cuda")
    parser.add_argument("--json", type=Path, required=True)
    options = parser.parse_args()
    gpu, rows = Gpu(), []
    inputs = [np.ones(options.elements, DTYPES[name]) for name in ("float32", "bfloat16")]
    copies = {x.dtype.name: row("device copy", x, device_copy(gpu, x)) for x in inputs}
    measures: list[Callable[[Array], Iterator[Row]]] = [
        lambda x: iter([copies[x.dtype.name]]),
        lambda x: reference_rows(gpu, x),
        lambda x: torch_rows(options.torch_device, x),
    ]

    print(f"{options.elements:,} elements on {gpu.name}; GB/s forward, then backward")
    for measure, x in product(measures, inputs):
        for found in measure(x):
            found["of_copy"] = found["forward"] / copies[found["dtype"]]["forward"]
            rows.append(found)
            backward = f"{found['backward']:8.0f}" if found["backward"] else ""
            print(
                f"{found['dtype']:10}{found['name']:52}{found['forward']:8.0f}"
                f"{found['of_copy']:6.0%} of a copy{backward}"
            )
            # Written as it grows, so that a failure of torch's loses none of the others.
            figures = {"device": gpu.name, "elements": options.elements, "rows": rows}
            options.json.write_text(json.dumps(figures, indent=1))
    ours = [r for r in rows if r["dtype"] == "float32" and r["name"].startswith("reference")]
    best = max(ours, key=lambda r: r["forward"])
    print(f"Best in float32: {best['name']}, at {best['of_copy']:.0%}. The goal is {GOAL:.0%}.")


if __name__ == "__main__":
    main()
