"""PyTorch. The two functions here turn a user's own kernel into an adapter."""

from dropcheck_adapters.torch.adapter import wrap
from dropcheck_adapters.torch.fused import wrap_attention

__all__ = ["wrap", "wrap_attention"]
