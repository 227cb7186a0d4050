"""The dropout inside an RNN kernel, seen through a probe."""

from functools import cache
from typing import Any

import torch

from dropcheck.adapter import Array
from dropcheck.probes import RnnProbe
from dropcheck_adapters.torch.adapter import TorchState
from dropcheck_adapters.torch.arrays import to_numpy, to_torch

Saved = tuple[RnnProbe, torch.Tensor, torch.Tensor]


@cache
def _transparent_rnn(width: int, dtype: torch.dtype, device: str) -> torch.nn.RNN:
    # Made on the meta device: drawing initial weights would move the generator once.
    rnn = torch.nn.RNN(
        width, width, 2, nonlinearity="relu", bias=False, batch_first=True, device="meta"
    )
    rnn = rnn.to(dtype=dtype).to_empty(device=device).requires_grad_(False)
    for name, weight in rnn.named_parameters():
        weight.copy_(
            torch.eye(width) if name.startswith("weight_ih") else torch.zeros(width, width)
        )
    return rnn


class Rnn(TorchState):
    """The dropout between the layers of `nn.RNN`. On CUDA that is cuDNN's."""

    def __init__(self) -> None:
        super().__init__(probe_only=True)

    def use_device(self, device: str) -> None:
        super().use_device(device)
        if self.device == "cpu":
            return
        # TF32 would round the scale to 11 bits in the layer that passes it on.
        torch.backends.cudnn.allow_tf32 = False
        # Seeding resets cuDNN's dropout state, but torch has no call that saves it.
        self.get_rng_state = self.set_rng_state = None  # type: ignore[assignment]
        self.traits["economies"] = (
            "Saved states are not examined: torch cannot save cuDNN's dropout state.",
            "The gradient in eval mode is torch's own: cuDNN has none.",
        )

    def forward(self, x: Array, p: float, training: bool) -> tuple[Array, Saved]:
        probe = RnnProbe(x)
        ones = to_torch(probe.input, self.device).requires_grad_()
        rnn = _transparent_rnn(probe.width, ones.dtype, self.device).train(training)
        rnn.dropout = p
        output = differentiable = rnn(ones)[0]
        if not training and self.device != "cpu":
            with torch.backends.cudnn.flags(enabled=False):
                differentiable = rnn(ones)[0]
        return probe.y(to_numpy(output)), (probe, ones, differentiable)

    def backward(self, saved: Saved, dy: Array) -> Any:
        probe, ones, output = saved
        gradient = torch.autograd.grad(output, ones, ones.detach(), retain_graph=True)[0]
        return probe.dx(to_numpy(gradient))
