"""Captures the operators that reach PyTorch's kernels, after autograd, `torch.func` and tensor subclasses have run.

`torch.export` records a model before that, and so has no form for a derivative, a jagged tensor or `flex_attention`.
"""

import contextlib
import importlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest import mock

import torch
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.nn.attention import SDPBackend, flex_attention, sdpa_kernel
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from suture._export.wrappers import Flat


class _Parts(torch.nn.Module):
    """Holds the tensors that a weight of a subclass wraps, under their own names."""

    def __init__(self, weight: Any):
        super().__init__()
        self._names, self._context = weight.__tensor_flatten__()
        self._outer = type(weight), weight.shape, weight.stride()
        for name in self._names:
            if is_traceable_wrapper_subclass(part := getattr(weight, name)):
                self.add_module(name, _Parts(part))
            else:
                self.register_buffer(name, part)

    def whole(self) -> Any:
        parts = {name: getattr(self, name) for name in self._names}
        parts = {name: part.whole() if isinstance(part, _Parts) else part for name, part in parts.items()}
        subclass, shape, strides = self._outer
        return subclass.__tensor_unflatten__(parts, self._context, shape, strides)


@contextlib.contextmanager
def _subclasses_taken_apart(module: torch.nn.Module) -> Iterator[Callable[[], contextlib.ExitStack]]:
    """The module has only plain weights meanwhile. What this yields puts them together again, for one call."""
    places: list[tuple[dict[str, Any], str, _Parts]] = []
    by_weight: dict[int, _Parts] = {}

    def put_together() -> contextlib.ExitStack:
        call = contextlib.ExitStack()
        for table, name, parts in places:
            call.enter_context(mock.patch.dict(table, {name: parts.whole()}))
        return call

    with contextlib.ExitStack() as stack:
        for owner in list(module.modules()):
            for table in (owner._parameters, owner._buffers):
                for name in [name for name, weight in table.items() if is_traceable_wrapper_subclass(weight)]:
                    stack.enter_context(mock.patch.dict(table))
                    weight = table.pop(name)
                    places.append((table, name, parts := by_weight.setdefault(id(weight), _Parts(weight))))
                    stack.enter_context(mock.patch.dict(owner._modules, {name: parts}))
        yield put_together


@contextlib.contextmanager
def _fused_kernels_avoided() -> Iterator[None]:
    """Attention runs as its formula, since neither a `score_mod` nor the gradient of a fused kernel can be saved."""
    operators = importlib.import_module("torch._higher_order_ops.flex_attention")
    with (
        mock.patch.object(flex_attention, "_FLEX_ATTENTION_DISABLE_COMPILE_DEBUG", True, create=True),
        mock.patch.object(operators.FlexAttentionHOP, "__call__", staticmethod(operators.math_attention)),
        sdpa_kernel(SDPBackend.MATH),
    ):
        yield


@contextlib.contextmanager
def _parameters_as_leaves(module: torch.nn.Module) -> Iterator[None]:
    """`backward` cannot reach the stand-ins that a capture has for parameters."""
    leaves = {each: each.detach().requires_grad_() for each in module.parameters() if each.requires_grad}
    with contextlib.ExitStack() as stack:
        for table in (owner._parameters for owner in module.modules()):
            stack.enter_context(mock.patch.dict(table, {name: leaves.get(each, each) for name, each in table.items()}))
        yield


def _extreme_length(choose: Callable[[torch.Tensor], torch.Tensor], lengths: torch.Tensor) -> Any:
    """Of the rows of a jagged tensor. PyTorch would make an `int` of it, which a capture cannot know."""
    length = choose(lengths).item()
    torch._check(length >= 0)
    return length


def _jagged_attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0,
    is_causal: bool = False,
    **others: Any,
) -> Any:
    """All rows as one sequence, in which a token sees only its own row. PyTorch would loop over the rows in Python."""
    if attn_mask is not None or any(each.lengths() is not None for each in (query, key, value)):
        raise NotImplementedError("attention over jagged tensors with a mask or with holes cannot be exported")

    def places(tensor: Any) -> tuple[torch.Tensor, torch.Tensor]:
        tokens, offsets = torch.arange(tensor.values().size(1), device=tensor.device), tensor.offsets()
        rows = (tokens[:, None] >= offsets[1:]).sum(1)
        return rows, tokens - offsets[rows]

    (query_rows, query_places), (key_rows, key_places) = places(query), places(key)
    visible = query_rows[:, None] == key_rows
    if is_causal:
        visible &= query_places[:, None] >= key_places
    dense = (each.values() for each in (query, key, value))
    result = torch.nn.functional.scaled_dot_product_attention(*dense, visible, dropout_p, **others)
    return torch.nested.nested_tensor_from_jagged(result.transpose(0, 1), query.offsets()).transpose(1, 2)


def _jagged_guards_dropped() -> contextlib.AbstractContextManager[Any]:
    """The size of a jagged axis is no size of an input, so PyTorch fails to state what was tested of it."""
    produce = ShapeEnv.produce_guards

    def produce_others(environment: Any, *args: Any, **kwargs: Any) -> Any:
        jagged = {
            symbol
            for symbol, sources in environment.var_to_sources.items()
            if all(each.is_ephemeral() for each in sources)
        }
        environment.guards = [each for each in environment.guards if not each.expr.free_symbols & jagged]
        return produce(environment, *args, **kwargs)

    return mock.patch.object(ShapeEnv, "produce_guards", produce_others)


def export_kernels(
    module: torch.nn.Module,
    run: Callable[[Sequence[torch.Tensor]], Sequence[Any]],
    tensors: tuple[torch.Tensor, ...],
    dynamic_shapes: Any,
) -> torch.export.ExportedProgram:
    """`run` calls the model, whose weights are those of `module`."""
    with (
        _subclasses_taken_apart(module) as put_together,
        _fused_kernels_avoided(),
        _jagged_guards_dropped(),
        # Jagged tensors take this capture for `fx.symbolic_trace`, which they refuse.
        mock.patch("torch.fx._symbolic_trace.is_fx_tracing", return_value=False),
        mock.patch("torch.nested._internal.nested_tensor._get_sdpa_extreme_seqlen", _extreme_length),
        mock.patch("torch.nested._internal.ops.jagged_scaled_dot_product_attention", _jagged_attention),
    ):

        def call(inputs: Sequence[torch.Tensor]) -> Sequence[Any]:
            # PyTorch cannot record `requires_grad_` on an input of the graph, nor an output that has a gradient.
            with _parameters_as_leaves(module), put_together():
                results = run([each.clone() for each in inputs])
            return [each.detach() if isinstance(each, torch.Tensor) else each for each in results]

        export = importlib.import_module("torch.export._trace")._export
        return export(Flat(module, call), tensors, dynamic_shapes=dynamic_shapes, strict=False, pre_dispatch=False)
