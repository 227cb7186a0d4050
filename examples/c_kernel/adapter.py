"""A C kernel through ctypes.

cc -O2 -shared -fPIC examples/c_kernel/dropout.c -o examples/c_kernel/dropout.so
dropcheck run examples/c_kernel/adapter.py:MyDropout
"""

from ctypes import CDLL, c_double, c_size_t, c_uint64
from pathlib import Path

import numpy as np

library = CDLL(str(Path(__file__).with_name("dropout.so")))


def launch(kernel, source, mask, p):
    source, result = np.asarray(source, order="C"), np.empty(source.shape, np.float32)
    kernel(source.ctypes, result.ctypes, mask.ctypes, c_size_t(source.size), c_double(p))
    return result


class MyDropout:
    def seed(self, seed):
        library.dropout_seed(c_uint64(seed))

    def forward(self, x, p, training):
        if not 0 <= p <= 1:
            raise ValueError(f"p must be in [0, 1], not {p}")
        if not training or p == 0:
            return x, None
        mask = np.empty(x.size, np.uint8)
        return launch(library.dropout_forward, x, mask, p), (mask, p)

    def backward(self, saved, dy):
        return dy if saved is None else launch(library.dropout_backward, dy, *saved)
