"""Checks the table of views and strides in src/ir/ops/views.cpp against eager PyTorch.

    ./dev bench views

Runs the samples of PyTorch's operator database (OpInfo), as they are and with their axes stored in reverse. At every
ATen call, and at those that it decomposes into, it looks at whose storage the results have and at their strides.
"""

import itertools
import re
import sys
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from judge import ROOT

SAMPLES = 400  # of each entry and dtype

TABLE = {
    name: set(re.findall(r'"(\w+)"', names))
    for name, names in re.findall(
        r"const Names (\w+)\{(.*?)\};", (ROOT / "src/ir/ops/views.cpp").read_text(), re.DOTALL
    )
}
VIEW_KINDS = ("view", "reshape", "reshape_or_copy", "self_if_dense", "self_if_idle", "sometimes")


def dense_tensors(tree: object) -> list[torch.Tensor]:
    return [t for t in pytree.tree_leaves(tree) if isinstance(t, torch.Tensor) and t.layout == torch.strided]


def shares(a: torch.Tensor, b: torch.Tensor) -> bool:
    return bool(a.untyped_storage().data_ptr() == b.untyped_storage().data_ptr() != 0)


def repeats_elements(tensor: torch.Tensor) -> bool:
    positions = torch.arange(tensor.untyped_storage().nbytes()).as_strided(tensor.shape, tensor.stride())
    return bool(positions.unique().numel() < tensor.numel())


def view_faults(name: str, kind: str, first: torch.Tensor, result: torch.Tensor) -> Iterator[str]:
    is_view = shares(first, result)
    must_be_view = kind in ("view", "reshape") or (
        kind in ("reshape_or_copy", "self_if_dense") and first.is_contiguous()
    )
    if must_be_view and not is_view:
        yield "is a copy"
    if kind.startswith("reshape") and first.is_contiguous() and not result.is_contiguous():
        yield "is not contiguous"
    if kind == "view" and name not in TABLE["overlapping"] and repeats_elements(result) and not repeats_elements(first):
        yield "overlaps"


def faults(operator: Any, arguments: object, results: object) -> Iterator[str]:
    """What the table says wrongly of one call."""
    schema, given = operator._schema, dense_tensors(arguments)
    name = schema.name.removeprefix("aten::")
    listed = next((kind for kind in VIEW_KINDS if name in TABLE[kind]), None)
    for declared, outputs in zip(schema.returns, results if isinstance(results, tuple) else [results], strict=False):
        kind = listed or ("view" if declared.alias_info else None)
        for index, result in enumerate(dense_tensors(outputs)):
            if result.numel() == 0 or (declared.alias_info and declared.alias_info.is_write):
                continue
            if kind and given:
                takes_list = "List" in str(schema.arguments[0].type)
                yield from view_faults(name, kind, given[index % len(given) if takes_list else 0], result)
            if any(shares(tensor, result) for tensor in given):
                if not kind:
                    yield "is a view"
            elif not result.is_contiguous():
                if name in TABLE["contiguous"]:
                    yield "is not always contiguous"
                is_unknown = {name, name.removeprefix("_").split("_")[0]} & TABLE["unknown_strides"]
                if not is_unknown and all(tensor.is_contiguous() for tensor in given):
                    yield "is not contiguous, though its arguments are"


class Checker(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.operators: set[str] = set()
        self.faults: set[str] = set()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        results = func(*args, **kwargs)
        leaves = pytree.tree_leaves((args, kwargs))
        is_sparse = any(isinstance(t, torch.Tensor) and t.layout != torch.strided for t in leaves)
        has_format = any(isinstance(f, torch.memory_format) and f != torch.preserve_format for f in leaves)
        if func.namespace == "aten" and not is_sparse and not has_format:
            self.operators.add(func._schema.name)
            self.faults |= {f"{func._schema.name} {fault}" for fault in faults(func, (args, kwargs), results)}
        return results


def stored_in_reverse(tensor: torch.Tensor) -> torch.Tensor:
    order = list(reversed(range(tensor.dim())))
    return tensor.permute(order).contiguous().permute(order) if tensor.layout == torch.strided else tensor


def stored_in_order(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.contiguous() if tensor.layout == torch.strided else tensor


def check(calls: Iterable[tuple[Any, Any, Any]]) -> Checker:
    """Each call is a function, its arguments and its keywords."""
    checker = Checker()
    # In inference mode a composite operator reaches the checker whole, and otherwise as what it decomposes into.
    variants = itertools.product(calls, (stored_in_order, stored_in_reverse), (True, False))
    for (function, *given), store, is_whole in variants:
        args, kwargs = pytree.tree_map_only(torch.Tensor, store, given)
        try:
            with torch.inference_mode(is_whole), checker:
                function(*args, **kwargs)
        except Exception:  # Some samples need a GPU, or the strides that they came with.
            continue
    return checker


def opinfo_calls() -> Iterator[tuple[Any, Any, Any]]:
    from torch.testing._internal.common_methods_invocations import op_db

    for op in op_db:
        supported = op.supported_dtypes("cpu")
        for dtype in [each for each in (torch.float32, torch.int64, torch.complex64) if each in supported][:2]:
            for sample in itertools.islice(op.sample_inputs("cpu", dtype), SAMPLES):
                yield op, (sample.input, *sample.args), sample.kwargs


def main() -> int:
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    checker = check(opinfo_calls())
    print(*sorted(checker.faults), sep="\n")
    print(f"{len(checker.operators)} operators, {len(checker.faults)} faults in the table")
    return int(bool(checker.faults))


if __name__ == "__main__":
    sys.exit(main())
