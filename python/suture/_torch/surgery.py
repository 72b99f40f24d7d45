"""Changes a graph as a plan of `src/formats/exchange/script_exchange.hpp` says, and saves the module."""

import shutil
from collections.abc import Iterator
from functools import cache
from typing import Any
from zipfile import ZipFile

import torch
from torch import _C as jit

from suture._errors import UsageError


def values_in(block: Any) -> Iterator[Any]:
    yield from block.inputs()
    for node in block.nodes():
        yield from node.outputs()
        for inner in node.blocks():
            yield from values_in(inner)


@cache
def compiled(source: str) -> Any:
    unit = jit.CompilationUnit()
    unit.define(source, {"ops": torch.ops}.get)
    return unit.find_function("step").graph


class Patcher:
    def __init__(self, graph: Any) -> None:
        self.graph = graph
        self.values = {value.unique(): value for value in values_in(graph)}
        self.makers: dict[int, str] = {}

    def apply(self, plan: Any, block: Any) -> None:
        old = dict(enumerate(block.nodes()))
        for step in plan.steps:
            if step.code:
                self.insert(step, block)
                continue
            node = old.pop(step.position)
            node.moveBefore(block.returnNode())
            self.connect(node, step.inputs)
            for inner_plan, inner in zip(step.blocks, node.blocks(), strict=False):
                self.apply(inner_plan, inner)
        self.connect(block.returnNode(), plan.outputs)
        for node in reversed(old.values()):
            node.destroy()

    def connect(self, node: Any, numbers: list[int]) -> None:
        for index, number in enumerate(numbers):
            given, needed = self.values[number].type(), node.inputsAt(index).type()
            # The text leaves out a tensor's shape.
            if given.annotation_str != needed.annotation_str and not given.isSubtypeOf(needed):
                maker = self.makers.get(number, "a rule")
                raise UsageError(f"{maker} gives {given.annotation_str} where the model needs {needed.annotation_str}.")
            node.replaceInput(index, self.values[number])

    def insert(self, step: Any, block: Any) -> None:
        inputs = [self.values[number] for number in step.inputs]
        parameters = "".join(f"a{index}: {value.type().annotation_str}, " for index, value in enumerate(inputs))
        source = f"def step({parameters}):\n{step.code}"
        try:
            function = compiled(source)
        except RuntimeError as error:
            cause = str(error).strip().partition("\n")[0].rstrip(":.")
            raise UsageError(f"PyTorch cannot compile what the rule {step.rule} builds: {cause}.\n{source}") from None
        self.graph.setInsertPoint(block.returnNode())
        results = self.graph.insertGraph(function, inputs)
        self.graph.setInsertPoint(self.graph.return_node())
        if len(step.outputs) > 1:
            packing = results[0].node()
            results = list(packing.inputs())
            packing.destroy()
        for number, result in zip(step.outputs, results, strict=False):
            self.values[number], self.makers[number] = result, f"the rule {step.rule}"


def save(module: Any, path: str, original: str) -> None:
    """Loading leaves the extra files and the inputs of a trace behind, so they are taken from the original."""
    # PyTorch aborts if a write of its own fails.
    with open(path, "wb") as file:
        file.write(module.save_to_buffer())
    with ZipFile(original) as source, ZipFile(path, "a") as target:
        written = target.namelist()
        folder = written[0].partition("/")[0]
        for entry in source.namelist():
            name = entry.partition("/")[2]
            if name.startswith(("extra/", "traced_inputs")) and f"{folder}/{name}" not in written:
                with source.open(entry) as old, target.open(f"{folder}/{name}", "w", force_zip64=True) as new:
                    shutil.copyfileobj(old, new)
