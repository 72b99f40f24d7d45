"""Rewrites a Python loop that a tensor ends as a `torch.while_loop`, for the time of one `torch.export`.

It takes `while TEST` and `for i in range(COUNT)`, either of which may end in `if DONE: break`.
"""

import ast
import contextlib
import gc
import inspect
import textwrap
from collections.abc import Callable, Collection, Iterable, Iterator
from types import CodeType
from typing import Any

import torch

from suture._export.frozen import Freeze
from suture._export.trees import as_tensor

_TEMPLATE = """
from suture._export.loops import run as _run
def _test({names}):
    return {test}
def _body({index}, {names}):
{body}
    return {done}, {names}
({names}) = _run(_test, _body, {count}, ({names}))
"""


def run(test: Callable[..., Any], body: Callable[..., Any], count: Any, variables: tuple[Any, ...]) -> tuple[Any, ...]:
    """What the rewritten code calls. PyTorch's loop may not write to its variables, nor return them as they came."""
    limit = as_tensor(torch.iinfo(torch.int64).max if count is None else count).long().reshape(())

    def goes_on(index: torch.Tensor, done: torch.Tensor, *values: torch.Tensor) -> torch.Tensor:
        return (index < limit) & ~done & as_tensor(test(*values)).bool().reshape(())

    def step(index: torch.Tensor, _: torch.Tensor, *values: torch.Tensor) -> tuple[torch.Tensor, ...]:
        position = index.item()
        done, *after = (as_tensor(each).clone() for each in body(position, *(each.clone() for each in values)))
        return index + 1, done.bool().reshape(()), *after

    return tuple(torch.while_loop(goes_on, step, tuple(as_tensor(each).clone() for each in (0, False, *variables))))[2:]


@contextlib.contextmanager
def loops_rewritten(freezes: Iterable[Freeze]) -> Iterator[bool]:
    """Yields whether any of these lines ends such a loop."""
    lines: dict[CodeType, set[int]] = {}
    for freeze in freezes:
        if freeze.code:
            lines.setdefault(freeze.code, set()).add(freeze.line.number)
    with contextlib.ExitStack() as stack:
        changed = {code: new for code, numbers in lines.items() if (new := _recompiled(code, numbers))}
        for function in filter(inspect.isfunction, gc.get_referrers(*changed) if changed else ()):
            stack.callback(setattr, function, "__code__", function.__code__)
            function.__code__ = changed[function.__code__]
        yield bool(changed)


def _recompiled(code: CodeType, lines: Collection[int]) -> CodeType | None:
    try:
        source, first = inspect.getsourcelines(code)
        function = ast.increment_lineno(ast.parse(textwrap.dedent("".join(source))), first - 1).body[0]
        rewriter = _Rewriter(function, lines)
        # The outer function only makes the same variables free.
        module: Any = ast.parse(f"def outer({', '.join(code.co_freevars)}): pass")
        module.body[0].body = [rewriter.visit(function)]
        compiled = compile(module, code.co_filename, "exec")
    except (OSError, SyntaxError):
        return None
    for name in ("outer", code.co_name):
        compiled = next((each for each in compiled.co_consts if getattr(each, "co_name", "") == name), compiled)
    return compiled if rewriter.count and compiled.co_freevars == code.co_freevars else None


class _Rewriter(ast.NodeTransformer):
    def __init__(self, function: ast.AST, lines: Collection[int]):
        self._function, self._lines, self.count = function, lines, 0

    def visit_While(self, loop: ast.While) -> Any:
        return self._rewrite(loop, loop.test, test=ast.unparse(loop.test), index="_index", count="None")

    def visit_For(self, loop: ast.For) -> Any:
        match loop.target, loop.iter:
            case ast.Name(index), ast.Call(ast.Name("range"), [ast.Call(ast.Name("int"), [count]) | count]):
                return self._rewrite(loop, loop.iter, test="True", index=index, count=ast.unparse(count))
        return self.generic_visit(loop)

    def _rewrite(self, loop: ast.While | ast.For, head: ast.expr, **parts: str) -> Any:
        self.generic_visit(loop)
        body, tests, done = loop.body, [head], "False"
        match body:
            case [*before, ast.If(last, [ast.Break()], [])]:
                body, tests, done = before, [head, last], ast.unparse(last)
        is_frozen = any(each.lineno <= line <= (each.end_lineno or 0) for each in tests for line in self._lines)
        inner = [node for statement in body for node in ast.walk(statement)]
        if not is_frozen or loop.orelse or _leaves_early(body):
            return loop
        earlier = [node for node in ast.walk(self._function) if getattr(node, "lineno", loop.lineno) < loop.lineno]
        names = "".join(f"{name}, " for name in sorted(_assigned(inner) & _assigned(earlier) - {parts["index"]}))
        statements = textwrap.indent("\n".join(map(ast.unparse, body)), "    ")
        rewritten = ast.parse(_TEMPLATE.format(names=names, body=statements, done=done, **parts))
        for node in ast.walk(rewritten):
            ast.copy_location(node, head)
        self.count += 1
        return rewritten.body


def _leaves_early(statements: Iterable[ast.AST]) -> bool:
    """A `break` or a `continue` of this loop needs no test: it does not compile in a function of its own."""
    return any(
        isinstance(each, ast.Return | ast.Yield | ast.YieldFrom)
        or (not isinstance(each, ast.FunctionDef) and _leaves_early(ast.iter_child_nodes(each)))
        for each in statements
    )


def _assigned(nodes: Iterable[ast.AST]) -> set[str]:
    """With the parameters, and the `x` of `x[i] = y`."""
    names = set()
    for node in nodes:
        match node:
            case ast.Name(name, ast.Store()) | ast.arg(name) | ast.Subscript(ast.Name(name), _, ast.Store()):
                names.add(name)
    return names
