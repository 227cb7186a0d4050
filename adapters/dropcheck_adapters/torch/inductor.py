"""torch.compile, set up so that every call of a run goes through a generated kernel."""

from collections.abc import Callable
from typing import Any


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    import torch._dynamo
    import torch._functorch.config

    # Past its limit torch would quietly run the eager op, which is another target.
    torch._dynamo.config.recompile_limit = 128
    torch._dynamo.config.fail_on_recompile_limit_hit = True
    # Compiled backwards free their inputs unless told that the graph will be retained.
    torch._functorch.config.donated_buffer = False
    made: Callable[..., Any] = torch.compile(function, dynamic=True, fullgraph=True)
    return made
