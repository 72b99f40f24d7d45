"""TorchScript's graphs, types and schemas as the plain records of `src/torchscript/helper/torch.hpp`."""

import re
from typing import Any, NamedTuple

from torch import _C as jit

from suture._torch.hidden import Hidden


class Annotation(NamedTuple):
    kind: str
    text: str
    items: list["Annotation"]
    fields: list[str]


class Parameter(NamedTuple):
    name: str
    annotation: Annotation
    has_fallback: bool
    fallback: Any
    length: int


class Statement(NamedTuple):
    kind: str
    inputs: list[int]
    outputs: list[int]
    name: str
    overload: str | None = None
    receiver: str = ""
    constant: Any = None
    range: tuple[int, ...] = ()
    types: tuple[Annotation, ...] = ()
    blocks: tuple["Block", ...] = ()
    #: Innermost first, as a trace records it: `/src/model.py(12): forward`.
    stack: str = ""


class Block(NamedTuple):
    inputs: list[int]
    statements: list[Statement]
    outputs: list[int]


def fields_of(tuple_type: Any) -> list[str]:
    """Python learns them only from how a graph prints the type: `NamedTuple(low : Tensor, high : Tensor)`."""
    graph = jit.Graph()
    graph.addInput().setType(tuple_type)
    printed = re.search(r"^graph\(%\w+ : NamedTuple\((.*)\)\):$", str(graph), re.MULTILINE)
    listed, nested = printed[1] if printed else "", 1
    while nested:
        listed, nested = re.subn(r"\([^()]*\)", "", listed)
    return re.findall(r"(\w+) : ", listed)


def annotation_of(type: Any) -> Annotation:
    kind = type.kind()
    # What a class contains is its attributes.
    items = [] if kind == "ClassType" else [annotation_of(item) for item in type.containedTypes()]
    return Annotation(kind, type.annotation_str, items, fields_of(type) if kind == "TupleType" else [])


def parameters_of(schema: Any) -> list[Parameter]:
    return [
        Parameter(each.name, annotation_of(each.type), each.has_default_value(), each.default_value, each.N or 0)
        for each in schema.arguments
    ]


def stack_of(node: Any) -> str:
    # What comes after the word is the place in the file's own code.
    text: str = node.sourceRange().partition("Serialized ")[0]
    scripted = re.match(r'  File "(.*)", line (\d+)', text)
    if scripted is None:
        return text
    # A flatbuffer records no source, and names its own code after the class.
    return "" if scripted[1].startswith("__torch__") else f"{scripted[1]}({scripted[2]}): "


def overload_of(node: Any) -> str | None:
    schema = node.schema()
    if schema == "(no schema)" or schema.endswith("-> ..."):
        return None
    return str(schema.partition("(")[0].partition(".")[2])


def constant_of(node: Any) -> Any:
    try:
        return node.output().toIValue()
    except RuntimeError:
        return Hidden.constant(node)


def numbers_of(values: Any) -> list[int]:
    return [value.unique() for value in values]


def statement_of(node: Any) -> Statement:
    kind, inputs = node.kind(), list(node.inputs())
    name = node.s("name") if node.hasAttribute("name") else ""
    statement = Statement(kind, numbers_of(inputs), numbers_of(node.outputs()), name)
    if kind == "prim::Constant":
        return statement._replace(constant=constant_of(node))
    first = inputs[0].type() if inputs else None
    return statement._replace(
        overload=overload_of(node),
        receiver=first.annotation_str if first is not None and first.kind() in ("ClassType", "FunctionType") else "",
        range=(node.i("beg"), node.i("end")) if kind == "prim::TupleSlice" else (),
        types=tuple(map(annotation_of, node.tys("types"))) if kind == "prim::isinstance" else (),
        blocks=tuple(map(block_of, [node.g("Subgraph")] if kind == "prim::fork" else node.blocks())),
        stack="" if kind == "prim::GetAttr" else stack_of(node),
    )


def block_of(block: Any) -> Block:
    """Takes a graph too."""
    return Block(
        numbers_of(block.inputs()), [statement_of(node) for node in block.nodes()], numbers_of(block.outputs())
    )
