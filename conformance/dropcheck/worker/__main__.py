"""Starts a worker."""

import gc

gc.disable()  # Imports make many objects and no garbage.

from dropcheck.worker.serving import serve  # noqa: E402

gc.freeze()
gc.enable()
serve()
