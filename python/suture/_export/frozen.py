"""Finds where a trace takes a tensor into Python, and so freezes a branch, a size or a value.

PyTorch warns at every such place. Most of them read constants, such as a scheduler's timesteps, and lose nothing; so
the graph is asked whether the tensor depends on an input.
"""

import contextlib
import functools
import math
import operator
import sys
import weakref
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import CodeType
from typing import Any, NamedTuple

import sympy
import torch
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree
from torch.utils.weak import WeakIdKeyDictionary

from suture._export.dependence import Dependence, Source
from suture._export.guards import Guard
from suture._export.source import Line, blamed, callers
from suture._export.strides import traced_storage_offset, traced_stride
from suture._export.symbols import Axis

_TESTS = {"__bool__", "is_nonzero", "equal", "allclose"}
_READS_VALUES = {"__int__", "__index__", "__float__", "__complex__", "__contains__", "__array__", "__dlpack__"}
_READS_VALUES |= {"item", "tolist", "numpy", *_TESTS}
_READS_LENGTH = {"__len__", "unbind"}
_MAKES_CONSTANTS = {"tensor", "as_tensor", "asarray", "new_tensor"}
# Operators of torchvision that read memory at the coordinates that they are given.
_UNCHECKED = ("roi_", "ps_roi_", "deform_conv")
_RELATIONS = {"eq": sympy.Eq, "ne": sympy.Ne, **{name: getattr(operator, name) for name in ("lt", "le", "gt", "ge")}}


class Test(NamedTuple):
    """The truth test of a tensor: its number among those of the call, and its result."""

    number: int
    answer: bool


class TestReached(BaseException):
    """Ends a call at a test. It is no Exception, so that the model does not catch it."""

    def __init__(self, condition: torch.Tensor):
        self.condition = condition


@dataclass(frozen=True)
class Freeze:
    line: Line
    source: Source
    is_branch: bool
    # For a branch on the sizes of the inputs, the condition under which the captured side is taken.
    guard: Guard | None = None
    test: Test | None = None
    module: torch.nn.Module | None = None
    # The function that holds the line, and its global variables.
    code: CodeType | None = None
    scope: dict[str, Any] = field(default_factory=dict, compare=False)

    def __str__(self) -> str:
        what = "size" if self.source is Source.SIZES else "value"
        return f"it froze {'a branch on ' * self.is_branch}a {what} at {self.line}"


@dataclass
class Read:
    """A tensor, or its length, went into Python."""

    name: str
    traced: Any
    # From PyTorch's, which checks the sizes that a layer is given, to the one that is blamed.
    lines: list[Line]
    # If it turns out to depend on an input.
    freeze: Freeze
    # What Python saw: the read is the same wherever `relation(difference, 0)` is as it was here.
    seen: Any
    difference: torch.Tensor | None
    relation: Callable[[Any, int], Any]


def name_of(function: Any) -> str:
    """Of a function that a TorchFunctionMode is given, or of the property that it gets."""
    name: str = getattr(function, "__name__", "")
    return getattr(function.__self__, "__name__", "") if name == "__get__" else name


