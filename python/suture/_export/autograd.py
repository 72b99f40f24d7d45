"""Lets a trace see through a `torch.autograd.Function`, which it would record as a call that cannot be saved."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.autograd.function import FunctionCtx, _SingleLevelFunction


def original_apply(function: Any, *args: Any, **kwargs: Any) -> Any:
    return super(_SingleLevelFunction, function).apply(*args, **kwargs)


def inlined_apply(function: Any, *args: Any, **kwargs: Any) -> Any:
    if not torch.jit.is_tracing():  # on another thread
        return original_apply(function, *args, **kwargs)
    if function.setup_context is not _SingleLevelFunction.setup_context:
        return function.forward(*args, **kwargs)
    context = FunctionCtx()
    context.needs_input_grad = (False,) * len(args)
    return function.forward(context, *args, **kwargs)


@contextlib.contextmanager
def apply_replaced(apply: Callable[..., Any]) -> Iterator[None]:
    # On the base of Function, so that it also serves an `apply` that was bound before.
    _SingleLevelFunction.apply = classmethod(apply)
    try:
        yield
    finally:
        del _SingleLevelFunction.apply
