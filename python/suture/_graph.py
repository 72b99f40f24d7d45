"""The parts of a model. An edit either is made whole, or raises and leaves the nodes as they were."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, MutableMapping, MutableSequence, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from suture import _arrays, _core
from suture._arrays import Array, DType, Size
from suture._errors import UsageError
from suture._views import DictView, ListView

Input: TypeAlias = "Value | ArrayLike | None"


@dataclass(frozen=True)
class AttributeReference:
    """In the body of a function, stands for the attribute of this name that each call has."""

    name: str


class Handle:
    """Refers to a part of a model, and keeps the model alive. Once the part is removed, it raises StaleHandleError."""

    # Without a __dict__, assigning to a misspelt attribute raises rather than looking like an edit.
    __slots__ = ("_native",)
    _native: _core.Handle

    def __init__(self, native: _core.Handle) -> None:
        self._native = native

    @property
    def is_alive(self) -> bool:
        return self._native.is_alive()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Handle) and self._native.equals(other._native)

    def __hash__(self) -> int:
        return self._native.hash()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._describe() if self.is_alive else '(removed)'}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"a {type(self).__name__} cannot be copied or pickled apart from its model")

    def _describe(self) -> str:
        raise NotImplementedError


class _Member(Handle):
    """A named part of a graph."""

    __slots__ = ()
    _native: _core.Value | _core.Node

    @property
    def name(self) -> str:
        """Setting a value's name renames the model's input or output too, if it is one."""
        return self._native.name()

    @name.setter
    def name(self, name: str) -> None:
        self._native.set_name(name)

    @property
    def graph(self) -> Graph:
        return Graph(self._native.graph())


class Value(_Member):
    """An input of a graph, a weight, or a result of a node."""

    __slots__ = ()
    _native: _core.Value

    @property
    def dtype(self) -> DType | None:
        """NumPy's, or a name where NumPy has none. It can be set where `shape` can."""
        return _arrays.dtype_named(self._native.type().dtype)

    @dtype.setter
    def dtype(self, dtype: Any) -> None:
        self._native.set_type(_arrays.native_type(dtype, self.shape))

    @property
    def shape(self) -> tuple[Size, ...] | None:
        """Numbers, names, and None for other sizes. Set it on inputs, outputs and the results of custom operators."""
        return _arrays.shape_of(self._native.type())

    @shape.setter
    def shape(self, shape: Sequence[Size] | None) -> None:
        self._native.set_type(_arrays.native_type(self.dtype, shape))

    @property
    def values(self) -> Array | None:
        """The elements of a weight or a Constant, read-only and not copied. Assign an array to change them."""
        tensor = self._native.constant()
        return None if tensor is None else _arrays.array_of(tensor)

    @values.setter
    def values(self, values: ArrayLike) -> None:
        self._native.set_constant(_arrays.tensor_like(values, self.dtype))

    @property
    def producer(self) -> Node | None:
        native = self._native.producer()
        return None if native is None else Node(native)

    @property
    def users(self) -> tuple[Node, ...]:
        return tuple(map(Node, self._native.users()))

    @property
    def is_input(self) -> bool:
        return self._native.is_input()

    @property
    def is_output(self) -> bool:
        return self._native.is_output()

    def replace_uses_with(self, replacement: Value) -> None:
        """Makes its users and the graph's outputs read `replacement`.

        Nodes that `replacement` is computed from keep reading this value, so this also inserts a node after it.
        """
        self._native.replace_uses_with(_native_value(replacement))

    def _describe(self) -> str:
        sizes = "..." if self.shape is None else ",".join("?" if size is None else str(size) for size in self.shape)
        return f"{self.name!r}: {'?' if self.dtype is None else self.dtype}[{sizes}]"


