"""Rules whose guards and replacements are Python functions."""

from __future__ import annotations

import inspect
import os
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from inspect import Parameter
from typing import Any, NoReturn, TypeAlias

import numpy as np

from suture import _arrays, _core
from suture._arrays import Array, DType, Size
from suture._errors import Decline, UsageError
from suture._graph import Node, Value
from suture._paths import Path, native_path

Function: TypeAlias = Callable[..., Any]


def _arithmetic(method: Function) -> tuple[Callable[[Any, Any], Any], Callable[[Any, Any], Any]]:
    def forward(a: Any, b: Any) -> Any:
        return _from_native(method(_to_native(a), _to_native(b)))

    return forward, lambda a, b: forward(b, a)


class Operand:
    """A tensor, or a number of run time, as a rule's function sees it. It is valid only during that call.

    On tensors, `+ - * /` are the ONNX operators, and a number takes the dtype of the tensor that it meets.
    """

    __slots__ = ("_native",)
    # Makes NumPy leave `array * operand` to `__rmul__`.
    __array_ufunc__ = None

    def __init__(self, native: _core.Operand) -> None:
        self._native = native

    @property
    def dtype(self) -> DType | None:
        return _arrays.dtype_named(self._native.type().dtype)

    @property
    def shape(self) -> tuple[Size, ...] | None:
        return _arrays.shape_of(self._native.type())

    @property
    def rank(self) -> int | None:
        return None if self.shape is None else len(self.shape)

    @property
    def values(self) -> Array | None:
        """Its elements, if they are known before the model runs."""
        tensor = self._native.constant()
        return None if tensor is None else _arrays.array_of(tensor)

    @property
    def value(self) -> Value | None:
        """The value of the graph that holds it, to look at but not to edit."""
        native = self._native.value()
        return None if native is None else Value(native)

    def size(self, axis: int) -> Any:
        """An int, or an Operand that is read at run time."""
        return _from_native(self._native.size(axis))

    def to(self, dtype: Any) -> Operand:
        return Operand(self._native.to(_arrays.dtype_name(dtype)))

    __add__, __radd__ = _arithmetic(_core.Operand.plus)
    __sub__, __rsub__ = _arithmetic(_core.Operand.minus)
    __mul__, __rmul__ = _arithmetic(_core.Operand.times)
    __truediv__, __rtruediv__ = _arithmetic(_core.Operand.over)
    __floordiv__, __rfloordiv__ = _arithmetic(_core.Operand.floor_div)

    def __neg__(self) -> Operand:
        return Operand(self._native.negated())

    def _undecided(self, *_: object) -> NoReturn:
        # Python's own answer would silently freeze one side of the script's `if`.
        raise UsageError("what an Operand holds may be known only at run time; test its `values`, or build op.Where")

    __bool__ = __eq__ = __ne__ = _undecided
    __hash__ = object.__hash__

    def __repr__(self) -> str:
        try:
            return f"<Operand {self.dtype} {self.shape}>"
        except UsageError:
            return "<Operand (of a rule that has ended)>"


class Builder:
    """The `op` of a rule's function: `op.Gelu(x)`, `op("aten::add", x, y)`, `op.TopK(x, [3], outputs=2)`.

    ONNX's operators are as opset 24 has them, and are converted to the model's. A keyword is an attribute or an input.
    """

    def __call__(self, name: str, /, *arguments: Any, outputs: int | None = None, **keywords: Any) -> Any:
        named = {key: _to_native(each) for key, each in keywords.items()}
        results = _core.ops(1 if outputs is None else outputs, name, [_to_native(each) for each in arguments], named)
        return _from_native(results[0]) if outputs is None else tuple(map(_from_native, results))

    def __getattr__(self, name: str) -> Function:
        if name.startswith("_"):
            raise AttributeError(name)
        return partial(self, name)


def _from_native(native: _core.Operand) -> Any:
    match native.kind():
        case _core.Kind.none:
            return None
        case _core.Kind.list:
            return [_from_native(each) for each in native.items()]
        case _core.Kind.string:
            return native.text()
        case _core.Kind.dtype:
            return _arrays.dtype_named(native.text())
        case _core.Kind.number if (known := native.constant()) is not None:
            return _arrays.array_of(known).item()
    return Operand(native)


def _to_native(value: Any) -> _core.Operand:
    if isinstance(value, Operand):
        return value._native
    if value is None:
        return _core.Operand()
    if isinstance(value, list | tuple):
        return _core.Operand.of_items([_to_native(each) for each in value])
    if isinstance(value, np.dtype | type) or type(value).__name__ == "dtype":
        return _core.Operand.of_dtype(_arrays.dtype_name(value))
    if isinstance(value, bool | int | float | str):
        return _core.Operand(value)
    if isinstance(value, np.generic):
        return _core.Operand(value.item())
    if hasattr(value, "__array__"):
        return _core.Operand(_arrays.tensor_of(value))
    if isinstance(value, Builder):
        raise UsageError("a rule's function gets the builder first, and then the operands; write `def rule(op, x)`")
    raise UsageError(f"a rule builds with operands, numbers, lists and arrays, not with a {type(value).__name__}")


def _results_of(function: Function, /, *arguments: Any, **keywords: Any) -> list[_core.Operand]:
    results = function(Builder(), *arguments, **keywords)
    if results is None:
        return []
    return [_to_native(each) for each in (results if isinstance(results, tuple) else (results,))]


