"""The examples of a page of the docs."""

import re

from support import ROOT


def python_fences(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)