class Watcher(TorchFunctionMode):
    """Active while the model is traced. The tests with these numbers get these `answers`, and test `last` ends it."""

    def __init__(
        self, inputs: Sequence[torch.Tensor], dynamic: Collection[Axis], answers: Mapping[int, bool], last: int | None
    ):
        super().__init__()
        self._answers, self._last, self._test_count = answers, last, 0
        self._is_forced = False
        self._dependence = Dependence([torch._C._get_value_trace(each) for each in inputs], dynamic)
        self._comparisons, self._tested = WeakIdKeyDictionary(), WeakIdKeyDictionary()
        self._keys: dict[int, weakref.ref[torch.Tensor]] = {}
        self.reads: list[Read] = []

    def __enter__(self) -> Any:
        self._hash, torch.Tensor.__hash__ = torch.Tensor.__hash__, lambda tensor: self._hashed(tensor)
        return super().__enter__()

    def __exit__(self, *error: object) -> None:
        torch.Tensor.__hash__ = self._hash
        super().__exit__(*error)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = name_of(func), kwargs or {}
        if name == "data" and func.__name__ == "__get__":
            return args[0].detach()  # The tracer loses sight of `data`.
        if name == "__setitem__" and _is_put(*args):
            args[0].index_put_(args[1] if isinstance(args[1], tuple) else (args[1],), args[2])
            return None
        if name in ("stride", "storage_offset"):
            return (traced_stride if name == "stride" else traced_storage_offset)(*args, **kwargs)
        if name == "__bool__":
            return self._answer(args[0])
        if name in _READS_VALUES or name in _READS_LENGTH:
            self._note(name, args)
        elif name in _MAKES_CONSTANTS:
            self._note(name, pytree.tree_leaves([each for each in args if isinstance(each, list | tuple)]))
        elif name.strip("_") in _RELATIONS and len(args) == 2 and all(map(_is_integer, args)):
            result = func(*args, **kwargs)
            self._comparisons[result] = args[0] - args[1], _RELATIONS[name.strip("_")]
            return result
        else:
            return self._call(func, args, kwargs)
        return func(*args, **kwargs)

    def freezes(self) -> dict[int, Freeze]:
        """By index in `reads`. To be called before the trace ends, as its graph is then rewritten."""
        self._dependence.propagate(torch._C._get_tracing_state().graph())
        is_inert = functools.cache(lambda line: line.is_inert)
        found = {}
        for index, read in enumerate(self.reads):
            is_length = read.name in _READS_LENGTH
            source = self._dependence.of_size(read.traced, 0) if is_length else self._dependence.of_values(read.traced)
            is_cache_key = index in self._keys and self._keys[index]() is not None
            if source and not is_cache_key and not any(map(is_inert, read.lines)):
                found[index] = replace(read.freeze, source=source)
        return found

    def _call(self, func: Any, args: Any, kwargs: Any) -> Any:
        """A 0-d tensor that is passed for a float, such as `eps`, is read by the call and left out of its node."""
        if self._is_forced and name_of(func).startswith(_UNCHECKED):
            raise ValueError("on a route that the example does not take, its coordinates might crash the process")
        if self._is_forced and name_of(func) in ("view", "reshape") and 0 in args[0].shape:
            args = args[0], _with_open_size_guessed(args[0], pytree.tree_leaves(args[1:]))
        given = pytree.tree_leaves((args[1:], kwargs))
        scalars = [(each, _use_count(each)) for each in given if isinstance(each, torch.Tensor) and each.dim() == 0]
        result = func(*args, **kwargs)
        if isinstance(result, torch.Tensor) and not (args and result is args[0]):
            self._note("__float__", [each for each, count in scalars if _use_count(each) == count])
        return result

    def _hashed(self, tensor: torch.Tensor) -> int:
        """A size is a tensor here, so a dict never finds it. That is harmless only in a cache, which then keeps it."""
        with torch._C.DisableTorchFunction():
            if torch.jit.is_tracing() and _is_integer(tensor) and Line.of(sys._getframe(2)).is_users:
                self._keys[len(self.reads)] = weakref.ref(tensor)
                self._note("__hash__", [tensor])
        return id(tensor)

    def _answer(self, condition: torch.Tensor) -> bool:
        version = 0 if condition.is_inference() else condition._version
        # A flag that is handed from layer to layer makes one fork, not one in each.
        if (known := self._tested.get(condition)) and known[0] == version:
            return bool(known[1])
        number, self._test_count = self._test_count, self._test_count + 1
        if number == self._last:
            raise TestReached(condition)
        test = Test(number, self._answers.get(number, natural := bool(condition)))
        self._is_forced |= test.answer != natural
        count = len(self.reads)
        self._note("__bool__", [condition], test)
        if any(not any(line.is_inert for line in read.lines) for read in self.reads[count:]):
            self._tested[condition] = version, test.answer
        return test.answer

    def _note(self, name: str, args: Sequence[Any], test: Test | None = None) -> None:
        tensors = [each for each in args if isinstance(each, torch.Tensor)]
        depth = blamed(frames := callers() if tensors else [])
        if depth is None or (name == "unbind" and all(each.f_code.co_name != "__iter__" for each in frames[:depth])):
            return
        lines = [Line.of(frame) for frame in frames[: depth + 1]]
        owners = (each.f_locals.get("self") for each in frames[depth:] if each.f_code.co_name == "forward")
        module, frame = next(owners, None), frames[depth]
        for tensor in tensors:
            # The tracer refuses a tensor that it has not seen and that needs a gradient, which is a constant.
            with contextlib.suppress(RuntimeError):
                traced = torch._C._get_value_trace(tensor)
                number = tensor.size(0) if name in _READS_LENGTH else tensor
                seen, difference, relation = self._condition(number, test)
                is_branch = name in _TESTS or (name == "item" and isinstance(seen, bool))
                freeze = Freeze(lines[-1], Source.NOTHING, is_branch, None, test, module, frame.f_code, frame.f_globals)
                self.reads.append(Read(name, traced, lines, freeze, seen, difference, relation))

    def _condition(self, number: torch.Tensor, test: Test | None) -> tuple[Any, torch.Tensor | None, Any]:
        """The last three fields of a Read."""
        seen = number.tolist()
        if number in self._comparisons:
            return seen, *self._comparisons[number]
        if _is_integer(number):
            return seen, number - (0 if test else seen), sympy.Eq
        return seen, (number.double() != float(seen)).long() if isinstance(seen, int | float) else None, sympy.Eq


def _with_open_size_guessed(empty: torch.Tensor, sizes: list[Any]) -> list[Any]:
    """A side that the example does not take often selects nothing, and then PyTorch cannot work out a size of -1.

    In its place stands a traced number that is -1 unless the tensor is empty.
    """
    guess = math.prod(max(int(each), 1) for each in empty.shape) // math.prod(max(int(each), 1) for each in sizes)
    size = torch.where(empty.numel() > 0, -1, max(guess, 1))
    return [size if type(each) is int and each == -1 else each for each in sizes]


def _is_integer(value: Any) -> bool:
    return value.dim() == 0 and value.dtype == torch.int64 if isinstance(value, torch.Tensor) else type(value) is int


def _use_count(tensor: torch.Tensor) -> int:
    try:
        return len(torch._C._get_value_trace(tensor).uses())
    except RuntimeError:
        return 0


def _is_put(target: torch.Tensor, index: Any, value: Any) -> bool:
    """Whether `target[index] = value` is an `index_put_`. Traced as it is, a value with one row would keep one row."""
    indices = index if isinstance(index, tuple) else (index,)
    if not indices or not all(isinstance(each, torch.Tensor) and each.dim() > 0 for each in (*indices, value)):
        return False
    return bool(value.dtype == target.dtype and value.device == target.device and value.dim() <= target[index].dim())
