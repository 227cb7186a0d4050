"""Errors that stop a run before it can give a verdict (exit status 2)."""

from dropcheck_reports.errors import DropcheckError


class SetupError(DropcheckError):
    """A target, framework, device or option is missing or wrong."""
