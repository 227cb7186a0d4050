"""The ways in which a command ends."""

import signal

EXIT_FAILED, EXIT_NOT_RUN, EXIT_INTERRUPTED = 1, 2, 130
# A cancelled CI job or a closed terminal deserves the same care as Ctrl-C.
STOP_SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP
