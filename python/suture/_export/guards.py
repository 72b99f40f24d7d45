"""The conditions on sizes that the model's own code tested under `torch.export`, which keeps one side of each."""

import contextlib
import functools
import itertools
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from unittest import mock

import sympy
import torch
from torch.fx.experimental import symbolic_shapes
from torch.utils._sympy.functions import FloorDiv

from suture._export.source import Line
from suture._export.symbols import Axis, Sizes, Symbols

# A test against so large a number works around the 32-bit indices of some kernel, and changes no result.
_KERNEL_LIMIT = 1 << 30


@dataclass(frozen=True)
class Guard:
    line: Line
    condition: Any
    axes: Mapping[Any, Axis]  # by symbol of the condition

    def breaking_sizes(self, symbols: Symbols, start: Sizes) -> Iterator[Sizes]:
        """Sizes that take the other side, the smallest first, but 1 and 0 last: they often fail for other reasons."""
        numbers = {1, *(abs(part) for each in self.condition.atoms(sympy.Rational) for part in (each.p, each.q))}
        pairs = itertools.product(numbers, repeat=2)
        limits = {limit + step for a, b in pairs for limit in (a * b, 2 * a * b, a // max(b, 1)) for step in (-1, 0, 1)}
        for size in [*sorted(size for size in {*limits, *range(34), *(1 << n for n in range(17))} if size > 1), 1, 0]:
            for sizes in [*({**start, name: size} for name in start), dict.fromkeys(start, size)]:
                if (shapes := symbols.shapes(sizes)) and self.is_broken_by(shapes):
                    yield sizes

    def can_be_broken(self, symbols: Symbols) -> bool:
        is_small = all(abs(number) < _KERNEL_LIMIT for number in self.condition.atoms(sympy.Number))
        return is_small and next(self.breaking_sizes(symbols, symbols.example), None) is not None

    def meets_one(self, shapes: tuple[tuple[int, ...], ...]) -> bool:
        return any(shapes[index][axis] == 1 for index, axis in self.axes.values())

    def is_broken_by(self, shapes: Sequence[Sequence[int]]) -> bool:
        sizes = tuple((symbol, shapes[index][axis]) for symbol, (index, axis) in self.axes.items())
        return _is_false(self.condition, sizes)


@functools.lru_cache(maxsize=1 << 14)
def _is_false(condition: Any, sizes: tuple[tuple[Any, int], ...]) -> bool:
    try:
        return condition.xreplace({symbol: sympy.Integer(size) for symbol, size in sizes}) is sympy.false
    except (ArithmeticError, AssertionError, TypeError, ValueError):
        return False


def symbol_of(axis: Axis) -> Any:
    return sympy.Symbol("size{}_{}".format(*axis), integer=True, nonnegative=True)


def guards_of(inputs: list[Any], zero_tests: Iterable[tuple[Line, Any]]) -> list[Guard]:
    """`inputs` are the fake tensors of a program."""
    nodes = {
        (index, axis): size.node
        for index, tensor in enumerate(inputs)
        for axis, size in enumerate(getattr(tensor, "shape", ()))
        if isinstance(size, torch.SymInt)
    }
    environment = next((node.shape_env for node in nodes.values()), None)
    axes = {symbol: axis for axis, node in nodes.items() for symbol in (node.expr, node._expr) if symbol.is_Symbol}
    found = {}
    for line, condition in [(_line_of(each), each.expr) for each in getattr(environment, "guards", ())] + [*zero_tests]:
        if not line or not condition.free_symbols <= axes.keys():
            continue
        if not line.is_inert if line.is_users else _counts_pieces(condition):
            found[condition] = Guard(line, condition, {symbol: axes[symbol] for symbol in condition.free_symbols})
    return list(found.values())


@contextlib.contextmanager
def zero_tests_recorded() -> Iterator[list[tuple[Line, Any]]]:
    """PyTorch takes every size for positive, and so records no guard for `if x.shape[0] == 0`."""
    tests: list[tuple[Line, Any]] = []

    def recording(method: Any) -> Any:
        def call(size: torch.SymInt, *other: Any) -> Any:
            is_zero = not other or (type(other[0]) is int and other[0] == 0)
            # The size of a jagged axis has no expression.
            if (
                is_zero
                and not size.node.is_nested_int()
                and size.node.expr.is_positive
                and (line := Line.of(sys._getframe(1))).is_users
            ):
                tests.append((line, sympy.Ne(size.node.expr, 0, evaluate=False)))
            return method(size, *other)

        return call

    with contextlib.ExitStack() as stack:
        for name in ("__eq__", "__ne__", "__gt__", "__le__", "__bool__"):
            stack.enter_context(mock.patch.object(torch.SymInt, name, recording(getattr(torch.SymInt, name))))
        yield tests


@contextlib.contextmanager
def sourceless_lines_recorded() -> Iterator[None]:
    """PyTorch takes code from `python -c` or `exec` for its own, and would put a test there down to the caller."""
    skipped = symbolic_shapes.uninteresting_files()
    hidden = skipped & {"<string>"}
    skipped -= hidden
    try:
        yield
    finally:
        skipped |= hidden


@contextlib.contextmanager
def swallowed_errors_raised() -> Iterator[None]:
    """PyTorch raises at a test of a tensor's value. A model that catches this goes a way that it never goes live."""
    errors: list[BaseException] = []
    kind = symbolic_shapes.GuardOnDataDependentSymNode
    construct = kind.__init__

    def record(error: BaseException, *args: Any, **kwargs: Any) -> None:
        construct(error, *args, **kwargs)
        errors.append(error)

    with mock.patch.object(kind, "__init__", record):
        yield
    for error in errors:
        # A traceback begins where its exception was caught.
        if (caught := error.__traceback__) and Line.of(caught.tb_frame).is_users:
            raise error


def _counts_pieces(condition: Any) -> bool:
    """Of PyTorch's own tests, those of `split` and `chunk` freeze something: the length of their list."""
    return isinstance(condition, sympy.Eq) and isinstance(condition.lhs, FloorDiv) and condition.rhs.is_Integer


def _line_of(guard: Any) -> Line | None:
    """PyTorch records the place as a frame or as text, and before 2.6 only as a whole stack."""
    if not hasattr(guard, "sloc"):
        lines = [Line(frame.filename, frame.lineno) for frame in guard.stack.summary()]
        return next((line for line in reversed(lines) if line.is_users), None)
    # The first is known within a branch of torch.cond.
    place = guard.sloc.maybe_user_loc or guard.sloc.framework_loc
    if hasattr(place, "filename"):
        return Line(place.filename, place.lineno)
    written = re.search(r"(\S+):(\d+) in ", str(place))
    return Line(written[1], int(written[2])) if written else None
