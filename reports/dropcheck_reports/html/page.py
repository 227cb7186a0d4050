"""Puts the parts of the page together, with its styles and script inside it."""

import base64
import hashlib
import re
from collections.abc import Sequence
from functools import cache
from importlib.resources import files

from jinja2 import Environment, FunctionLoader, StrictUndefined
from markupsafe import Markup

from dropcheck_reports.html import wording
from dropcheck_reports.html.causes import Causes
from dropcheck_reports.html.changes import Changes
from dropcheck_reports.html.details import Detail
from dropcheck_reports.html.differences import behaviours, declared_traits
from dropcheck_reports.html.matrix import Matrix
from dropcheck_reports.html.throughput import speed_tables
from dropcheck_reports.record import Run
from dropcheck_reports.text import plural, printable

_STYLES = ("base.css", "matrix.css", "detail.css")
_SCRIPTS = ("filter.js", "navigate.js", "theme.js")


def render(runs: Sequence[Run], baseline: Sequence[Run] = ()) -> str:
    """The page for `runs`, with what changed since `baseline` if there is one."""
    matrix = Matrix(runs)
    style, script = _assets(_STYLES), _assets(_SCRIPTS)
    template = _environment().get_template("page.html")
    page = template.render(
        runs=runs,
        matrix=matrix,
        causes=Causes(matrix),
        changes=Changes(matrix, runs, baseline) if baseline else None,
        behaviours=behaviours(matrix),
        traits=declared_traits(matrix),
        speed_tables=speed_tables(runs),
        style=Markup(style),
        script=Markup(script),
        policy=_policy(style, script),
    )
    # Once over the whole page, so that no field can be forgotten.
    return printable(page)


def _policy(style: str, script: str) -> str:
    """Forbids the network, and any script or style but the page's own."""
    return (
        f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _read(folder: str, name: str) -> str:
    return (files("dropcheck_reports.html") / folder / name).read_text(encoding="utf-8")


def _assets(names: Sequence[str]) -> str:
    return "\n".join(_read("assets", name) for name in names)


def _template(name: str) -> str:
    """Without its indentation, which the page would repeat for every cell."""
    return re.sub(r"(?m)^ +", "", _read("templates", name))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FunctionLoader(_template),
        autoescape=True,
        trim_blocks=True,
        undefined=StrictUndefined,
    )
    environment.globals.update(Detail=Detail, marks=wording.MARKS, plural=plural)
    environment.filters.update(
        case_fields=wording.case_fields,
        p_value=wording.p_value,
        prose=wording.prose,
        si=wording.si,
    )
    environment.tests.update(web_link=wording.is_web_link)
    return environment
