import mxnet
import pytest

import dropcheck
from dropcheck_adapters.mxnet import MXNet
from support import judge


@pytest.mark.parametrize(
    ("check", "words"),
    [("values.p_one", "expected 0, got nan"), ("grad.twice", "Backward 2: dx")],
)
def test_general_checks_find_the_defects(check, words):
    (finding,) = judge(MXNet(), check).findings
    assert words in finding.message


@pytest.mark.skipif(mxnet.context.num_gpus() > 0, reason="there is a GPU")
def test_a_missing_device_is_an_error():
    with pytest.raises(dropcheck.DropcheckError, match="cannot use the device 'cuda'"):
        dropcheck.run("mxnet", device="cuda")