class Node(_Member):
    """An operator with its inputs and attributes."""

    __slots__ = ()
    _native: _core.Node

    @property
    def op(self) -> str:
        """As rules call it: `Conv`, `com.example::Gate`."""
        return self._native.op()

    @op.setter
    def op(self, op: str) -> None:
        self._native.set_op(op)

    @property
    def op_type(self) -> str:
        return self.op.split("::", 1)[-1]

    @property
    def domain(self) -> str:
        return self.op.split("::", 1)[0] if "::" in self.op else ""

    @property
    def inputs(self) -> MutableSequence[Any]:
        """Values, and None for one that is left out. An array or a number that is put here becomes a weight."""
        return ListView(lambda: [each and Value(each) for each in self._native.inputs()], self._set_inputs)

    @inputs.setter
    def inputs(self, inputs: Iterable[Input]) -> None:
        self._set_inputs(list(inputs))

    @property
    def outputs(self) -> tuple[Value, ...]:
        return tuple(map(Value, self._native.outputs()))

    @property
    def output(self) -> Value:
        """The first one."""
        return self.outputs[0]

    @property
    def attrs(self) -> MutableMapping[str, Any]:
        """The node's own attributes. Looking up one that it lacks gives the operator's default."""
        return DictView(self._native.attribute_names, self._attribute, self._set_attribute)

    @property
    def subgraphs(self) -> Mapping[str, Graph]:
        """The branches or the body, by the names of their attributes."""
        return MappingProxyType({name: Graph(each) for name, each in self._native.subgraphs().items()})

    @property
    def function(self) -> Graph | None:
        """The body of the local function that it calls."""
        native = self._native.function()
        return None if native is None else Graph(native)

    def add_subgraph(self, name: str) -> Graph:
        """Adds an empty one, whose nodes may read the values of the graphs around it."""
        return Graph(self._native.add_subgraph(name))

    def remove(self) -> None:
        """Nothing may read its results."""
        self._native.remove()

    def _set_inputs(self, inputs: list[Any]) -> None:
        self._native.set_inputs(_native_inputs(self._native.graph(), self.op, inputs))

    def _attribute(self, name: str) -> Any:
        value = self._native.attribute(name)
        if isinstance(value, _core.Tensor):
            return _arrays.array_of(value)
        if isinstance(value, _core.AttributeReference):
            return AttributeReference(value.name)
        return value

    def _set_attribute(self, name: str, value: Any) -> None:
        if value is None:
            self._native.remove_attribute(name)
        else:
            self._native.set_attribute(name, _native_attribute(value))

    def _describe(self) -> str:
        inputs = ", ".join("None" if each is None else repr(each.name) for each in self.inputs)
        return f"{self.name!r}: {self.op}({inputs}) -> {', '.join(repr(each.name) for each in self.outputs)}"


@dataclass(frozen=True)
class Match:
    """Where a pattern was found. `match["x"]` is the value that its variable `x` stands for."""

    nodes: tuple[Node, ...]
    """The roots first."""
    values: Mapping[str, Value]

    def __getitem__(self, variable: str) -> Value:
        return self.values[variable]


