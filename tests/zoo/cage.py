"""Lets one worker judge many kernels in turn, since starting it costs more than most verdicts."""

from pkgutil import resolve_name


class Cage:
    """An adapter that is whichever kernel its label names. They must all declare the same."""

    def __init__(self, label):
        self._label, self._name = label, None

    def admit(self, kernel):
        self._label.write_text(f"{kernel.__module__}:{kernel.__name__}")

    def __getattr__(self, attribute):
        if attribute.startswith("_"):
            raise AttributeError(attribute)
        # Every case begins with another hook, so the busiest two need not read the label.
        busy = self._name and attribute in ("forward", "backward")
        if not busy and (name := self._label.read_text()) != self._name:
            self._name, self._kernel = name, resolve_name(name)()
        return getattr(self._kernel, attribute)
