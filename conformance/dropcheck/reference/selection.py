"""Which back end serves."""

import functools

from dropcheck.errors import SetupError
from dropcheck.reference.backend import Backend
from dropcheck.reference.model import NumpyBackend


def cpu_backend(threads: int = 1) -> Backend:
    return NumpyBackend()


def cuda_backend() -> Backend:
    raise SetupError("the reference has no CUDA back end")


@functools.cache
def oracle() -> Backend:
    return cpu_backend()
