"""What a model tells only torch.onnx.export: `symbolic` functions, and code under `is_in_onnx_export()`."""

import contextlib
import functools
import io
import sys
from collections.abc import Collection, Iterator, Sequence
from typing import Any
from unittest import mock

import torch

import suture
from suture._export.autograd import calls_observed
from suture._export.history import are_same, call_with_same_noise, varied
from suture._export.state import exporter_module, in_onnx_export
from suture._export.subject import Subject, copies
from suture._export.trees import Leaf, Tree, results
from suture._export.wrappers import Flat

EXPORT_CODE = "is_in_onnx_export"
# The newest that PyTorch's TorchScript exporter writes.
_NEWEST_OPSET = 20


def check_export_code(subject: Subject, opset: int, assumed: Collection[str], warnings: list[str]) -> bool:
    """Raises if a `symbolic` may mean something else than its `forward`, which is what a capture holds.

    Returns whether the model's results are others when `torch.onnx.is_in_onnx_export()` is true.
    """
    calls: dict[Any, Tree] = {}

    def record(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if hasattr(function, "symbolic") and function not in calls:
            tree = Tree((args, kwargs))
            calls[function] = Tree(tree.rebuild(_copy(leaf.value) for leaf in tree.leaves))

    with subject.restored(), calls_observed(record):
        live = call_with_same_noise(subject, subject.example.tensors)
    of_live_model = set(calls)
    with subject.restored(), in_onnx_export(True), calls_observed(record):
        exported = call_with_same_noise(subject, subject.example.tensors)
    differs = exported is not None and not are_same(live, exported)
    for function, arguments in calls.items():
        name = function.__name__
        if f"{name}.forward" in assumed:
            continue
        # A function that only the code for ONNX export calls is checked by comparing that with the live model.
        is_open = differs or function in of_live_model
        if is_open and not _symbolic_agrees(function, arguments, min(opset, _NEWEST_OPSET)):
            raise suture.ModelError(
                f"{name} has a `symbolic` method, which suture does not use, and it could not be shown to compute what "
                f'`forward` does. Nothing was written. If `forward` is right, pass assume=["{name}.forward"]. If not, '
                "write `forward` in PyTorch's operators, or make it a torch.library.custom_op and pass a rule for that "
                "in rules=."
            )
        warnings.append(f"The `symbolic` method of {name} is not used. Its `forward` is, and gives the same results.")
    return differs


@contextlib.contextmanager
def symbolic_nodes_recorded() -> Iterator[set[str]]:
    """Gives the operators that the live model calls through `torch.onnx.ops.symbolic`, which only returns zeros."""
    operators: set[str] = set()

    def record(function: Any, inputs: Any, op_type: str, *args: Any, **kwargs: Any) -> Any:
        if not torch.onnx.is_in_onnx_export():
            operators.add(op_type)
        return function(inputs, op_type, *args, **kwargs)

    with contextlib.ExitStack() as stack:
        if module := sys.modules.get("torch.onnx.ops._symbolic_impl"):
            for name in ("_symbolic", "_symbolic_multi_out"):
                stack.enter_context(mock.patch.object(module, name, functools.partial(record, getattr(module, name))))
        yield operators


def unused_symbolics(operators: Collection[str]) -> Iterator[str]:
    """A warning for each of these that the user has given to `register_custom_op_symbolic`."""
    for name, group in exporter_module("registration").registry._registry.items():
        modules = {getattr(each, "__module__", "").split(".")[0] for each in group._functions._overrides.values()}
        if modules - {"torch", "torchvision"} and any(each.split(".")[0].rstrip("_") == name for each in operators):
            yield (
                f"The symbolic function that is registered for {name} is not used: the operator is exported as PyTorch "
                "computes it. To choose its nodes, pass a rule in rules=."
            )


def _copy(value: Any) -> Any:
    return value.detach().clone() if isinstance(value, torch.Tensor) else value


def _symbolic_agrees(function: Any, arguments: Tree, opset: int) -> bool:
    """Has PyTorch export the one call by its `symbolic`, and runs that beside `forward`."""
    values = [leaf.value for leaf in arguments.leaves]
    tensors = [each for each in values if isinstance(each, torch.Tensor)]

    def apply(inputs: Sequence[torch.Tensor]) -> list[Any]:
        rest = iter(inputs)
        args, kwargs = arguments.rebuild(next(rest) if isinstance(each, torch.Tensor) else each for each in values)
        return [leaf.value for leaf in results(function.apply(*args, **kwargs))]

    def agrees(session: suture.Session, inputs: Sequence[torch.Tensor]) -> bool:
        got = session.run({port.name: inputs[int(port.name[2:])].cpu().numpy() for port in session.inputs})
        return are_same(results(apply(copies(inputs))), [Leaf((), torch.as_tensor(each)) for each in got], 1e-3)

    with contextlib.suppress(Exception), in_onnx_export(False):
        file, names = io.BytesIO(), [f"in{index}" for index in range(len(tensors))]
        call = Flat(torch.nn.Module(), apply)
        torch.onnx.export(call, copies(tensors), file, input_names=names, opset_version=opset, dynamo=False)
        session = suture.Session(suture.load(file.getvalue()))
        return agrees(session, tensors) and agrees(session, varied(tensors))
    return False
