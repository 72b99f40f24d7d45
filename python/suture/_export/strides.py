"""The tracer takes strides for constants, but it records the call of a scripted function that reads them."""

import functools
from typing import Any

import torch

from suture._export import torchscript


def _stride(tensor: torch.Tensor, axis: int) -> torch.Tensor:
    return torch.tensor(tensor.stride(axis))


def _storage_offset(tensor: torch.Tensor) -> torch.Tensor:
    return torch.tensor(tensor.storage_offset())


_scripted = functools.cache(torchscript.script)


def traced_stride(tensor: torch.Tensor, dim: int | None = None) -> Any:
    if dim is None:
        return tuple(traced_stride(tensor, axis) for axis in range(tensor.dim()))
    return _scripted(_stride)(tensor, dim)


def traced_storage_offset(tensor: torch.Tensor) -> Any:
    return _scripted(_storage_offset)(tensor)
