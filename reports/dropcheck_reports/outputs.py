"""The files that a command may be asked to write."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from dropcheck_reports import html, junit, markdown
from dropcheck_reports.errors import FileError
from dropcheck_reports.files import ensure_writable, write_text
from dropcheck_reports.record import Run
from dropcheck_reports.storage import save
from dropcheck_reports.verdict import Verdict


@dataclass(frozen=True)
class Outputs:
    json: Path | None = None
    html: Path | None = None
    junit: Path | None = None
    markdown: Path | None = None

    @property
    def paths(self) -> list[Path]:
        return [path for path in (self.json, self.html, self.junit, self.markdown) if path]

    def check(self, inputs: Iterable[Path | None] = ()) -> None:
        """Refuse, before any work is done, a path that is unwritable or already has a use."""
        taken = [path.resolve() for path in inputs if path]
        for path in self.paths:
            ensure_writable(path)
            if path.resolve() in taken and (path.is_file() or not path.exists()):
                raise FileError(
                    f"{path} is named twice, and writing it would destroy the other file.",
                    "Give each output its own path. To record a baseline again, omit --baseline.",
                )
            taken.append(path.resolve())

    def write(self, verdict: Verdict, baseline: Sequence[Run] = ()) -> None:
        if self.json:
            save(verdict.runs[0], self.json)
        if self.junit:
            write_text(self.junit, junit.render(verdict))
        if self.markdown:
            write_text(self.markdown, markdown.render(verdict))
        if self.html:
            write_text(self.html, html.render(verdict.runs, baseline))
