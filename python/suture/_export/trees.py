"""Takes nested arguments and results apart, and puts them together again around other tensors."""

import copy
import dataclasses
import enum
import operator
import types
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from typing import Any, NamedTuple

import torch
from torch.utils import _pytree as pytree

Path = tuple[Any, ...]
_Builder = Callable[[Iterator[Any]], Any]

NUMBERS = (bool, int, float, torch.SymBool, torch.SymInt, torch.SymFloat)
# The attributes of an encoder-decoder cache of Hugging Face.
SELF_ATTENTION, CROSS_ATTENTION = "self_attention_cache", "cross_attention_cache"
_FIRST = operator.itemgetter(0)


class Leaf(NamedTuple):
    path: Path
    value: Any


class Tree:
    """Tuples, lists, mappings, dataclasses, pytree nodes, and any other object with tensors among its attributes."""

    def __init__(self, root: Any):
        self.leaves: list[Leaf] = []
        self._seen: set[int] = set()
        self._build = self._add(root, ())
        self._order = _layer_by_layer([leaf.path for leaf in self.leaves])
        self.leaves = [self.leaves[index] for index in self._order]

    def rebuild(self, values: Iterable[Any]) -> Any:
        """A copy with these leaves. Its containers are new, so a model may write to them."""
        return self._build(iter([value for _, value in sorted(zip(self._order, values, strict=True), key=_FIRST)]))

    def _add(self, node: Any, path: Path) -> _Builder:
        if branching := _branches(node):
            children, assemble = branching
            builders = [self._add(child, (*path, key)) for key, child in children]
            return lambda values: assemble([build(values) for build in builders])
        if _is_record(node) and id(node) not in self._seen:
            self._seen.add(id(node))
            builders_by_name = self._add_attributes(node, path)
            if builders_by_name or _is_cache(node):
                return lambda values: _with_attributes(node, {k: b(values) for k, b in builders_by_name.items()})
        self.leaves.append(Leaf(path, node))
        return next

    def _add_attributes(self, node: Any, path: Path) -> dict[str, _Builder]:
        builders = {}
        for name, child in vars(node).items():
            start = len(self.leaves)
            builder = self._add(child, (*path, name))
            holds_tensors = any(isinstance(leaf.value, torch.Tensor) for leaf in self.leaves[start:])
            is_filled_later = _is_cache(node) and (isinstance(child, list | dict) or _is_cache(child))
            if (holds_tensors or is_filled_later) and name != "_sliding_window_tensor":
                builders[name] = builder
            else:
                del self.leaves[start:]
        return builders


def results(returned: Any) -> list[Leaf]:
    """The tensors and numbers that a model returned, which are the outputs of its graph."""
    leaves = [leaf for leaf in Tree(returned).leaves if isinstance(leaf.value, (torch.Tensor, *NUMBERS))]
    # An encoder-decoder cache records which of its layers are filled.
    flags = {
        (*leaf.path[: leaf.path.index(SELF_ATTENTION)], "is_updated") for leaf in leaves if SELF_ATTENTION in leaf.path
    }
    return [leaf for leaf in leaves if leaf.path[:-1] not in flags]


def as_tensor(value: Any) -> torch.Tensor:
    if isinstance(value, torch.Tensor):
        return value
    if isinstance(value, bool | torch.SymBool):
        return torch.scalar_tensor(value, dtype=torch.bool)
    return torch.scalar_tensor(value, dtype=torch.int64 if isinstance(value, int | torch.SymInt) else torch.float64)


def _layer_by_layer(paths: list[Path]) -> list[int]:
    """The order in which an encoder-decoder cache iterates: both of its halves for one layer, then for the next."""
    starts: dict[Path, int] = {}

    def place(index: int) -> tuple[int, int]:
        for depth, key in enumerate(path := paths[index]):
            if key in (SELF_ATTENTION, CROSS_ATTENTION):
                layer = next((each for each in path[depth:] if isinstance(each, int)), 0)
                return starts.setdefault(path[:depth], index), layer
        return index, 0

    return sorted(range(len(paths)), key=place)


def _branches(node: Any) -> tuple[list[tuple[Any, Any]], Callable[[list[Any]], Any]] | None:
    """A container's keys and children, and how to make one like it."""
    if isinstance(node, Mapping):
        return list(node.items()), lambda values: _with_items(node, values)
    if isinstance(node, tuple) and hasattr(node, "_fields"):
        return list(zip(node._fields, node, strict=True)), lambda values: type(node)(*values)
    if isinstance(node, tuple | list):
        return list(enumerate(node)), type(node)
    if dataclasses.is_dataclass(node) and not isinstance(node, type):
        fields = {field.name: getattr(node, field.name, None) for field in dataclasses.fields(node)}
        return list(fields.items()), lambda values: _with_attributes(node, dict(zip(fields, values, strict=True)))
    if registered := pytree.SUPPORTED_NODES.get(type(node)):
        children, context = registered.flatten_fn(node)
        has_names = isinstance(context, list) and [type(key) for key in context] == [str] * len(children)
        keyed = zip(context, children, strict=True) if has_names else enumerate(children)
        return list(keyed), lambda values: registered.unflatten_fn(values, context)
    return None


def _is_record(node: Any) -> bool:
    opaque = (torch.Tensor, types.ModuleType, enum.Enum, *NUMBERS)
    return hasattr(node, "__dict__") and not isinstance(node, opaque) and (not callable(node) or _is_cache(node))


def _is_cache(node: Any) -> bool:
    """A key-value cache of Hugging Face, or a layer of one."""
    return any(base.__module__ == "transformers.cache_utils" for base in type(node).__mro__)


def _with_items(mapping: Mapping[Any, Any], values: list[Any]) -> Mapping[Any, Any]:
    changed = copy.copy(mapping) if isinstance(mapping, MutableMapping) else {}
    for key, value in zip(mapping, values, strict=True):
        changed[key] = value
    return changed


def _with_attributes(record: Any, attributes: dict[str, Any]) -> Any:
    changed = copy.copy(record)
    for name, value in attributes.items():
        object.__setattr__(changed, name, value)
    # A layer with a sliding window counts its tokens apart from its tensors.
    if _is_cache(record) and "keys" in attributes and isinstance(getattr(record, "cumulative_length", None), int):
        changed.cumulative_length = changed.keys.shape[-2] + (record.cumulative_length - record.keys.shape[-2])
    return changed
