"""A fused op that dropcheck does not know, described by its author: dropout(gelu(x)).

dropcheck run examples/fused_gelu.py:MyDropout
"""

from torch.nn import functional

from dropcheck.fused import FusedOp, Probe
from dropcheck_adapters.torch import wrap_fused


class GeluDropout(FusedOp):
    def operands(self, problem):
        return {"x": problem.shape}

    def formula(self, xp, problem, x):
        return xp.dropout(x * (1 + xp.erf(x / 2**0.5)) / 2)

    def probes(self, problem):
        yield Probe({"x": 1}, read=lambda y: y != 0)


def gelu_dropout(x, p, training):
    """Stands where your fused kernel would."""
    return functional.dropout(functional.gelu(x), p, training)


MyDropout = wrap_fused(gelu_dropout, GeluDropout(), dtypes=("float32",))
