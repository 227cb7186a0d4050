"""torch's own dropout, in the places where it lives."""

import torch
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from dropcheck.adapter import Array
from dropcheck.graphs import Graph
from dropcheck_adapters.torch.adapter import Saved, TorchAdapter
from dropcheck_adapters.torch.graph import CONFIGS, TorchModel, build


class Layer:
    def __init__(self, adapter: TorchAdapter, module: torch.nn.Module) -> None:
        self._adapter = adapter
        self._module = module

    def forward(self, x: Array, training: bool) -> tuple[Array, Saved]:
        self._module.train(training)
        return self._adapter.run(lambda x, *_: self._module(x), x, self._module.p, training)

    def set_p(self, p: float) -> None:
        self._module.p = p


class Functional(TorchAdapter):
    def __init__(self) -> None:
        super().__init__(functional.dropout, thread_safe=True, graph_configs=CONFIGS)

    def create_layer(self, p: float) -> Layer:
        return Layer(self, torch.nn.Dropout(p))

    def build_graph(self, graph: Graph) -> TorchModel | str:
        on_cpu = self.device == "cpu"
        return build(graph) if on_cpu else "The adapter builds graphs for the CPU only."


class InPlace(TorchAdapter):
    def __init__(self) -> None:
        super().__init__(
            lambda x, p, training: functional.dropout(x, p, training, inplace=True),
            in_place=True,
            thread_safe=True,
        )


class Dropout2d(TorchAdapter):
    def __init__(self) -> None:
        super().__init__(functional.dropout2d, ranks=(4,), shared_axes=(2, 3), thread_safe=True)

    def create_layer(self, p: float) -> Layer:
        return Layer(self, torch.nn.Dropout2d(p))


class Checkpoint(TorchAdapter):
    """The backward recomputes the forward, mask included."""

    preserve_rng_state = True

    def __init__(self) -> None:
        super().__init__(self._checkpointed)

    def _checkpointed(self, x: torch.Tensor, p: float, training: bool) -> torch.Tensor:
        return checkpoint(
            functional.dropout,
            *(x, p, training),
            use_reentrant=False,
            preserve_rng_state=self.preserve_rng_state,
        )


class Compiled(TorchAdapter):
    """Inductor's generated kernels. Each p, dtype, rank and layout costs a compilation."""

    dtypes = ("float32", "bfloat16")

    def __init__(self) -> None:
        import torch._dynamo
        import torch._functorch.config

        # Past its limit torch would quietly run the eager op, which is another target.
        torch._dynamo.config.recompile_limit = 128
        torch._dynamo.config.fail_on_recompile_limit_hit = True
        # Compiled backwards free their inputs unless told that the graph will be retained.
        torch._functorch.config.donated_buffer = False
        compiled = torch.compile(_dropout, dynamic=True, fullgraph=True)
        super().__init__(compiled, ranks=(1,), layouts=("contiguous",), p_values=(0.3, 0.7))


def _dropout(x: torch.Tensor, p: float, training: bool) -> torch.Tensor:
    return functional.dropout(x, p, training)
