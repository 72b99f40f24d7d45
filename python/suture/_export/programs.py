"""An ExportedProgram as the model: it brings its own example, signature and dynamic axes."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from suture import UsageError
from suture._export.arguments import Call, Input, readings, signature_of
from suture._export.capture import fake_inputs
from suture._export.diagnostics import cause_of
from suture._export.names import name_inputs
from suture._export.requests import Request, Requests
from suture._export.subject import Subject


def subject_of(
    program: torch.export.ExportedProgram,
    args: Any,
    kwargs: Mapping[str, Any],
    names: Sequence[str],
    warnings: list[str],
    for_inference: bool,
) -> Subject:
    module = program.module()
    if for_inference:
        _switch_to_inference(module)
    positional, keywords = program.call_spec.in_spec.unflatten(fake_inputs(program))
    parameters = [name for name in signature_of(module).parameters if name not in keywords][: len(positional)]
    # Keywords keep the order that they were exported in, which is that of the graph's inputs.
    signature = inspect.Signature(
        [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in (*parameters, *keywords)]
    )
    if (args is None or (isinstance(args, tuple) and not args)) and not kwargs:
        if program.example_inputs is None:
            raise UsageError("the ExportedProgram has no example inputs. Pass them as args.")
        args, kwargs = program.example_inputs
    candidates = (each for each in readings(signature, args, kwargs) if len(each[0]) == len(positional))
    try:
        call = Call(signature, *next(candidates, ((), {})))
        fakes = dict(enumerate(fake_inputs(program)))
        named = {each.leaf: each for each in name_inputs(call, names, warnings)}
        inputs = [
            named.get(index) or Input(index, str(call.leaves[index].path[-1]))
            for index, fake in fakes.items()
            if isinstance(fake, torch.Tensor | torch.SymInt)
        ]
        return Subject(module, module, call, inputs)
    except Exception as error:
        raise UsageError(f"the ExportedProgram fails on the example arguments, with {cause_of(error)}") from error


def with_own_axes(program: torch.export.ExportedProgram, inputs: Sequence[Input], asked: Requests) -> Requests:
    """What is dynamic in the program stays so. A name that one axis is given goes to all of the same size."""
    fakes = fake_inputs(program)
    sizes = {
        (each.name, axis): str(size)
        for each in inputs
        for axis, size in enumerate(getattr(fakes[each.leaf], "shape", ()))
        if not str(size).isdigit()
    }
    given = {size: asked[name][axis].name for (name, axis), size in sizes.items() if axis in asked.get(name, {})}
    requests = {name: dict(axes) for name, axes in asked.items()}
    for (name, axis), size in sizes.items():
        requests.setdefault(name, {}).setdefault(axis, Request(given.get(size) or size))
    return requests


def _switch_to_inference(module: torch.fx.GraphModule) -> None:
    """A program has no `eval()`. This turns off dropout and batch statistics in the reference, as lowering does."""
    for node in module.graph.nodes:
        schema = getattr(node.target, "_schema", None)
        names = [each.name for each in schema.arguments] if schema else []
        given = dict(zip(names, node.args, strict=False))
        if "running_mean" in names and given.get("running_mean") is None:
            continue
        for name in {"train", "training", "use_input_stats", "dropout_p"} & given.keys():
            node.update_arg(names.index(name), 0.0 if name == "dropout_p" else False)
    module.recompile()