class Graph(Handle):
    """A model's own graph, a branch, or the body of a loop or of a function."""

    __slots__ = ()
    _native: _core.Graph

    @property
    def nodes(self) -> tuple[Node, ...]:
        """Each comes after those that it reads. The graph may be edited during iteration."""
        return tuple(map(Node, self._native.nodes()))

    def walk(self) -> tuple[Node, ...]:
        """The nodes, and after each those of its subgraphs."""
        return tuple(map(Node, self._native.walk()))

    @property
    def inputs(self) -> tuple[Value, ...]:
        return tuple(map(Value, self._native.inputs()))

    @property
    def outputs(self) -> MutableSequence[Value]:
        return ListView(lambda: list(map(Value, self._native.outputs())), self._set_outputs)

    @outputs.setter
    def outputs(self, outputs: Iterable[Value]) -> None:
        self._set_outputs(list(outputs))

    @property
    def initializers(self) -> tuple[Value, ...]:
        return tuple(map(Value, self._native.initializers()))

    @property
    def owner(self) -> Node | None:
        """The node that holds it."""
        native = self._native.owner()
        return None if native is None else Node(native)

    def value(self, name: str) -> Value:
        """In subgraphs too. An unknown name raises with the nearest one."""
        return Value(self._native.value(name))

    def node(self, name: str) -> Node:
        """In subgraphs too. An unknown name raises with the nearest one."""
        return Node(self._native.node(name))

    def match(self, pattern: str) -> list[Match]:
        """Finds what stands before `=>` in the rule language, once at each root where it matches."""
        return [
            Match(tuple(map(Node, found.nodes)), {name: Value(each) for name, each in found.values.items()})
            for found in self._native.match(pattern)
        ]

    def add_input(self, name: str | Value, dtype: Any = None, shape: Sequence[Size] | None = None) -> Value:
        """Given a weight in place of a name, makes that an input which it is the default of."""
        if isinstance(name, Value):
            self._native.add_input(name._native)
            return name
        return Value(self._native.add_input(name, _arrays.native_type(dtype, shape)))

    def remove_input(self, value: Value) -> None:
        """Nothing may read it, unless it has a default, which is then a weight."""
        self._native.remove_input(_native_value(value))

    def add_initializer(self, values: ArrayLike, name: str = "") -> Value:
        """Copies the array. Python's floats become float32."""
        return Value(self._native.add_initializer(_arrays.tensor_like(values, None), name))

    def add_node(
        self, op: str, inputs: Iterable[Input] = (), /, *, name: str = "", outputs: int | None = None, **attrs: Any
    ) -> Node:
        """Adds a standard operator as the model's opset has it, `domain::Name`, or `::Name` if it has no domain.

        An array or a number among the inputs becomes a weight. `outputs` is the number of results, by default as many
        as the operator must have.
        """
        if not isinstance(name, str):
            raise TypeError(f"a name is a string, not {name!r}")
        attributes = {key: _native_attribute(value) for key, value in attrs.items() if value is not None}
        node = Node(self._native.add_node(op, _native_inputs(self._native, op, list(inputs)), attributes, outputs))
        node.name = name
        return node

    def cleanup(self) -> int:
        """Removes the nodes and weights that no output depends on, and returns the number of nodes."""
        return self._native.cleanup()

    def _set_outputs(self, outputs: list[Value]) -> None:
        self._native.set_outputs([_native_value(each) for each in outputs])

    def _describe(self) -> str:
        inputs, outputs = ([each.name for each in values] for values in (self.inputs, self.outputs))
        return f"of {len(self._native.nodes())} nodes: {inputs} -> {outputs}"


def _native_value(value: object) -> _core.Value:
    if not isinstance(value, Value):
        hint = "; take its `output`" if isinstance(value, Node) else ""
        raise UsageError(f"a Value is needed, not a {type(value).__name__}{hint}")
    return value._native


def _native_inputs(graph: _core.Graph, op: str, inputs: list[Any]) -> list[_core.Value | None]:
    values = [_native_value(each) if isinstance(each, Handle | str) else None for each in inputs]

    def weight(index: int) -> _core.Value:
        dtype = _arrays.dtype_named(graph.literal_dtype(op, values, index))
        # Where that is open, a float goes with the data, whereas an integer is as often a shape or an index.
        if dtype is None and np.asarray(inputs[index]).dtype.kind == "f":
            dtype = next(
                (each.dtype for each in inputs if isinstance(each, Value) and "float" in str(each.dtype)), None
            )
        return graph.add_initializer(_arrays.tensor_like(inputs[index], dtype), "")

    return [value or (None if inputs[index] is None else weight(index)) for index, value in enumerate(values)]


def _native_attribute(value: Any) -> Any:
    if isinstance(value, np.dtype | type):
        return _arrays.dtype_name(value)
    if isinstance(value, AttributeReference):
        return _core.AttributeReference(value.name)
    if isinstance(value, np.ndarray):
        return _arrays.tensor_of(value)
    if isinstance(value, list | tuple):
        return [_native_attribute(each) for each in value]
    plain = value.item() if isinstance(value, np.generic) else value
    return int(plain) if isinstance(plain, bool) else plain
