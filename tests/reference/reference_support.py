"""What the reference tests share: strategies, bit comparison, and running other processes."""

import os
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
from hypothesis import settings
from hypothesis import strategies as st

from dropcheck.dtypes import DTYPES, bits
from dropcheck.reference.build import SOURCES, find_compiler

HERE = Path(__file__).parent

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=300)

seeds = st.integers(0, 2**64 - 1)
scalings = st.sampled_from(["upscale", "downscale", "alpha"])
probabilities = st.floats(0.01, 0.99) | st.floats(0, 1) | st.sampled_from([0, 1, 1 - 2**-34])
# The word index passes 32 bits at 2**32, the block counter at 2**34, and the stream wraps at 2**64.
offsets = st.integers(0, 2**64) | st.builds(
    lambda edge, before: edge - before,
    st.sampled_from([2**32, 2**34, 2**64]),
    st.integers(0, 300),
)
# On and around the edges of a mask byte, a tile and a chunk.
sizes = st.integers(0, 5000) | st.builds(
    lambda edge, step: edge + step, st.sampled_from([8, 64, 128, 1024, 2048]), st.integers(-8, 8)
)


def special_values(dtype):
    info = ml_dtypes.finfo(dtype)
    values = [0, np.inf, np.nan, info.max, info.tiny, info.smallest_subnormal]
    positive = np.array(values, dtype)
    signalling_nan = (bits(positive[1:2]) + 1).view(dtype)
    return np.concatenate([positive, -positive, signalling_nan])


def awkward_array(dtype, size, seed=0):
    """Random bit patterns, a quarter of them replaced by special values."""
    rng = np.random.default_rng(seed)
    x = np.frombuffer(rng.bytes(size * dtype.itemsize), dtype).copy()
    special = rng.random(size) < 0.25
    bits(x)[special] = rng.choice(bits(special_values(dtype)), special.sum())
    return x


@st.composite
def arrays(draw):
    """Awkward values, starting at any alignment."""
    dtype = DTYPES[draw(st.sampled_from(list(DTYPES)))]
    skip = draw(st.integers(0, 3))
    return awkward_array(dtype, skip + draw(sizes), draw(st.integers(0, 999)))[skip:]


def assert_same_bits(actual, expected, label=""):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), label
    np.testing.assert_array_equal(bits(actual), bits(expected), label)


def every_operation(backend, x, p, seed, offset, scaling):
    y, packed = backend.forward(x, p, seed=seed, offset=offset, scaling=scaling)
    return {
        "y": y,
        "packed mask": packed,
        "keep_mask": backend.keep_mask(x.size, p, seed=seed, offset=offset),
        "backward": backend.backward(x[::-1], packed, p, scaling=scaling),
        "apply_mask": backend.apply_mask(x, bits(x) % 3 != 0, p, scaling=scaling),
        "infer": backend.infer(x, p, scaling=scaling),
    }


def assert_backends_agree(backends, baseline, *case):
    expected = every_operation(baseline, *case)
    for backend in backends:
        for name, actual in every_operation(backend, *case).items():
            assert_same_bits(actual, expected[name], f"{name} of {backend.name}")


def compile_cpp(source, output, *flags):
    command = [*find_compiler(), "-std=c++17", f"-I{SOURCES}", *flags, source, "-o", output]
    subprocess.run(command, check=True)
    return output


def start_python(*arguments, **environment):
    inherited = {k: v for k, v in os.environ.items() if k != "DROPCHECK_REFERENCE"}
    return subprocess.Popen(
        [sys.executable, *arguments],
        env=inherited | {name: str(value) for name, value in environment.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def run_python(*arguments, **environment):
    process = start_python(*arguments, **environment)
    output = process.communicate()
    return subprocess.CompletedProcess(process.args, process.returncode, *output)
