"""Runs the snippets in docs/findings.md whose framework is installed here."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from dropcheck.adapter.registry import missing_requirements, registered

TEXT = (Path(__file__).parents[2] / "docs/findings.md").read_text()
SNIPPETS = {
    title: code
    for title, code, names in re.findall(
        r"^### (.*?)\n.*?```python\n(# env: (.*?)\n.*?)```", TEXT, re.M | re.S
    )
    if any(not missing_requirements(registered()[name]) for name in names.split())
}


def test_some_snippet_applies_here():
    assert SNIPPETS


@pytest.mark.parametrize("title", SNIPPETS)
def test_plain_framework_code_shows_the_defect(title, tmp_path):
    assert "assert" in SNIPPETS[title]
    assert "dropcheck" not in SNIPPETS[title]
    (tmp_path / "snippet.py").write_text(SNIPPETS[title])
    subprocess.run([sys.executable, "snippet.py"], cwd=tmp_path, check=True)
