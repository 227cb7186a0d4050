import pytest
from stand_ins import build_stand_ins

from dropcheck.reference.host import HostBackend, available_forms
from dropcheck.reference.model import NumpyBackend


@pytest.fixture(scope="session", params=["numpy", "grid", "portable", "fastest"])
def backend(request):
    """Each back end that needs no GPU."""
    if request.param == "numpy":
        return NumpyBackend()
    forms = {form.name.lower(): form for form in available_forms()}
    return HostBackend(None if request.param == "fastest" else forms[request.param])


@pytest.fixture(scope="session")
def stand_ins(tmp_path_factory):
    """The environment in which a new process finds stand-ins for NVIDIA's driver and cuDNN."""
    return build_stand_ins(tmp_path_factory.mktemp("stand-ins"))
