"""Moves arrays between NumPy and torch without losing their layout."""

from typing import Any

import torch

from dropcheck.adapter import DTYPES, Array
from dropcheck_adapters.memory import ALIGNMENT, surroundings


def view(array: Array) -> torch.Tensor:
    """A CPU tensor on the array's own memory."""
    if array.dtype.type.__name__ == "bfloat16":  # By name, as importing the dtype is slow.
        return torch.from_numpy(array.view("int16")).view(torch.bfloat16)
    return torch.from_numpy(array)


def to_torch(array: Array, device: str) -> torch.Tensor:
    """Only "cpu" shares the array's memory. "cpu:0" gets a copy, so it can stand in for a GPU."""
    return view(array) if device == "cpu" else _mirror(array, device)


def _mirror(array: Array, device: str) -> torch.Tensor:
    """A copy with the same strides, misalignment and guards, all of which `.to` would tidy away."""
    host, around = view(array), surroundings(array)
    end = around.skew + around.memory.size
    buffer = torch.empty(end + ALIGNMENT, dtype=torch.uint8, device=device)
    buffer[around.skew : end] = torch.from_numpy(around.memory)
    tensor = torch.empty(0, dtype=host.dtype, device=device)
    first = around.start // array.itemsize
    return tensor.set_(buffer.untyped_storage(), first, host.shape, host.stride())


def write_back(tensor: torch.Tensor, array: Array) -> None:
    """Show on the host whatever a kernel wrote into `to_torch(array)`, or around it."""
    if array.size and tensor.data_ptr() != array.ctypes.data:
        around = surroundings(array)
        buffer = torch.empty(0, dtype=torch.uint8, device=tensor.device)
        buffer.set_(tensor.untyped_storage(), around.skew, around.memory.shape)
        torch.from_numpy(around.memory).copy_(buffer)


def to_numpy(tensor: Any) -> Any:
    """Anything but a tensor is passed on as it is, for dropcheck to name."""
    if not isinstance(tensor, torch.Tensor):
        return tensor
    if tensor.dtype == torch.bfloat16:
        return tensor.detach().view(torch.int16).numpy(force=True).view(DTYPES["bfloat16"])
    return tensor.numpy(force=True)


def pack_nonzero(tensor: torch.Tensor) -> Any:
    """`np.packbits(tensor != 0, bitorder="little")`, done before the transfer to the host."""
    flat = (tensor.detach() != 0).reshape(-1).to(torch.uint8)
    octets = torch.nn.functional.pad(flat, (0, -flat.numel() % 8)).view(-1, 8)
    places = torch.arange(8, dtype=torch.uint8, device=tensor.device)
    return to_numpy((octets << places).sum(1, dtype=torch.uint8))
