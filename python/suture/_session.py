"""Running a model in ONNX Runtime."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from numpy.typing import ArrayLike

from suture import _arrays, _core
from suture._arrays import Array, DType, Size
from suture._errors import UsageError
from suture._graph import Graph
from suture._paths import Path, native_path

if TYPE_CHECKING:
    from suture._model import Model


class Port(NamedTuple):
    """An input or output of a model."""

    name: str
    dtype: DType | None
    shape: tuple[Size, ...] | None


def _ports(natives: list[_core.Port]) -> list[Port]:
    return [Port(each.name, _arrays.dtype_named(each.type.dtype), _arrays.shape_of(each.type)) for each in natives]


class Session:
    """A model loaded into the ONNX Runtime that comes with suture, in a child process.

    Later edits of the model do not reach it.
    """

    def __init__(self, model: Model | Path) -> None:
        self._native = _core.Session(model._native) if isinstance(model, Graph) else _core.Session(native_path(model))
        self.inputs = _ports(self._native.inputs())
        """Those that must be fed."""
        self.outputs = _ports(self._native.outputs())

    def run(self, inputs: Mapping[str, ArrayLike] | Sequence[ArrayLike]) -> list[Array]:
        """Takes the inputs by name, or a list of them in order. A sequence among the outputs gives each tensor."""
        dtypes = {port.name: port.dtype for port in self.inputs}
        if not isinstance(inputs, Mapping):
            if not isinstance(inputs, Sequence) or len(inputs) != len(dtypes):
                raise UsageError(f"give a dict or a list of the model's inputs, which are {list(dtypes)}")
            inputs = dict(zip(dtypes, inputs, strict=True))
        feed = {name: _arrays.tensor_like(each, dtypes.get(name)) for name, each in inputs.items()}
        return [_arrays.array_of(each).copy() for each in self._native.run(feed)]
