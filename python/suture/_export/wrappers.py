"""Modules that hold the model, to give it the plain signature that a capture needs."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from suture._export.trees import as_tensor

# The attribute under which a wrapper holds the model, and so the start of each weight's name.
HOLDER = "model"


class Wrapper(torch.nn.Module):
    def __init__(self, module: Any):
        super().__init__()
        setattr(self, HOLDER, module)
        self.training = False


class Flat(Wrapper):
    """Tensors in, and tensors out."""

    def __init__(self, module: torch.nn.Module, run: Callable[[Sequence[torch.Tensor]], Sequence[Any]]):
        super().__init__(module)
        self.run = run

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(map(as_tensor, self.run(tensors)))
