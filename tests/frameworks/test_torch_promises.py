"""The first release's two torch wrappers, called as its manual called them."""

import torch

import dropcheck
from dropcheck_adapters.torch import wrap, wrap_attention


def attention(q, k, v, p):
    return torch.nn.functional.scaled_dot_product_attention(q, k, v, dropout_p=p)


def test_the_wrappers_take_their_first_arguments():
    plain = wrap(function=torch.dropout, dtypes=("float32",), backward=False, device="cpu")
    fused = wrap_attention(kernel=attention, dtypes=("float32",), backward=True, rate_step=1 / 256)

    runs = [
        dropcheck.run(a, only="grad.twice,seed.repeat", profile="quick") for a in (plain, fused)
    ]

    assert [{result.check: result.status for result in run.results} for run in runs] == [
        {"grad.twice": "unsupported", "seed.repeat": "pass"},
        {"grad.twice": "pass", "seed.repeat": "pass"},
    ]
