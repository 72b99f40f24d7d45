"""Sees into the calls of `torch.autograd.Function`s, which PyTorch treats as opaque."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch
from torch.autograd.function import Function, FunctionCtx, FunctionMeta, _SingleLevelFunction


def _takes_context(function: Any) -> bool:
    return function.setup_context is _SingleLevelFunction.setup_context


def _inlined_apply(function: Any, *args: Any, **kwargs: Any) -> Any:
    if not torch.jit.is_tracing():  # on another thread
        return super(_SingleLevelFunction, function).apply(*args, **kwargs)
    if not _takes_context(function):
        return function.forward(*args, **kwargs)
    context = FunctionCtx()
    context.needs_input_grad = (False,) * len(args)
    return function.forward(context, *args, **kwargs)


def functions_inlined() -> contextlib.AbstractContextManager[Any]:
    """For a trace, which would record each as a call that cannot be saved."""
    # An `apply` in Python calls that of its base, where it is caught even if it was bound before. Later releases of
    # PyTorch have only one, in C++.
    owner = _SingleLevelFunction if isinstance(vars(Function)["apply"], classmethod) else Function
    return mock.patch.object(owner, "apply", classmethod(_inlined_apply))


@contextlib.contextmanager
def calls_observed(observe: Callable[[Any, tuple[Any, ...], dict[str, Any]], None]) -> Iterator[None]:
    """Passes on each Function that is applied, with its arguments.

    It watches the lookup of `forward`, since a model may hold an `apply` that was bound long before.
    """

    def attribute_of(function: Any, name: str) -> Any:
        found = type.__getattribute__(function, name)
        if name != "forward":
            return found

        @functools.wraps(found)
        def forward(*args: Any, **kwargs: Any) -> Any:
            if not _takes_context(function):
                observe(function, args, kwargs)
            # With any other context, the model has called `forward` as a plain function.
            elif args and getattr(args[0], "_forward_cls", None) is function:
                observe(function, args[1:], kwargs)
            return found(*args, **kwargs)

        return forward

    with mock.patch.object(FunctionMeta, "__getattribute__", attribute_of):
        yield
