"""The conditions on sizes that the model's own code tested under `torch.export`, which keeps one side of each."""

import contextlib
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import sympy
import torch
from torch.fx.experimental import symbolic_shapes
from torch.utils._sympy.functions import FloorDiv

from suture._export.source import Line
from suture._export.symbols import Axis, Sizes, Symbols

# A test against so large a number works around the 32-bit indices of some kernel, and changes no result.
_KERNEL_LIMIT = 1 << 24


@dataclass(frozen=True)
class Guard:
    line: Line
    condition: Any
    axes: Mapping[Any, Axis]  # by symbol of the condition

    def breaking_sizes(self, symbols: Symbols, start: Sizes) -> Iterator[Sizes]:
        """Sizes that take the other side, the smallest first, but 1 last: it often fails for reasons of its own."""
        numbers = {1, *(abs(part) for each in self.condition.atoms(sympy.Rational) for part in (each.p, each.q))}
        pairs = itertools.product(numbers, repeat=2)
        limits = {limit + step for a, b in pairs for limit in (a * b, 2 * a * b, a // max(b, 1)) for step in (-1, 0, 1)}
        tried = set()
        for size in [*sorted(size for size in {*limits, *range(34), *(1 << n for n in range(17))} if size > 1), 1]:
            for sizes in [*({**start, name: size} for name in start), dict.fromkeys(start, size)]:
                shapes = symbols.shapes(sizes)
                if shapes and (own := tuple(shapes[index][axis] for index, axis in self.axes.values())) not in tried:
                    if self.is_broken_by(shapes):
                        yield sizes
                    else:
                        tried.add(own)

    def can_be_broken(self, symbols: Symbols) -> bool:
        return next(self.breaking_sizes(symbols, symbols.example), None) is not None

    def meets_one(self, shapes: tuple[tuple[int, ...], ...]) -> bool:
        return any(shapes[index][axis] == 1 for index, axis in self.axes.values())

    def is_broken_by(self, shapes: Sequence[Sequence[int]]) -> bool:
        sizes = {symbol: sympy.Integer(shapes[index][axis]) for symbol, (index, axis) in self.axes.items()}
        try:
            return self.condition.xreplace(sizes) is sympy.false
        except (ArithmeticError, AssertionError, TypeError, ValueError):
            return False


def symbol_of(axis: Axis) -> Any:
    return sympy.Symbol("size{}_{}".format(*axis), integer=True, nonnegative=True)


def guards_of(inputs: list[Any]) -> list[Guard]:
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
    for guard in getattr(environment, "guards", ()):
        line = _line_of(guard)
        if not line or not guard.expr.free_symbols <= axes.keys():
            continue
        if line.is_inert if line.is_users else not _counts_pieces(guard.expr):
            continue
        if all(abs(number) < _KERNEL_LIMIT for number in guard.expr.atoms(sympy.Number)):
            found[guard.expr] = Guard(line, guard.expr, {symbol: axes[symbol] for symbol in guard.expr.free_symbols})
    return list(found.values())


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

    kind.__init__ = record
    try:
        yield
    finally:
        kind.__init__ = construct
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
