"""Converts a capture, and gives the result the names that were asked for."""

import dataclasses
import functools
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import sympy

import suture
from suture._export.capture import Capture
from suture._export.guards import symbol_of
from suture._export.requests import Requests
from suture._export.subject import Subject
from suture._export.symbols import Axis, Symbols
from suture._export.wrappers import HOLDER


class Interface:
    def __init__(self, subject: Subject, output_names: Sequence[str], requests: Requests, warnings: list[str]):
        self.subject, self.output_names = subject, output_names
        self.symbols = Symbols([each.name for each in subject.inputs], subject.example.shapes, requests, warnings)
        self.output_axes: dict[str, dict[int, str]] = {name: {} for name in output_names}
        # ONNX Runtime takes axes of one name to be of one size.
        sizes = {name: symbol.example for name, symbol in self.symbols.by_name.items()}
        for name, leaf in zip(output_names, subject.example.outputs, strict=True):
            for axis, request in requests.get(name, {}).items():
                size = leaf.value.shape[axis]
                if request.name and sizes.setdefault(request.name, size) == size:
                    self.output_axes[name][axis] = request.name
                elif request.name:
                    warnings.append(
                        f"The name {request.name!r} is on an axis of size {sizes[request.name]}, and on axis {axis} of "
                        f"{name}, of size {size}. They cannot be one size, so the second keeps a symbol of its own."
                    )

    def convert(self, capture: Capture, fixed: Collection[Axis], options: Mapping[str, Any]) -> suture.Model:
        # The engine would parse a name such as `a,b` or `2*n`, so it gets identifiers and they are renamed afterwards.
        plain = {name: _plain(name, place) for place, name in enumerate(self.symbols.by_name)}
        specs = self._specs(plain, fixed)
        if capture.is_wrapped:
            options = _at_any_size(options)
        model = suture.convert(capture.file, inputs=specs, output_names=self.output_names, **options)
        if len(model.outputs) - len(self.output_names) != len(model.inputs) - len(specs):
            raise suture.ModelError(f"it gives {len(model.outputs)} outputs, and the model {len(self.output_names)}")
        if capture.is_wrapped:
            _unwrap_names(model, len(specs), len(self.output_names))
        for value, name in zip(model.inputs, self.symbols.names, strict=False):
            value.name = name
        self._name_axes(model, {label: name for name, label in plain.items() if label != name})
        return model

    def infer_sizes(self, file: Path, fixed: Collection[Axis], options: Mapping[str, Any]) -> list[Any]:
        """The last size of each output of a capture, as an expression of the symbols of the inputs' axes."""
        symbols = {name: symbol_of(each.axes[0]) for name, each in self.symbols.by_name.items() if each.axes}
        specs = self._specs({name: symbol.name for name, symbol in symbols.items()}, fixed)
        model = suture.convert(
            file, inputs=specs, **{**_at_any_size(options), "simplify": True, "keep_placeholders": True}
        )
        words = {"min": sympy.Min, "max": sympy.Max, **{symbol.name: symbol for symbol in symbols.values()}}
        parse = functools.cache(lambda size: sympy.sympify(size, words))
        return [parse(value.shape[-1]) if value.shape else None for value in model.outputs]

    def _specs(self, labels: Mapping[str, str], fixed: Collection[Axis]) -> list[str]:
        specs = []
        for index, (name, tensor) in enumerate(zip(self.symbols.names, self.subject.example.tensors, strict=True)):
            sizes = [
                labels[symbol.name] if (symbol := self.symbols.by_axis.get(axis)) and axis not in fixed else size
                for number, size in enumerate(tensor.shape)
                for axis in [(index, number)]
            ]
            dtype = str(tensor.dtype).removeprefix("torch.")
            specs.append(
                f"{_plain(name, index) if '[' in name else name}:{dtype}[{''.join(f'{size},' for size in sizes)}]"
            )
        return specs

    def _name_axes(self, model: suture.Model, original_names: Mapping[Any, str]) -> None:
        for value in (*model.inputs, *model.outputs):
            if value.shape and original_names.keys() & value.shape:
                value.shape = tuple(original_names.get(size, size) for size in value.shape)
        for value, names in zip(model.outputs, self.output_axes.values(), strict=False):
            if names and value.shape:
                sizes = enumerate(value.shape)
                value.shape = tuple(size if isinstance(size, int) else names.get(axis, size) for axis, size in sizes)


def take_weights_as_inputs(model: suture.Model, state: Mapping[str, Any]) -> None:
    """Each weight that is an entry of the module's state becomes an input of that name, and loses its values."""
    weights = {weight.name: weight for weight in model.initializers}
    for name, tensor in state.items():
        if (weight := weights.get(name)) and weight.shape == tuple(tensor.shape):
            weight.name = f"{name}.values"
            weight.replace_uses_with(model.add_input(name, weight.dtype, weight.shape))
    model.cleanup()


def report_of(model: suture.Model) -> suture.Report:
    """The conversion's report, with the names that the model has now."""
    notes = [re.sub(rf"(?<= ){HOLDER}\.(?=\w)", "", note) for note in model.report.notes]
    return dataclasses.replace(
        model.report, notes=notes, inputs=_described(model.inputs), outputs=_described(model.outputs)
    )


def _at_any_size(options: Mapping[str, Any]) -> dict[str, Any]:
    """What a capture fixes of the sizes is checked against the live model, so the engine need not guard it."""
    return {**options, "assume": [*options.get("assume", ()), "any_size"]}


def _described(values: Sequence[suture.Value]) -> list[str]:
    sizes = (",".join("?" if size is None else str(size) for size in value.shape or ()) for value in values)
    return [f"{value.name}: {value.dtype}[{listed}]" for value, listed in zip(values, sizes, strict=True)]


def _plain(name: str, place: int) -> str:
    if re.fullmatch(r"_*[A-Za-z]\w*", name, re.ASCII) and name not in ("None", "null"):
        return name
    return re.sub(r"\W+", "_", f"size_{name}_{place}_", flags=re.ASCII)


def _unwrap_names(model: suture.Model, input_count: int, output_count: int) -> None:
    """Weights and nodes are named by their paths in the caller's module, not in the wrapper."""
    values = [*model.initializers, *model.inputs[input_count:], *model.outputs[output_count:]]
    own = {value.name for value in (*model.inputs[:input_count], *model.outputs[:output_count])}
    for value, name in [(value, value.name) for value in values]:
        if (short := name.removeprefix(f"{HOLDER}.")) != name and short not in own:
            value.name = short
    for node in model.walk():
        if node.name.startswith(f"/{HOLDER}/"):
            node.name = node.name.removeprefix(f"/{HOLDER}")