def _wanted(function: Function, available: dict[str, Any]) -> dict[str, Any]:
    parameters = inspect.signature(function).parameters
    if any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        return available
    return {name: value for name, value in available.items() if name in parameters}


def _parameters_of(operator: str) -> list[Any]:
    """The parameters of an operator that this process has registered with PyTorch, unless the name is ambiguous."""
    name, _, overload = operator.partition(".")
    torch = sys.modules.get("torch")
    schemas = torch._C._jit_get_schemas_for_operator(name) if torch and "::" in name else []
    schemas = [each for each in schemas if overload in ("", each.overload_name)]
    return list(schemas[0].arguments) if len(schemas) == 1 else []


def _fitted(
    function: Function, operator: str, arguments: list[Any], named: dict[str, Any]
) -> tuple[list[Any], dict[str, Any]]:
    """A lowering needs no parameter for an argument that is at its default. It must have one for any other."""
    signature = inspect.signature(function)

    def mismatch() -> TypeError | None:
        try:
            signature.bind(None, *arguments, **named)
        except TypeError as error:
            return error
        return None

    if not mismatch():
        return arguments, named
    given = ", ".join(["op", *map(repr, arguments), *(f"{name}={value!r}" for name, value in named.items())])
    parameters = _parameters_of(operator)
    values = {**dict(zip((each.name for each in parameters), arguments, strict=False)), **named}
    # By their text, since an Operand cannot be compared.
    at_default = {
        each.name
        for each in parameters
        if each.has_default_value() and repr(values.get(each.name)) == repr(each.default_value)
    }
    wanted = _wanted(function, named)
    named = {name: value for name, value in named.items() if name in wanted or name not in at_default}
    kinds = [each.kind for each in signature.parameters.values()][1:]
    room = len(arguments) if Parameter.VAR_POSITIONAL in kinds else sum(kind < Parameter.KEYWORD_ONLY for kind in kinds)
    if len(arguments) <= len(parameters) and {each.name for each in parameters[room : len(arguments)]} <= at_default:
        arguments = arguments[:room]
    if error := mismatch():
        advice = ". A saved file leaves out an argument that is at its default, so give that parameter the default"
        raise UsageError(
            f"the lowering of {operator} takes {signature}, but is called with ({given}): {error}"
            + (advice if len(arguments) < room else "")
        )
    return arguments, named


@dataclass(frozen=True)
class Rule:
    """What `rule` and `lowering` make of a function. Calling it calls the function, so one rule can use another."""

    function: Function
    name: str
    pattern: str | None = None
    guard: Function | None = None

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.function(*arguments, **keywords)

    def _apply(self, match: _core.Match) -> list[_core.Operand] | str:
        try:
            named = {name: _from_native(each) for name, each in match.named.items()}
            if self.pattern is None:
                arguments, named = _fitted(self.function, self.name, list(map(_from_native, match.arguments)), named)
                return _results_of(self.function, *arguments, **named)
            named.setdefault("nodes", tuple(map(Node, match.nodes)))
            if self.guard is not None and not self.guard(**_wanted(self.guard, named)):
                return []
            return _results_of(self.function, **_wanted(self.function, named))
        except Decline as declined:
            return str(declined)

    def _add_to(self, rules: _core.Rules) -> None:
        if self.pattern is None:
            rules.add_lowering(self.name, self._apply)
        else:
            rules.add(self.name, self.pattern, self._apply)


Rules: TypeAlias = "Rule | Path | Iterable[Rule | Path]"


def rule(pattern: str, *, guard: Function | None = None, name: str | None = None) -> Callable[[Function], Rule]:
    """Makes a function the replacement of `pattern`, which is what stands before `=>` in the rule language.

    The function gets a Builder, and by name those of the pattern's variables that it asks for; `nodes` gives the
    matched nodes. The guard gets the same but the Builder. The function returns one result, a tuple of them, or None
    to leave the match as it is.
    """

    def make(function: Function) -> Rule:
        made = Rule(function, name or str(getattr(function, "__name__", "rule")), pattern, guard)
        # So that a mistake in the pattern is raised where it was made.
        made._add_to(_core.Rules())
        return made

    return make


def lowering(op: Any) -> Callable[[Function], Rule]:
    """Makes a function the lowering of an operator: `"mylib::scale"`, or `torch.ops.mylib.scale`.

    The function gets a Builder, the inputs by position, and the attributes and keyword-only arguments by name.
    """
    # PyTorch prints an operator as `mylib.scale` or `mylib.scale.default`, and a custom_op holds one.
    name = op if isinstance(op, str) else str(getattr(op, "_opoverload", op)).replace(".", "::", 1)
    return lambda function: Rule(function, name.removesuffix(".default"))


def native_rules(rules: Rules) -> _core.Rules:
    native = _core.Rules()
    for each in [rules] if isinstance(rules, Rule | str | os.PathLike) or callable(rules) else rules:
        if isinstance(each, Rule):
            each._add_to(native)
        elif callable(each):
            raise UsageError(f"{each!r} is no rule yet; decorate it with suture.rule or suture.lowering")
        elif isinstance(each, str) and any(sign in each for sign in ("=>", "(", "\n")) and not os.path.isfile(each):
            native.add_text(each)
        else:
            native.add_file(native_path(each))
    return native
