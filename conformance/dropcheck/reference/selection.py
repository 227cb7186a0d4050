"""Which back end serves."""

import functools
import os
import sys

from dropcheck.errors import SetupError
from dropcheck.reference.backend import Backend
from dropcheck.reference.host import HostBackend
from dropcheck.reference.model import NumpyBackend

def cpu_backend(threads: int = 1) -> Backend:
    try:
        return HostBackend(threads=threads)
    except SetupError as error:
        print(error, file=sys.stderr)
        return NumpyBackend()


def cuda_backend() -> Backend:
    raise SetupError("the reference has no CUDA back end")


@functools.cache
def oracle() -> Backend:
    return cpu_backend()
