"""Keeps a number in the trace where the model takes it into Python: `x.item()`, `int(x)`, `len(x)`, `math.ceil(x)`.

The model gets a 0-d tensor in its place, as it does for a size. PyTorch accepts that wherever it accepts a number.
"""

import builtins
import contextlib
import math
import types
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree

from suture._export.frozen import name_of
from suture._export.source import Line, blamed, callers

_DIVIDING = {"div", "truediv", "true_divide", "rdiv", "rtruediv"}
_ARITHMETIC = {"add", "sub", "rsub", "mul", "floordiv", "rfloordiv", "floor_divide", "remainder", "rmod", "pow", "rpow"}
_ARITHMETIC |= {"neg", "abs", *_DIVIDING}


class _Number(torch.Tensor):
    """Stands for a Python number. As the key of a dict it would silently find nothing, so it has no hash."""

    __torch_function__ = torch._C._disabled_torch_function_impl
    __hash__ = None  # type: ignore[assignment]


def as_number(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        value.__class__ = _Number
    return value


def _elements(tensor: torch.Tensor) -> Any:
    """As `tolist` gives them."""
    if tensor.dim():
        return [_elements(each) for each in tensor]
    wide = torch.float64 if tensor.is_floating_point() else torch.bool if tensor.dtype == torch.bool else torch.int64
    return as_number(tensor.to(wide).clone())


class _PythonArithmetic(TorchFunctionMode):
    """Makes the numbers behave as Python's do: they are immutable, and their floats have 64 bits."""

    def __init__(self, is_kept: Callable[[], bool]):
        super().__init__()
        self._is_kept = is_kept

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = name_of(func), kwargs or {}
        if name in ("item", "tolist") and self._is_kept():
            return _elements(args[0].reshape(()) if name == "item" else args[0])
        if name in ("tensor", "as_tensor") and isinstance(args[0], list | tuple) and self._is_kept():
            return _stacked(args[0]).to(func(pytree.tree_map_only(torch.Tensor, _blank, args[0]), **kwargs))
        if name.strip("_") in _ARITHMETIC and any(isinstance(each, _Number) for each in args):
            return _compute(func, name, args, kwargs)
        result = func(*args, **kwargs)
        if name in ("size", "shape", "numel"):
            for size in result if isinstance(result, tuple) else [result]:
                as_number(size)
        return result


def _compute(func: Any, name: str, args: Any, kwargs: Any) -> Any:
    if isinstance(args[0], _Number) and name.endswith("_") and not name.endswith("__"):
        func = getattr(torch.Tensor, name[:-1])
    if tensors := [each for each in args if isinstance(each, torch.Tensor) and not isinstance(each, _Number)]:
        # A Python float does not widen the tensor that it meets.
        dtype = torch.result_type(tensors[0], 1.0)
        if tensors[0].dim() == 0 or dtype != tensors[0].dtype:
            args = [each.to(dtype) if isinstance(each, _Number) and each.is_floating_point() else each for each in args]
        return func(*args, **kwargs)
    if name.strip("_") in _DIVIDING or any(isinstance(each, float) for each in args):
        args = [each.double() if isinstance(each, _Number) else each for each in args]
    return as_number(func(*args, **kwargs))


def _stacked(data: Any) -> torch.Tensor:
    if isinstance(data, list | tuple):
        return torch.stack([_stacked(each) for each in data])
    return data.reshape(()) if isinstance(data, torch.Tensor) else torch.tensor(data)


def _blank(tensor: torch.Tensor) -> Any:
    """A constant that `torch.tensor` gives the same dtype."""
    zero = torch.zeros((), dtype=tensor.dtype)
    return zero.item() if isinstance(tensor, _Number) else zero


def _replacements(is_kept: Callable[[], bool]) -> dict[Any, Any]:
    """For each builtin, and for the module `math`, one that keeps a tensor a tensor."""

    def function(original: Any, on_tensor: Callable[[Any], torch.Tensor]) -> Any:
        def call(*args: Any, **kwargs: Any) -> Any:
            is_tensor = len(args) == 1 and isinstance(args[0], torch.Tensor)
            return as_number(on_tensor(args[0])) if is_tensor and is_kept() else original(*args, **kwargs)

        return call

    def kind(original: type, dtype: torch.dtype) -> Any:
        methods = {
            "__call__": staticmethod(function(original, lambda x: x.reshape(()).to(dtype).clone())),
            "__instancecheck__": lambda _, value: isinstance(value, original),
        }
        return type("Kind", (type,), methods)(original.__name__, (original,), {})

    def of_math(name: str, dtype: torch.dtype) -> Any:
        return function(getattr(math, name), lambda x: getattr(x.reshape(()).double(), name)().to(dtype))

    maths = {name: of_math(name, torch.int64) for name in ("ceil", "floor", "trunc")}
    maths |= {name: of_math(name, torch.float64) for name in ("sqrt", "exp", "log", "log2", "log10", "sin", "cos")}
    return {
        int: kind(int, torch.int64),
        float: kind(float, torch.float64),
        len: function(len, lambda x: x.size(0)),
        math: types.SimpleNamespace(**{**vars(math), **maths}),
        **{getattr(math, name): each for name, each in maths.items()},
    }


@contextlib.contextmanager
def numbers_kept(scopes: Mapping[Line, dict[str, Any]]) -> Iterator[None]:
    """On these lines only. `int(x)` must return an int, so the name itself is replaced among the line's globals."""

    def is_kept() -> bool:
        depth = blamed(frames := callers())
        return depth is not None and Line.of(frames[depth]) in scopes

    with contextlib.ExitStack() as stack:
        for original, replacement in _replacements(is_kept).items():
            name = original.__name__
            for scope in scopes.values():
                if scope.get(name, getattr(builtins, name, None)) is original:
                    stack.callback(*((scope.__setitem__, name, original) if name in scope else (scope.pop, name)))
                    scope[name] = replacement
        if scopes:
            stack.enter_context(_PythonArithmetic(is_kept))
        yield
