"""The targets of run_time.py, which puts them beside the starter that `dropcheck init` writes."""

import mmap
import os
import time
from functools import wraps
from pathlib import Path

from starter import MyDropout


class WrongGradient(MyDropout):
    def forward(self, x, p, training):
        self.kernel = MyDropout()
        self.kernel.rng = self.rng
        return self.kernel.forward(x, p, training)

    def backward(self, saved, dy):
        return dy if saved is None else dy * saved[1]


class WrongScale(MyDropout):
    def backward(self, saved, dy):
        return super().backward(saved and (saved[0], dy.dtype.type(1)), dy)


class WrongEvalMode(MyDropout):
    def forward(self, x, p, training):
        return super().forward(x, p, True)


class Clocked:
    """The starter, with the CPU time of its hooks added up in a file for each process."""

    def __init__(self):
        with Path(f"clocks/{os.getpid()}").open("w+b") as file:
            file.truncate(8)
            self.seconds = memoryview(mmap.mmap(file.fileno(), 8)).cast("d")
        kernel = MyDropout()
        self.seed, self.forward, self.backward = map(
            self.clocked, (kernel.seed, kernel.forward, kernel.backward)
        )

    def clocked(self, hook):
        @wraps(hook)
        def call(*arguments):
            started = time.thread_time()
            returned = hook(*arguments)
            self.seconds[0] += time.thread_time() - started
            return returned

        return call
