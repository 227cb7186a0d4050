"""JUnit XML, for CI systems that list tests."""

from collections import Counter
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from dropcheck_reports.record import Result
from dropcheck_reports.terminal import details
from dropcheck_reports.text import one_line
from dropcheck_reports.verdict import Verdict

_TAGS = {"fail": "failure", "error": "error", "crash": "error", "known": "skipped"}


def render(verdict: Verdict) -> str:
    root = Element("testsuites", name="dropcheck")
    for run in verdict.runs:
        for target in run.targets:
            suite = SubElement(root, "testsuite", name=one_line(target.name))
            if target.not_run:
                _case(suite, target.name, "not run", "skipped", target.not_run)
            for result in run.results:
                if result.target == target.name:
                    _result(suite, result)
    # A CI system sees only this file, so whatever else blocks must be a failing test too.
    if verdict.blockers or not verdict.complete:
        gate = SubElement(root, "testsuite", name="gate")
        if not verdict.complete:
            _case(gate, "gate", "complete", "error", "The run is incomplete.")
        for change in verdict.blockers:
            _case(gate, "gate", f"{change.kind} {change.place}", "failure", change.message)
    for parent in [root, *root]:
        tags = Counter(element.tag for element in parent.iter())
        parent.attrib |= {
            "tests": str(tags["testcase"]),
            "failures": str(tags["failure"]),
            "errors": str(tags["error"]),
            "skipped": str(tags["skipped"]),
        }
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _result(suite: Element, result: Result) -> None:
    tag = "skipped" if result.status == "unsupported" else _TAGS.get(result.verdict)
    issue = result.known_issue
    message = f"Known issue {issue.id}: {issue.reason}" if issue else result.message
    case = _case(suite, result.target, result.label, tag, message)
    case.set("time", f"{result.seconds:.3f}")
    if result.findings:
        (case[0] if tag else SubElement(case, "system-out")).text = "\n".join(details(result))


def _case(suite: Element, group: str, name: str, tag: str | None, message: str) -> Element:
    case = SubElement(suite, "testcase", classname=one_line(group), name=one_line(name))
    if tag:
        SubElement(case, tag, message=one_line(message))
    return case
