"""Installs this bundle beside itself, with no network, and tests on the GPU in stages.

Exit status: 0 every stage passed; 1 one did not; 2 nothing could be run; 130 interrupted.
Stages may be run a few at a time. The files in the output folder cover all that have run.
"""

import argparse
import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NoReturn

from stages import BUNDLE, Stage, stages

SITE = BUNDLE / "work" / "site"
REHEARSAL = "REHEARSAL on the CPU, with stand-ins. Nothing here says anything about a GPU."
# With the grace that follows it, a stage stays under eight minutes.
LIMIT_SECONDS, GRACE_SECONDS = 440, 30
PIP = "-m", "pip", "--isolated", "--disable-pip-version-check"
INSTALL = *PIP, "install", "--no-index", "--no-compile"
GPU_PROBE = "from dropcheck.reference.device import missing_requirement as m; exit(m())"


class Session:
    def __init__(self, rehearse: bool, out: Path) -> None:
        self.rehearse, self.out = rehearse, out.resolve()
        self.work = BUNDLE / "work" / ("rehearsal" if rehearse else "gpu")
        for folder in self.out, self.work / "cells", self.work / "outcomes":
            folder.mkdir(parents=True, exist_ok=True)
        self.log = self.out / "log.txt"
        self.environment = {
            **os.environ,
            "PYTHONPATH": _prepend(SITE, "PYTHONPATH"),
            "PYTHONUNBUFFERED": "1",
            "TRITON_INTERPRET": "0",
            # One check starts a second process, which needs memory on the GPU too.
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
            **({"CUDA_VISIBLE_DEVICES": ""} if rehearse else {}),
        }

    def say(self, text: str) -> None:
        print(text, flush=True)
        with self.log.open("a") as log:
            print(text, file=log)

    def give_up(self, text: str) -> NoReturn:
        reason = self.log.read_text(errors="replace").rpartition("\n$ ")[2].partition("\n")[2]
        print(f"{reason}error: {text}", file=sys.stderr)
        sys.exit(2)

    def python(
        self, *arguments: object, limit: float = LIMIT_SECONDS, extra: Mapping[str, str] = {}
    ) -> int | None:
        """Run Python with its output in the log. The status is None if the time ran out."""
        command = [sys.executable, *map(str, arguments)]
        with self.log.open("a") as log:
            print("\n$", *command, file=log, flush=True)
            process = subprocess.Popen(
                command,
                cwd=BUNDLE,
                env={**self.environment, **extra},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                process_group=0,
            )
        try:
            return process.wait(limit)
        except subprocess.TimeoutExpired:
            return None
        finally:
            _stop(process)

    def install(self) -> None:
        wheels = sorted(BUNDLE.glob("wheels/*.whl"))
        if not SITE.exists() or SITE.stat().st_mtime < max(w.stat().st_mtime for w in wheels):
            staging = SITE.with_name("installing")
            for folder in SITE, staging:
                shutil.rmtree(folder, ignore_errors=True)
            if self.python(*INSTALL, "--no-deps", "--target", staging, *wheels) != 0:
                version = "{}.{}".format(*sys.version_info)
                self.give_up(f"The wheels do not install. Were they built for Python {version}?")
            staging.rename(SITE)
        # This installs nothing. It only finds out whether every requirement is met.
        if self.python(*INSTALL, "--dry-run", "--break-system-packages", "dropcheck") != 0:
            self.say(f"warning: this Python lacks something that dropcheck needs; see {self.log}.")

    def prepare(self) -> None:
        self.install()
        self.python(*PIP, "list")
        if self.rehearse:
            self.say(REHEARSAL)
            if self.python("tests/stand_ins.py", self.work) != 0:
                self.give_up("The stand-ins do not build. They need a C++ compiler and cuda.h.")
        elif self.python("-c", GPU_PROBE) != 0:
            self.give_up("No GPU can be used. To try the bundle without one, add --rehearse.")

    def run(self, stage: Stage, limit: float) -> bool:
        """Whether the stage did not fail."""
        if self.rehearse and not stage.rehearsable:
            self._record(stage, "not rehearsed: it has no stand-in")
            return True
        folder = self.work / "cells" if stage.output == "cells" else self.out
        result = folder / f"{stage.name}.json"
        result.unlink(missing_ok=True)
        stand_ins = {
            "LD_LIBRARY_PATH": _prepend(self.work, "LD_LIBRARY_PATH"),
            "DROPCHECK_CUDNN": str(self.work / "libcudnn.so.9"),
        }
        extra = stand_ins if self.rehearse and stage.stand_ins else {}
        writes = [f"--json={result}"] if stage.output else []
        started, outcome = time.monotonic(), "interrupted"
        try:
            status = self.python(*stage.arguments, *writes, limit=limit, extra=extra)
            outcome = {0: "passed", None: "ran out of time"}.get(status, f"FAILED (exit {status})")
        finally:
            if self.rehearse and stage.output == "cells" and result.exists():
                label_as_rehearsal(result)
            self._record(stage, f"{outcome}, {time.monotonic() - started:.0f} s")
        return status == 0

    def publish(self, everything: Sequence[Stage]) -> None:
        lines = [REHEARSAL] if self.rehearse else []
        for stage in everything:
            outcome = self.work / "outcomes" / stage.name
            lines.append(outcome.read_text() if outcome.exists() else f"{stage.name:20}not run")
        (self.out / "summary.txt").write_text("\n".join(lines) + "\n")
        cells, page = sorted(self.work.glob("cells/*.json")), self.out / "report.html"
        with zipfile.ZipFile(self.out / "results.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            for path in cells:
                archive.write(path, path.name)
        page.unlink(missing_ok=True)
        if cells and self.python("-m", "dropcheck", "report", *cells, f"--html={page}") != 0:
            self.say("warning: the page could not be written; the log says why.")
        self.say(f"The results are in {self.out}")

    def _record(self, stage: Stage, outcome: str) -> None:
        line = f"{stage.name:20}{outcome}"
        (self.work / "outcomes" / stage.name).write_text(line)
        self.say(line)


def label_as_rehearsal(path: Path) -> None:
    """Rename the file's targets, so that no report made from it can pass for a GPU's."""
    record = json.loads(path.read_bytes())
    for target in record["targets"]:
        target |= {"name": f"{target['name']} (rehearsal)", "description": REHEARSAL}
    for result in record["results"]:
        result["target"] += " (rehearsal)"
    path.write_text(json.dumps(record))


def _prepend(folder: Path, variable: str) -> str:
    return os.pathsep.join(filter(None, [str(folder), os.environ.get(variable)]))


def _stop(process: "subprocess.Popen[bytes]") -> None:
    """Ask first, on which dropcheck still writes the cells that it has finished."""
    if process.poll() is None:
        process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(GRACE_SECONDS)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def main() -> int:
    names = [stage.name for stage in stages(rehearse=False)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stage", nargs="*", help=f"by default all: {', '.join(names)}")
    parser.add_argument("--rehearse", action="store_true", help="use stand-ins, and need no GPU")
    parser.add_argument("--out", type=Path, help="by default results/ or rehearsal/ in the bundle")
    parser.add_argument("--limit", type=float, default=LIMIT_SECONDS, help="seconds for a stage")
    parser.add_argument("--profile", default="quick", choices=["quick", "default", "deep"])
    parser.add_argument("--only", metavar="GLOB", help="run only these checks")
    options = parser.parse_args()
    if unknown := [name for name in options.stage if name not in names]:
        parser.error(f"there is no stage {unknown[0]}; choose from {', '.join(names)}")
    if not any(BUNDLE.glob("wheels/*.whl")):
        parser.error("this is no bundle: `make gpu-bundle` builds one, with a copy of this script")

    passed_on = [f"--profile={options.profile}", "--seed=1"]
    passed_on += [f"--only={options.only}"] if options.only else []
    everything = stages(options.rehearse, passed_on)
    chosen = [stage for stage in everything if stage.name in (options.stage or names)]
    out = options.out or BUNDLE / ("rehearsal" if options.rehearse else "results")
    session = Session(options.rehearse, out)
    # A cluster's scheduler ends a job with SIGTERM.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    session.prepare()
    try:
        passed = [session.run(stage, options.limit) for stage in chosen]
    except KeyboardInterrupt:
        return 130
    finally:
        session.publish(everything)
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
