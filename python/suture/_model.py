"""Models in memory, and the commands on them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, MutableMapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from suture import _arrays, _core
from suture._arrays import Array
from suture._errors import UsageError
from suture._graph import Graph, Node, Value
from suture._lossy import Progress, edit_with_data
from suture._paths import Path, native_path
from suture._reports import Report, RewriteReport, report_of, rewrite_report_of
from suture._rules import Rules, native_rules
from suture._samples import Samples
from suture._session import Session
from suture._views import DictView

if TYPE_CHECKING:
    import onnx

Names: TypeAlias = str | Iterable[str]
Parts: TypeAlias = Value | str | Iterable[Value | str]
Options = TypeVar("Options", bound=_core.WriteOptions)


def listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def filled(
    options: Options,
    skip: Names = (),
    assume: Names = (),
    target: Path | None = None,
    runner: Path | None = None,
    **fields: Any,
) -> Options:
    options.target, options.verification.runner = native_path(target or ""), native_path(runner or "")
    options.skip, options.assumptions = set(listed(skip)), set(listed(assume))
    for name, value in fields.items():
        setattr(options, name, value)
    return options


def read_options(data_path: Path | None, assume_opset: int | None) -> _core.ReadOptions:
    return _core.ReadOptions(native_path(data_path or ""), assume_opset or 0)


class Model(Graph):
    """A model in memory, and its main graph. `load` and `convert` return one, and `Model()` an empty one.

    A command that raises leaves the model as it was. Nodes and values that a command keeps stay valid. With `verify`,
    it raises unless the model gives the same results as before.
    """

    __slots__ = ()
    _native: _core.Model

    def __init__(self, opset: int = 20) -> None:
        self._native = _core.Model(opset)

    @classmethod
    def _of(cls, native: _core.Model) -> Model:
        model = cls.__new__(cls)
        model._native = native
        return model

    def copy(self) -> Model:
        """Another model, which shares the bytes of the weights."""
        return Model._of(self._native.clone())

    def __copy__(self) -> Model:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Model:
        return self.copy()

    def __reduce__(self) -> Any:
        return load, (self.to_bytes(),)

    def save(self, path: Path, *, external_data: bool | None = None, check: bool = True) -> None:
        """Writes all or nothing. With `check`, it raises if edits have left the model invalid.

        `external_data` puts the weights in `path + ".data"`. By default they go there if they came so or pass 2 GB.
        """
        self._native.save(native_path(path), external_data, check)

    def to_bytes(self) -> bytes:
        return self._native.to_bytes()

    def to_proto(self) -> onnx.ModelProto:
        import onnx

        proto = onnx.ModelProto()
        proto.ParseFromString(self.to_bytes())
        return proto

    def __str__(self) -> str:
        return self._native.to_text()

    @property
    def report(self) -> Report:
        """The report of loading or converting."""
        return report_of(self._native.report())

    @property
    def opset(self) -> int:
        """The version of the standard operators; `fix` converts to another."""
        return self.opsets[""]

    @property
    def opsets(self) -> MutableMapping[str, int]:
        """The version of each domain. That of a custom one can be set, and is 1 otherwise."""
        read = self._native.opsets
        return DictView(read, lambda domain: read().get(domain), lambda key, to: self._native.set_opset(key, to or 0))

    @property
    def metadata(self) -> MutableMapping[str, str]:
        read = self._native.metadata

        def put(key: str, text: str | None) -> None:
            entries = {**read(), key: text}
            self._native.set_metadata({name: each for name, each in entries.items() if each is not None})

        return DictView(read, lambda key: read().get(key), put)

    @property
    def functions(self) -> Mapping[str, Graph]:
        """The bodies of the local functions, by names such as `my::Block`. An edit of one changes every call."""
        return MappingProxyType({name: Graph(each) for name, each in self._native.functions().items()})

    def add_function(self, name: str) -> Graph:
        """Adds an empty one, which `add_node` then calls by its name."""
        return Graph(self._native.add_function(name))

    def run(self, inputs: Mapping[str, ArrayLike] | Sequence[ArrayLike]) -> list[Array]:
        """Runs it once in ONNX Runtime; a Session does so many times."""
        return Session(self).run(inputs)

    def check(self, *, target: Path | None = None) -> Report:
        """Finds every fault, and changes nothing."""
        return report_of(self._native.check(native_path(target or "")))

    def fix(
        self,
        *,
        target: Path | None = None,
        opset: int | None = None,
        ir_version: int | None = None,
        simplify: bool = False,
        rules: Rules = (),
        skip: Names = (),
        assume: Names = (),
        keep_placeholders: bool = False,
        explain: bool = False,
        verify: bool = False,
        runner: Path | None = None,
    ) -> Report:
        """Repairs it, lowers its placeholders and infers its shapes."""
        options = filled(
            _core.FixOptions(),
            skip,
            assume,
            target,
            simplify=simplify,
            keep_placeholders=keep_placeholders,
            explain=explain,
            verify=verify,
            runner=runner,
        )
        options.opset, options.ir_version = opset or 0, ir_version or 0
        return report_of(self._native.fix(options, native_rules(rules)))

    def infer(self, inputs: Names = (), *, rules: Rules = (), assume: Names = ()) -> Report:
        """Infers every type, after giving inputs new sizes, as in `x:float32[1,3]`. Rules type custom operators."""
        return report_of(
            self._native.infer(filled(_core.ShapeOptions(), (), assume, inputs=listed(inputs)), native_rules(rules))
        )

    def simplify(
        self,
        *,
        target: Path | None = None,
        rules: Rules = (),
        skip: Names = (),
        assume: Names = (),
        explain: bool = False,
        verify: bool = False,
        runner: Path | None = None,
    ) -> Report:
        """Leaves fewer nodes with the same results. Rules declare the types of custom operators, which stay."""
        return report_of(
            self._native.simplify(
                filled(_core.WriteOptions(), skip, assume, target, runner, explain=explain, verify=verify),
                native_rules(rules),
            )
        )

    def rewrite(
        self,
        rules: Rules,
        *,
        target: Path | None = None,
        opset: int | None = None,
        simplify: bool = False,
        dry_run: bool = False,
        explain: bool = False,
        skip: Names = (),
        assume: Names = (),
        verify: bool = False,
        runner: Path | None = None,
    ) -> RewriteReport:
        """Applies rules until none matches. Each is rule text, the path of a rule file, or a Rule."""
        options = filled(
            _core.RewriteOptions(),
            skip,
            assume,
            target,
            opset=opset or 0,
            simplify=simplify,
            dry_run=dry_run,
            explain=explain,
            verify=verify,
            runner=runner,
        )
        return rewrite_report_of(self._native.rewrite(native_rules(rules), options))

    def extract(self, inputs: Parts = (), outputs: Parts = ()) -> Report:
        """Keeps the part between these values. Where a type cannot be inferred, give `NAME:DTYPE[DIMS]`."""
        return self._edit(_core.Extract(self._names(inputs), self._names(outputs)))

    def add_output(self, value: Value | str) -> Report:
        return self._edit(_core.AddOutput(self._name(value)))

    def drop_output(self, value: Value | str) -> Report:
        return self._edit(_core.DropOutput(self._name(value)))

    def drop_input(self, value: Value | str) -> Report:
        return self._edit(_core.DropInput(self._name(value)))

    def rename(self, value: Value | str, name: str) -> Report:
        return self._edit(_core.Rename(self._name(value), name))

    def set_inputs(self, *specs: str, target: Path | None = None, assume: Names = (), verify: bool = False) -> Report:
        """Each is `NAME:DTYPE[DIMS]`, without the part that is to stay."""
        return self._edit(_core.SetInputs(specs), verify, assume, target=target)

    def make_batch_dynamic(
        self, name: str = "batch", *, axes: Mapping[str, int] | None = None, assume: Names = (), verify: bool = False
    ) -> Report:
        """Lets it take any number of samples. `axes` gives the inputs that hold the batch, each with its axis."""
        return self._edit(_core.DynamicBatch(name, dict(axes or {})), verify, assume)

    def pin_size(
        self, name: str, size: int, *, target: Path | None = None, assume: Names = (), verify: bool = False
    ) -> Report:
        """Gives a named size one value, wherever it occurs."""
        return self._edit(_core.PinSize(name, size), verify, assume, target=target)

    def freeze_input(self, value: Value | str, values: ArrayLike | Path, *, verify: bool = False) -> Report:
        """Turns an input into a constant, from an array or a `.npy` file."""
        return self._edit(_core.FreezeInput(self._name(value), _data(values)), verify)

    def set_weight(self, value: Value | str, values: ArrayLike | Path) -> Report:
        """From an array or a `.npy` file. Unlike assigning to `values`, it raises if the model could not run then."""
        return self._edit(_core.SetWeight(self._name(value), _data(values)))

    def remove_node(self, node: Node | str) -> Report:
        """Its readers get its input instead."""
        return self._edit(_core.RemoveNode(self._name(node)))

    def prepend(self, other: Model | Path, *, connections: Mapping[str, str] | None = None) -> Report:
        """Puts another model in front. `connections` maps its outputs to inputs; by default by name or in order."""
        return self._join(other, _core.Side.before, connections)

    def append(self, other: Model | Path, *, connections: Mapping[str, str] | None = None) -> Report:
        """Puts another model behind. `connections` maps outputs to its inputs; by default by name or in order."""
        return self._join(other, _core.Side.after, connections)

    def convert_floats(
        self,
        dtype: Any,
        *,
        exceptions: Names = (),
        keep_io: bool = False,
        data: Samples = (),
        target: Path | None = None,
        assume: Names = (),
        verify: bool = False,
        min_cosine: float | None = None,
        min_top1: float | None = None,
        max_divergence: float | None = None,
        progress: Progress | None = None,
    ) -> Report:
        """To float16 or float32. `exceptions` are operators and nodes that keep their dtype; `*` is any text.

        What `data` shows to overflow or to lose too much in float16 stays float32. The rest is as in `quantize`.
        """
        edit = _core.ConvertFloats(_arrays.dtype_name(dtype), listed(exceptions), keep_io)
        options = filled(_core.WriteOptions(), (), assume, target, verify=verify)
        floors = {"min_cosine": min_cosine, "min_top1": min_top1, "max_divergence": max_divergence}
        return edit_with_data(self._native, edit, options, data, progress, **floors)

    def quantize(
        self,
        dtype: Literal["int8", "int4"],
        *,
        block_size: int | None = None,
        activations: bool = False,
        exceptions: Names = (),
        data: Samples = (),
        target: Path | None = None,
        assume: Names = (),
        verify: bool = False,
        min_cosine: float | None = None,
        min_top1: float | None = None,
        max_divergence: float | None = None,
        progress: Progress | None = None,
    ) -> Report:
        """Stores the weights as integers. With `activations`, what layers take and give is rounded to 8 bits too.

        Each of `data` is one set of inputs to calibrate with, as a dict or an `.npz` file. It raises if the result
        misses a floor such as `min_cosine`. `progress(work, done, total)` is called as the work advances.
        """
        edit = _core.Quantize(dtype, block_size, activations, listed(exceptions))
        options = filled(_core.WriteOptions(), (), assume, target, verify=verify)
        floors = {"min_cosine": min_cosine, "min_top1": min_top1, "max_divergence": max_divergence}
        return edit_with_data(self._native, edit, options, data, progress, **floors)

    def narrow_int64(
        self, *, keep_io: bool = False, target: Path | None = None, assume: Names = (), verify: bool = False
    ) -> Report:
        """Computes in int32 wherever the numbers provably fit."""
        return self._edit(_core.NarrowInt64(keep_io), verify, assume, target=target)

    def _edit(
        self,
        edit: Any,
        verify: bool = False,
        assume: Names = (),
        joined: dict[str, _core.Model] | None = None,
        target: Path | None = None,
    ) -> Report:
        return report_of(
            _core.edit(
                self._native, edit, filled(_core.WriteOptions(), (), assume, target, verify=verify), joined or {}
            )
        )

    def _join(self, other: Model | Path, side: _core.Side, connections: Mapping[str, str] | None) -> Report:
        joined = {"the other model": other._native} if isinstance(other, Model) else {}
        path = next(iter(joined)) if isinstance(other, Model) else native_path(other)
        return self._edit(_core.Join(path, side, list((connections or {}).items())), joined=joined)

    def _name(self, part: Value | Node | str) -> str:
        if not isinstance(part, Value | Node):
            return part
        # A node need not have a name of its own, but its result has.
        value = part.output if isinstance(part, Node) else part
        graph = value.graph
        while (owner := graph.owner) is not None:
            graph = owner.graph
        if graph != self:
            raise UsageError(f"{part!r} belongs to another model")
        return value.name

    def _names(self, parts: Parts) -> list[str]:
        return [self._name(each) for each in ([parts] if isinstance(parts, Value | str) else parts)]


def _data(values: ArrayLike | Path) -> str | _core.Array:
    if isinstance(values, str | os.PathLike):
        return native_path(values)
    if hasattr(values, "dtype"):
        return _core.Array(_arrays.tensor_of(values))
    # As text, Python's numbers take the dtype of their place.
    return str(np.asarray(values).tolist())


def load(
    source: Path | bytes | onnx.ModelProto, *, data_path: Path | None = None, assume_opset: int | None = None
) -> Model:
    """Reads ONNX, whatever its operators. Weights stay in the file, which may be replaced but not written to."""
    options = read_options(data_path, assume_opset)
    if isinstance(source, bytes | bytearray | memoryview):
        return Model._of(_core.Model.from_bytes(bytes(source), options))
    if hasattr(source, "SerializeToString"):
        return Model._of(_core.Model.from_bytes(source.SerializeToString(), options))
    return Model._of(_core.Model.load(native_path(source), options))


def convert(
    source: Path,
    *,
    inputs: Names = (),
    output_names: Names = (),
    target: Path | None = None,
    opset: int | None = None,
    dtype: Any = None,
    lower: bool = True,
    simplify: bool = True,
    rules: Rules = (),
    skip: Names = (),
    assume: Names = (),
    keep_placeholders: bool = False,
    explain: bool = False,
    verify: bool = False,
    runner: Path | None = None,
) -> Model:
    """Converts a TorchScript `.pt` or a `torch.export` `.pt2` file. Each of `inputs` is `NAME[:DTYPE[DIMS]]`."""
    options = filled(
        _core.ExportOptions(),
        skip,
        assume,
        target,
        runner,
        keep_placeholders=keep_placeholders,
        explain=explain,
        verify=verify,
    )
    options.inputs, options.output_names = listed(inputs), listed(output_names)
    options.opset, options.dtype = opset or 0, _arrays.dtype_name(dtype)
    options.lower, options.simplify = lower, simplify
    return Model._of(_core.Model.convert(native_path(source), options, native_rules(rules)))
