"""Reads `dynamic_axes` and `dynamic_shapes` into one form: what is asked of each axis."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from suture import UsageError
from suture._export.arguments import Call, Input
from suture._export.names import joined
from suture._export.trees import CROSS_ATTENTION, Path

UNBOUNDED = 1 << 62


@dataclass(frozen=True)
class Request:
    """An axis is to be dynamic. It has a name if the caller gave it one."""

    name: str | None = None
    low: int = 0
    high: int = UNBOUNDED
    may_be_fixed: bool = False


Requests = dict[str, dict[int, Request]]


def from_dynamic_axes(dynamic_axes: Any, ranks: Mapping[str, int], warnings: list[str]) -> Requests:
    """`ranks` has the inputs and the outputs, by name."""
    if not isinstance(dynamic_axes, Mapping):
        raise UsageError("dynamic_axes is a dict by name of input or output, such as {'x': {0: 'batch'}}")
    requests = {}
    for name, axes in dynamic_axes.items():
        if name not in ranks:
            warnings.append(f"dynamic_axes has {name!r}, which is none of the inputs and outputs: {', '.join(ranks)}.")
        elif axes is not None:
            listed = axes if isinstance(axes, Iterable) and not isinstance(axes, str) else [axes]
            sizes = axes if isinstance(axes, Mapping) else dict.fromkeys(listed, "")
            requests[name] = _of_tensor(sizes, name, ranks[name], warnings)
    return requests


def from_dynamic_shapes(dynamic_shapes: Any, call: Call, inputs: Sequence[Input], warnings: list[str]) -> Requests:
    tensors = {
        leaf.path: (each.name, leaf.value.dim())
        for each in sorted(inputs, key=lambda each: each.leaf)
        if isinstance((leaf := call.leaves[each.leaf]).value, torch.Tensor)
    }
    return {
        tensors[path][0]: _of_tensor(sizes, *tensors[path], warnings)
        for root, spec in _by_parameter(dynamic_shapes, call, {name: path for path, (name, _) in tensors.items()})
        for path, sizes in _descend(spec, root, list(tensors))
    }


def _by_parameter(spec: Any, call: Call, paths: Mapping[str, Path]) -> Iterator[tuple[Path, Any]]:
    if isinstance(spec, Mapping):
        for key, inner in spec.items():
            parameter = call.signature.parameters.get(key)
            if parameter is not None and parameter.kind is parameter.VAR_KEYWORD:
                yield from _by_parameter(inner or {}, call, paths)
            elif key in call.arguments or key in paths:
                yield (key,) if key in call.arguments else paths[key], inner
            elif parameter is None:
                raise UsageError(f"dynamic_shapes has {key!r}, but the arguments are {', '.join(call.arguments)}")
        return
    roots: list[Path] = [(name,) for name in call.arguments]
    if not isinstance(spec, tuple | list):
        raise UsageError("dynamic_shapes is a dict by name of argument, or a tuple with an entry for each")
    if len(spec) != len(roots):
        roots = [
            path
            for name, value in call.arguments.items()
            for path in ([(name, index) for index in range(len(value))] if call.is_variadic(name) else [(name,)])
        ]
    if len(spec) != len(roots):
        raise UsageError(f"dynamic_shapes has {len(spec)} entries for the arguments {', '.join(map(joined, roots))}")
    yield from zip(roots, spec, strict=True)


def _descend(spec: Any, root: Path, paths: Sequence[Path]) -> Iterator[tuple[Path, Any]]:
    """Pairs each tensor under `root` with its part of the spec."""
    below = [path for path in paths if path[: len(root)] == root]
    if spec is None or not below:
        return
    if root in below or _is_for_one_tensor(spec):
        yield from ((path, spec) for path in below)
    elif isinstance(spec, Mapping) and any(path[len(root)] in spec for path in below):
        for key, inner in spec.items():
            yield from _descend(inner, (*root, key), below)
    elif isinstance(spec, tuple | list) and all(path[len(root)] in range(len(spec)) for path in below):
        for index, inner in enumerate(spec):
            yield from _descend(inner, (*root, index), below)
    else:
        # The spec of an object, such as a cache, is nested as PyTorch flattens that object.
        flat = list(_flattened(spec))
        below.sort(key=lambda path: CROSS_ATTENTION in path)
        if len(flat) != len(below):
            raise UsageError(f"dynamic_shapes has {len(flat)} entries for the {len(below)} tensors of {joined(root)}")
        yield from ((path, sizes) for path, sizes in zip(below, flat, strict=True) if sizes is not None)


def _is_for_one_tensor(spec: Any) -> bool:
    parts = list(spec.values()) if isinstance(spec, Mapping) else spec
    if not isinstance(parts, tuple | list) or any(isinstance(part, Mapping | tuple | list) for part in parts):
        return False
    return not parts or any(part is not None for part in parts)


def _flattened(spec: Any) -> Iterator[Any]:
    if _is_for_one_tensor(spec) or not isinstance(spec, Mapping | tuple | list):
        yield spec
    else:
        for inner in spec.values() if isinstance(spec, Mapping) else spec:
            yield from _flattened(inner)


def _of_tensor(sizes: Any, name: str, rank: int, warnings: list[str]) -> dict[int, Request]:
    if not isinstance(sizes, Mapping | tuple | list):
        raise UsageError(f"the dynamic axes of {name} are {sizes!r}. Write them as a dict, such as {{0: 'batch'}}.")
    requests = {}
    for key, size in sizes.items() if isinstance(sizes, Mapping) else enumerate(sizes):
        try:
            axis = int(key)
        except (TypeError, ValueError):
            raise UsageError(f"{key!r} is no axis of {name}. Write the number first, as in {{0: 'batch'}}.") from None
        if not (request := _request(size, name)):
            continue
        if -rank <= axis < rank:
            requests[axis % rank] = request
        else:
            warnings.append(f"{name} has {rank} axes, so its axis {axis} cannot be dynamic.")
    return dict(sorted(requests.items()))


def _request(size: Any, name: str) -> Request | None:
    if size is None or isinstance(size, int):
        return None
    if isinstance(size, str):
        return Request(size or None)
    bounds = (_bound(size, "min", 0), _bound(size, "max", UNBOUNDED))
    # A hint is a member of an enum up to PyTorch 2.6, and holds one after that.
    hint = getattr(getattr(size, "type", size), "name", None)
    if hint in ("AUTO", "DYNAMIC", "STATIC"):
        return None if hint == "STATIC" else Request(None, *bounds, may_be_fixed=hint == "AUTO")
    if hasattr(size, "__name__") and hasattr(size, "min"):
        return Request(size.__name__, *bounds)
    raise UsageError(f"an axis of {name} is marked {size!r}. Use a name, a torch.export.Dim or None.")


def _bound(dim: Any, which: str, default: int) -> int:
    """Infinity has changed its form between releases, and converts to an int in none."""
    with contextlib.suppress(AttributeError, TypeError, ValueError, OverflowError):
        return min(int(getattr(dim, which)), UNBOUNDED)
    return default
