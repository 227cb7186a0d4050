"""What the plugin's modules leave for each other in pytest's stashes."""

import pytest

SEED = pytest.StashKey[int]()
RECORD = pytest.StashKey[str]()
"""An item's results as JSON, which its report carries from an xdist worker to the controller."""
