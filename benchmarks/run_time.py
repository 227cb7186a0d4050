"""Times whole runs of the command, with the peak memory of the largest process."""

import os
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

ZOO = Path(__file__).parents[1] / "tests/zoo"
BROKEN = """
import os
from numpy_adapter import MyDropout

class Wrong(MyDropout):
    def forward(self, x, p, training):
        return super().forward(x[()] * 2, p / 2 if 0 <= p <= 1 else p, True)

class Crashing(MyDropout):
    def backward(self, saved, dy):
        os.abort()
"""


def dropcheck(*arguments):
    started = time.perf_counter()
    command = [sys.executable, "-m", "dropcheck", *arguments]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    return time.perf_counter() - started, usage.ru_maxrss / 1024, os.waitstatus_to_exitcode(status)


def main():
    dropcheck("init", "numpy_adapter.py")
    Path("broken.py").write_text(BROKEN)
    starter = "numpy_adapter.py:MyDropout"
    runs = [(starter, "default"), (starter, "quick"), (starter, "deep")]
    runs += [("broken.py:Wrong", "default"), ("broken.py:Crashing", "default")]
    runs += [(f"{ZOO}/grad.py:SecondChunkUsesTheFirstMask", "default")]
    runs += [("torch", "default")] if find_spec("torch") else []
    first = None
    for target, profile in runs:
        seconds, megabytes, status = dropcheck("run", target, "--profile", profile, "--seed", "1")
        first = first or seconds
        name = target.rpartition(":")[2]
        print(f"{name}, {profile}: {seconds:.1f} s ({seconds / first:.2f} of the first)", end="")
        print(f", {megabytes:.0f} MB, exit {status}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main()
