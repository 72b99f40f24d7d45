"""Finds what the elements and the shape of each value of a TorchScript graph depend on."""

import enum
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from suture._export.symbols import Axis

_SIZED_BY_VALUES = {"nonzero", "nonzero_numpy", "argwhere", "masked_select", "bincount", "repeat_interleave", "arange"}


class Source(enum.IntEnum):
    NOTHING = 0
    SIZES = 1
    # The sizes of a tensor whose shape depends on values, such as the result of `nonzero`.
    COUNTS = 2
    VALUES = 3


class Dependence:
    def __init__(self, inputs: Sequence[Any], dynamic: Collection[Axis]):
        self._places = {value.unique(): index for index, value in enumerate(inputs)}
        self._dynamic = dynamic
        self._values = dict.fromkeys(self._places, Source.VALUES)
        self._shapes = {inputs[index].unique(): Source.SIZES for index, _ in dynamic}

    def of_values(self, value: Any) -> Source:
        return max(self._values.get(each.unique(), Source.NOTHING) for each in _with_bases(value))

    def of_size(self, value: Any, axis: int | None = None) -> Source:
        place = self._places.get(value.unique())
        if place is not None and axis is not None and (place, axis % max(value.type().dim(), 1)) not in self._dynamic:
            return Source.NOTHING
        return min(self._shapes.get(value.unique(), Source.NOTHING), Source.COUNTS)

    def propagate(self, graph: Any) -> None:
        for node in graph.nodes():
            # Until the trace ends, the call of a submodule is a block whose values are seen outside it.
            for block in node.blocks():
                self.propagate(block)
            inputs = list(node.inputs())
            if node.kind() in ("aten::size", "aten::numel"):
                axis = inputs[1].toIValue() if len(inputs) > 1 else None
                values, shape = self.of_size(inputs[0], axis), Source.NOTHING
            else:
                shape = max([Source.NOTHING, *map(self.of_size, inputs), *map(self.of_values, _sizing(node, inputs))])
                values = Source.VALUES if _is_random(node) else max([shape, *map(self.of_values, inputs)])
            if node.kind().endswith("_") and not node.kind().endswith("__"):
                for written in _with_bases(inputs[0]):
                    self._values[written.unique()] = max(values, self.of_values(written))
                shape = self.of_size(inputs[0])
            for output in node.outputs():
                if output.unique() not in self._places:  # A buffer is the result of a node.
                    self._values[output.unique()], self._shapes[output.unique()] = values, shape


def _with_bases(value: Any) -> Iterator[Any]:
    """The value, and each that it is a view of."""
    yield value
    while "Tensor(a" in value.node().schema():
        yield (value := value.node().inputsAt(0))


def _is_random(node: Any) -> bool:
    return bool(node.isNondeterministic()) and "dropout" not in node.kind() and "attention" not in node.kind()


def _sizing(node: Any, inputs: list[Any]) -> list[Any]:
    """The inputs whose values, and not just whose shapes, decide the shape of the result."""
    space, name = node.kind().split("::")
    is_opaque = space not in ("aten", "prim") or name in ("CallMethod", "CallFunction", "PythonOp")
    if is_opaque or name in _SIZED_BY_VALUES or "unique" in name or (name == "where" and len(inputs) == 1):
        return inputs
    if name == "index":
        indices = [each for each in inputs[1].node().inputs() if each.type().kind() == "TensorType"]
        return [each for each in indices if each.type().scalarType() in ("Bool", "Byte")]
    return [] if space == "prim" else [each for each in inputs if "Tensor" not in each.type().annotation_str]
