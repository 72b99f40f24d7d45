"""Lines of the model's source."""

import ast
import functools
import inspect
import itertools
import linecache
import os
import re
import sys
import traceback
from collections.abc import Collection, Sequence
from types import FrameType
from typing import Any, NamedTuple

import torch

_LIBRARIES = tuple(os.path.dirname(file) + os.sep for file in (torch.__file__, __file__))
_CALLS_MODEL = os.path.join("_export", "subject.py")
# PyTorch calls these while it captures, so they lie between the model's line and an error.
_NOT_THE_MODEL = {*sys.stdlib_module_names, "suture", "sympy", "torch", "torchgen", "typing_extensions"}
_LOGS = re.compile(r"print|(\w+\.)*(warn\w*|_?(log|logger|logging)\.\w+)", re.IGNORECASE)


class Line(NamedTuple):
    file: str
    number: int

    @classmethod
    def of(cls, frame: FrameType) -> "Line":
        return cls(frame.f_code.co_filename, frame.f_lineno)

    def __str__(self) -> str:
        text = linecache.getline(self.file, self.number).strip()
        return f"{self.file}:{self.number}{': ' if text else ''}{text}"

    @property
    def name(self) -> str:
        """As `assume` takes it: `model.py:12`."""
        return f"{os.path.basename(self.file)}:{self.number}"

    def is_among(self, names: Collection[str]) -> bool:
        return self.name in names or f"{self.file}:{self.number}" in names

    @property
    def is_users(self) -> bool:
        return not self.file.startswith(_LIBRARIES)

    @property
    def is_inert(self) -> bool:
        """Whether what it reads cannot reach a result: it asserts, logs, or tests for something that does only that."""
        return self.number in _inert_lines("".join(linecache.getlines(self.file)))


def callers() -> list[FrameType]:
    """The frames of the running model, from the innermost, without those of this package."""
    frames, frame = [], inspect.currentframe()
    while frame and not frame.f_code.co_filename.endswith(_CALLS_MODEL):
        if not frame.f_code.co_filename.startswith(_LIBRARIES[1]):
            frames.append(frame)
        frame = frame.f_back
    return frames


def blamed(frames: Sequence[FrameType]) -> int | None:
    """The first of the user's. A model of PyTorch's own layers has none, and then the first of a layer."""
    users = (depth for depth, frame in enumerate(frames) if Line.of(frame).is_users)
    layers = (depth for depth, frame in enumerate(frames) if frame.f_code.co_name == "forward")
    return next(itertools.chain(users, layers), None)


def line_that_raised(error: BaseException) -> Line | None:
    """The innermost line of the model. TorchScript does not run the model, and names the line in its message."""
    if named := re.search(r'File "(.+)", line (\d+)\n(?s:.*?)<--- HERE', str(error)):
        return Line(named[1], int(named[2]))
    for frame, number in reversed(list(traceback.walk_tb(error.__traceback__))):
        if frame.f_globals.get("__name__", "torch").partition(".")[0] not in _NOT_THE_MODEL:
            return Line(frame.f_code.co_filename, number)
    return line_that_raised(error.__cause__) if error.__cause__ else None


@functools.lru_cache(maxsize=64)
def _inert_lines(source: str) -> set[int]:
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except SyntaxError:
        return set()
    # An exception that the function itself catches is a branch like any other.
    caught = {
        inner
        for node in nodes
        if isinstance(node, ast.Try) and any(not isinstance(each.body[-1], ast.Raise) for each in node.handlers)
        for statement in node.body
        for inner in ast.walk(statement)
    }
    parts: list[Any] = [
        getattr(node, "test", node)
        for node in nodes
        if node not in caught and (_is_inert(node) or _has_raising_side(node))
    ]
    return {
        number
        for part in parts
        if not any(isinstance(inner, ast.NamedExpr) for inner in ast.walk(part))
        for number in range(part.lineno, part.end_lineno + 1)
    }


def _has_raising_side(node: ast.AST) -> bool:
    leaves = (ast.Return, ast.Break, ast.Continue)
    return isinstance(node, ast.If) and any(
        isinstance(side[-1], ast.Raise) and not any(isinstance(n, leaves) for each in side for n in ast.walk(each))
        for side in filter(None, (node.body, node.orelse))
    )


def _is_inert(node: ast.AST) -> bool:
    match node:
        case ast.If(body=body, orelse=orelse):
            return all(isinstance(each, ast.Pass) or _is_inert(each) or _changes_layout(each) for each in body + orelse)
        case ast.Expr(ast.Call(function)):
            return bool(_LOGS.fullmatch(ast.unparse(function)))
    return isinstance(node, ast.Assert)


def _changes_layout(node: ast.AST) -> bool:
    """`x = x.contiguous()`, with which models avoid a kernel's bug at large sizes."""
    return bool(re.fullmatch(r"(\w+) = \1\.contiguous\(\)", ast.unparse(node)))
