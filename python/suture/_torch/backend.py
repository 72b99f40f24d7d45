"""The class `Torch` of `src/torchscript/helper/torch.hpp`, which says what each method does."""

import os
from contextlib import suppress
from typing import Any, NamedTuple

import torch
from torch import _C as jit

from suture._torch import surgery
from suture._torch.hidden import Hidden, attribute_types
from suture._torch.listing import Block, Parameter, block_of, parameters_of
from suture._torch.mapped import MappedArchive, Records
from suture._torch.operators import Overload, overload_of

HIDDEN_KINDS = {
    "ListType": "list",
    "TupleType": "tuple",
    "DictType": "dict",
    "EnumType": "enumeration",
    "ClassType": "instance",
}


class Memory(NamedTuple):
    scalar_type: int
    dtype_name: str
    shape: list[int]
    strides: list[int]
    offset: int
    storage: int
    storage_length: int
    is_lazy: bool


def load_whole(path: str, unit: Any) -> Any:
    module: Any = jit.import_ir_module(unit, os.fsencode(path), torch.device("cpu"), {}, False)
    if unit.get_functions():
        return module
    # The code of a flatbuffer goes to a unit of its own, which Python cannot reach.
    return jit.import_ir_module_from_buffer(unit, module.save_to_buffer(), torch.device("cpu"), {}, False)


def set_to_evaluate(module: Any) -> None:
    module.setattr("training", False)
    for _, child in jit.ModuleDict(module).items():
        set_to_evaluate(child)


class Torch:
    def __init__(self) -> None:
        self.unit = jit.CompilationUnit()
        self.module: Any = None
        self.mapped: MappedArchive | None = None
        self.attributes: dict[str, dict[str, Any]] = {}

    def release(self) -> str:
        return ".".join(torch.__version__.split(".")[:2])

    def kind_of(self, value: Any) -> str:
        """A `Handle::Kind`, or else `device` or `none`."""
        if isinstance(value, torch.Tensor):
            return "quantized" if value.is_quantized else "tensor" if value.layout == torch.strided else "sparse"
        if isinstance(value, Hidden):
            return HIDDEN_KINDS.get(value.type.kind(), "other")
        if isinstance(value, jit.ScriptObject):
            return "foreign" if self.class_of(value).startswith("__torch__.torch.classes.") else "module"
        kinds = {list: "list", tuple: "tuple", dict: "dict", torch.device: "device", torch.Generator: "none"}
        return next((kind for type, kind in kinds.items() if isinstance(value, type)), "other")

    def memory(self, tensor: torch.Tensor) -> Memory:
        storage = tensor.untyped_storage()
        return Memory(
            torch.ops.prim.dtype(tensor),
            str(tensor.dtype),
            list(tensor.shape),
            list(tensor.stride()),
            tensor.storage_offset(),
            storage.data_ptr(),
            storage.nbytes(),
            tensor.is_conj() or tensor.is_neg(),
        )

    def container(self, kind: str, items: list[Any]) -> Any:
        if kind == "dict":
            return dict(zip(items[::2], items[1::2], strict=True))
        return tuple(items) if kind == "tuple" else items

    def items(self, container: Any) -> list[Any]:
        if isinstance(container, dict):
            return [part for entry in container.items() for part in entry]
        return container.items() if isinstance(container, Hidden) else list(container)

    def class_of(self, value: Any) -> str:
        return (
            str(hidden(value).type.annotation_str)
            if isinstance(value, Hidden | jit.ScriptObject)
            else type(value).__name__
        )

    def address_of(self, value: Any) -> int:
        return hidden(value).address()

    def attribute_types(self, value: Any) -> dict[str, Any]:
        name = self.class_of(value)
        if name not in self.attributes:
            self.attributes[name] = attribute_types(hidden(value).type, self.unit)
        return self.attributes[name]

    def attribute_names(self, value: Any) -> list[str]:
        return list(self.attribute_types(value))

    def attribute(self, value: Any, name: str) -> Any:
        if not isinstance(value, Hidden):
            with suppress(RuntimeError):
                return value.getattr(name)
        return hidden(value).then("prim::GetAttr", self.attribute_types(value)[name], name=name).revealed()

    def method_names(self, value: Any) -> list[str]:
        return list(value._method_names())

    def call_method(self, value: Any, name: str, arguments: list[Any]) -> Any:
        return value._get_method(name)(*arguments)

    def overloads(self, name: str) -> list[Overload]:
        return [overload_of(schema) for schema in jit._jit_get_schemas_for_operator(name)]

    def declare(self, schema: str) -> None:
        name, opening, rest = schema.partition("(")
        torch.library.define(name, opening + rest)

    def load_library(self, path: str) -> None:
        torch.ops.load_library(path)

    def load_torchvision(self) -> None:
        with suppress(ImportError):
            import torchvision  # noqa: F401

    def load(self, path: str, is_for_running: bool, records_to_map: Records) -> Any:
        self.unit = jit.CompilationUnit()
        self.module = None
        self.attributes.clear()
        self.mapped = MappedArchive(path, records_to_map) if records_to_map else None
        self.module = self.mapped.load(self.unit) if self.mapped else load_whole(path, self.unit)
        if is_for_running:
            set_to_evaluate(self.module)
        return self.module

    def offset_in_file(self, storage: int) -> int | None:
        return self.mapped.offsets.get(storage) if self.mapped else None

    def code(self, name: str, is_inlined: bool) -> Block | None:
        function = self.unit.find_function(name)
        if function is None:
            return None
        graph = function.inlined_graph if is_inlined else function.graph
        return block_of(graph)

    def parameters(self, name: str) -> list[Parameter]:
        return parameters_of(self.unit.find_function(name).schema)

    def value_types(self, name: str) -> dict[int, str]:
        graph = self.unit.find_function(name).graph
        return {value.unique(): value.type().annotation_str for value in surgery.values_in(graph)}

    def inline_calls(self, name: str) -> None:
        jit._jit_pass_inline(self.unit.find_function(name).graph)

    def patch(self, name: str, plan: Any) -> None:
        graph = self.unit.find_function(name).graph
        surgery.Patcher(graph).apply(plan, graph.block())

    def save(self, path: str, original: str) -> None:
        surgery.save(self.module, path, original)


def hidden(value: Any) -> Hidden:
    return value if isinstance(value, Hidden) else Hidden.object(value)
