"""Which leaves are the graph's inputs, and what its inputs and outputs are called."""

import itertools
import re
from collections.abc import Callable, Iterable, Sequence

import torch

from suture import UsageError
from suture._export.arguments import Call, Input
from suture._export.trees import Leaf, Path


def name_inputs(call: Call, names: Sequence[str], warnings: list[str]) -> list[Input]:
    """Every tensor is an input, and so is a number that is given a name. Named inputs keep the order of `names`."""
    given = _match_keys(call, names)
    unused = _match_positions(call, [name for name in names if name not in given.values()], given)
    if unused:
        unused = [*(name for index, name in given.items() if isinstance(call.leaves[index].value, bool)), *unused]
        advice = " An empty cache holds no tensors, so run the model once to fill it." * any(map(_role, unused))
        warnings.append(f"There are more input_names than inputs, so these name nothing: {', '.join(unused)}.{advice}")
    given = _match_cache_names(call.leaves, given)
    indices = [
        index
        for index, leaf in enumerate(call.leaves)
        if isinstance(leaf.value, torch.Tensor) or (index in given and type(leaf.value) in (int, float))
    ]
    indices.sort(key=lambda index: names.index(given[index]) if index in given else len(names))
    taken = set(names)
    return [Input(index, given.get(index) or _unique(joined(call.leaves[index].path), taken)) for index in indices]


def name_outputs(
    leaves: Sequence[Leaf], names: Sequence[str], inputs: Iterable[Input], warnings: list[str]
) -> list[str]:
    if len(names) > len(leaves):
        raise UsageError(f"there are {len(names)} output_names, but the model returns {len(leaves)} tensors")
    given = _match_cache_names(leaves, dict(enumerate(names)))
    of_inputs = {each.name for each in inputs}
    taken = {*of_inputs, *names}
    for index, name in given.items():
        if name in of_inputs:
            given[index] = _unique(f"{name}_out", taken)
            warnings.append(f"An input is named {name}, so the output of that name is {given[index]}.")
    chosen = []
    for index, leaf in enumerate(leaves):
        by_key = joined(tuple(itertools.dropwhile(lambda key: isinstance(key, int), leaf.path)))
        chosen.append(
            given.get(index) or _unique(by_key or ("output" if len(leaves) == 1 else f"output_{index}"), taken)
        )
    return chosen


def joined(path: Path) -> str:
    return "_".join(map(str, path))


def _unique(name: str, taken: set[str]) -> str:
    numbered = (f"{name}_{number}" for number in itertools.count(1))
    free = next(each for each in itertools.chain([name], numbered) if each not in taken)
    taken.add(free)
    return free


def _match_keys(call: Call, names: Sequence[str]) -> dict[int, str]:
    """A tensor that is passed as `mask=` takes the name `mask`, wherever in the list that stands."""
    keys = [leaf.path[-1] for leaf in call.leaves]
    return {
        index: key
        for index, (key, leaf) in enumerate(zip(keys, call.leaves, strict=True))
        if key in names and keys.count(key) == 1 and call.is_keyed(leaf.path)
    }


def _match_positions(call: Call, names: list[str], given: dict[int, str]) -> list[str]:
    """Hands out the names in order, and returns those left over.

    PyTorch's TorchScript exporter counts numbers among the inputs and the newer one does not, so a number takes a name
    if that is its own, or if there are names to spare.
    """
    waiting = [(index, leaf) for index, leaf in enumerate(call.leaves) if index not in given]
    for place, (index, leaf) in enumerate(waiting):
        if not names:
            break
        later = [joined(other.path) for _, other in waiting[place + 1 :] if isinstance(other.value, torch.Tensor)]
        takes_spare = isinstance(leaf.value, int | float) and len(names) > len(later) and names[0] not in later
        if isinstance(leaf.value, torch.Tensor) or names[0] == joined(leaf.path) or takes_spare:
            given[index] = names.pop(0)
    return names


def _role(name: str) -> str | None:
    """Of `past_key_values.0.key`, the last of the two words counts."""
    return next(reversed(re.findall("key|value", name.lower())), None)


def _side_and_role(name: str) -> tuple[bool, str | None]:
    sides = re.findall("encoder|cross|decoder|self", name.lower())
    return sides[-1:] in (["encoder"], ["cross"]), _role(name)


def _match_cache_names(leaves: Sequence[Leaf], given: dict[int, str]) -> dict[int, str]:
    """Some releases of transformers list a cache layer by layer, and others all its keys first. So do callers."""
    cached = [index for index in sorted(given) if _role(joined(leaves[index].path[1:]))]
    kinds: list[Callable[[str], object]] = [_side_and_role, _role]
    for kind in kinds:
        places = sorted(cached, key=lambda index: str(kind(joined(leaves[index].path))))
        names = sorted((given[index] for index in cached), key=lambda name: str(kind(name)))
        if [kind(joined(leaves[index].path)) for index in places] == list(map(kind, names)):
            return given | dict(zip(places, names, strict=True))
    return given
