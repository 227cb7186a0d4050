"""Moves arrays between NumPy and torch without losing their layout."""

from typing import Any

import torch

from dropcheck.adapter import DTYPES, Array

_BFLOAT16 = DTYPES["bfloat16"]
_ALIGNMENT = 64


def view(array: Array) -> torch.Tensor:
    """A CPU tensor on the array's own memory."""
    if array.dtype == _BFLOAT16:
        return torch.from_numpy(array.view("int16")).view(torch.bfloat16)
    return torch.from_numpy(array)


def to_torch(array: Array, device: str) -> torch.Tensor:
    return view(array) if device == "cpu" else mirror(view(array), device)


def mirror(host: torch.Tensor, device: str) -> torch.Tensor:
    """A copy with the same strides and the same misalignment, which `.to` would tidy away."""
    skew = host.data_ptr() % _ALIGNMENT // host.element_size()
    span = _span(host)
    storage = torch.empty(skew + span.numel(), dtype=host.dtype, device=device)
    storage[skew:] = span
    return storage.as_strided(host.shape, host.stride(), skew).detach()


def write_back(tensor: torch.Tensor, array: Array) -> None:
    """Show on the host whatever a kernel wrote into its input on a device."""
    if tensor.data_ptr() != array.ctypes.data:
        _span(view(array)).copy_(_span(tensor.detach()))


def to_numpy(tensor: Any) -> Any:
    """Anything but a tensor is passed on as it is, for dropcheck to name."""
    if not isinstance(tensor, torch.Tensor):
        return tensor
    if tensor.dtype == torch.bfloat16:
        return tensor.detach().view(torch.int16).numpy(force=True).view(_BFLOAT16)
    return tensor.numpy(force=True)


def _span(tensor: torch.Tensor) -> torch.Tensor:
    """All the memory from a tensor's first element to its last, flat."""
    reach = sum((n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True))
    return tensor.as_strided((reach + 1 if tensor.numel() else 0,), (1,))
