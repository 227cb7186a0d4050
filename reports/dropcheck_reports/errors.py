"""The root of dropcheck's errors, and the one that files raise."""

from collections.abc import Iterable
from difflib import get_close_matches


class DropcheckError(Exception):
    """The run could not be made. `message` names the cause and `hint` the fix."""

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message, hint)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message}\n{self.hint}" if self.hint else self.message


class FileError(DropcheckError):
    """A file cannot be read, understood or written."""


def suggest(word: str, choices: Iterable[str], otherwise: str = "") -> str:
    """A hint that names the choice closest to a misspelt word."""
    names = sorted(choices)
    close = get_close_matches(word.lower(), names, n=1)
    if close:
        return f"Did you mean {close[0]!r}?"
    return otherwise or f"Choose from: {', '.join(names)}."
