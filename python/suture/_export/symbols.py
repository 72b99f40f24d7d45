"""The dynamic axes of the inputs as symbols, and the relations between their sizes."""

import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from suture._export.requests import Request, Requests

Shape = tuple[int, ...]
Axis = tuple[int, int]  # of which input, and which of its axes
Sizes = Mapping[str, int]  # of the free symbols

# The names that Hugging Face's models have for them.
_TOKENS = ("input_ids", "inputs_embeds")
_PER_TOKEN = ("attention_mask", "position_ids", "token_type_ids")


@dataclass
class Symbol:
    name: str
    example: int
    request: Request
    axes: list[Axis] = field(default_factory=list)
    # For a symbol that depends on others: how much it grows when each of them grows by 1.
    slopes: dict[str, int] = field(default_factory=dict)


class Symbols:
    def __init__(self, names: Sequence[str], shapes: Sequence[Shape], requests: Requests, warnings: list[str]):
        self.names, self.example_shapes = names, shapes
        self.by_name: dict[str, Symbol] = {}
        self.by_axis: dict[Axis, Symbol] = {}
        for index, name in enumerate(names):
            for number, (axis, request) in enumerate(requests.get(name, {}).items(), 1):
                self._add((index, axis), request.name or f"{name}_dynamic_axes_{number}", request, warnings)
        for symbol in list(self.by_name.values()):
            symbol.slopes = self._as_formula(symbol)
        for symbol in self.by_name.values():
            symbol.slopes = symbol.slopes or self._as_total_length(symbol)
        self.example: Sizes = {name: symbol.example for name, symbol in self.by_name.items() if not symbol.slopes}

    def shapes(self, sizes: Sizes) -> tuple[Shape, ...] | None:
        """The shapes of the inputs, unless a size is outside the range that was asked for."""
        shapes = [list(shape) for shape in self.example_shapes]
        for symbol in self.by_name.values():
            size = self._size(symbol, sizes)
            if size != symbol.example and not symbol.request.low <= size <= symbol.request.high:
                return None
            for index, axis in symbol.axes:
                shapes[index][axis] = size
        return tuple(map(tuple, shapes))

    def describe(self, axis: Axis) -> str:
        return f"axis {axis[1]} of {self.names[axis[0]]}"

    def misfits_tokens(self, shapes: Sequence[Shape]) -> bool:
        """Whether an input that has an entry for each token in the example has another batch or length here."""
        example = self.example_shapes
        tokens = [index for index, name in enumerate(self.names) if name in _TOKENS]
        return any(
            example[index][axis] == example[first][axis] and shapes[index][axis] != shapes[first][axis]
            for (index, name), first in itertools.product(enumerate(self.names), tokens[:1])
            if name in _PER_TOKEN and len(example[index]) == 2 <= len(example[first])
            for axis in (0, 1)
            # One row of positions serves a whole batch.
            if (name, axis, shapes[index][0]) != ("position_ids", 0, 1)
        )

    def _size(self, symbol: Symbol, sizes: Sizes) -> int:
        if not symbol.slopes:
            return sizes[symbol.name]
        others = ((self.by_name[name], slope) for name, slope in symbol.slopes.items())
        return symbol.example + sum(slope * (self._size(other, sizes) - other.example) for other, slope in others)

    def _add(self, axis: Axis, name: str, request: Request, warnings: list[str]) -> None:
        size = self.example_shapes[axis[0]][axis[1]]
        for label in itertools.chain([name], (f"{name}_{number}" for number in itertools.count(2))):
            symbol = self.by_name.setdefault(label, Symbol(label, size, request))
            if symbol.example == size:
                break
        if symbol.name != name and not symbol.axes:
            first = self.by_name[name]
            warnings.append(
                f"The name {name!r} is on {self.describe(first.axes[0])}, of size {first.example}, and on "
                f"{self.describe(axis)}, of size {size}. They cannot be one size, so the second is {symbol.name!r}."
            )
        symbol.axes.append(axis)
        self.by_axis[axis] = symbol

    def _as_formula(self, symbol: Symbol) -> dict[str, int]:
        """For a name such as `2*half` or `past + new` that holds in the example. One of its terms may be on no axis."""
        terms = re.findall(r"([+-]?)\s*(?:(\d+)\s*\*\s*)?(\w+)", symbol.name)
        term = r"\s*(\d+\s*\*\s*)?\w+\s*"
        if not re.fullmatch(rf"{term}((\+| - ){term})*", symbol.name) or re.fullmatch(r"\w+", symbol.name):
            return {}
        slopes = {name: int(f"{sign}{factor or 1}") for sign, factor, name in terms}
        rest = symbol.example - sum(int(name) * slopes.pop(name) for name in list(slopes) if name.isdigit())
        rest -= sum(slope * self.by_name[name].example for name, slope in slopes.items() if name in self.by_name)
        match [name for name in slopes if name not in self.by_name]:
            case [] if rest == 0:
                return slopes
            case [hidden] if slopes[hidden] > 0 and rest >= 0 and rest % slopes[hidden] == 0:
                self.by_name[hidden] = Symbol(hidden, rest // slopes[hidden], Request())
                return slopes
        return {}

    def _as_total_length(self, symbol: Symbol) -> dict[str, int]:
        """An attention mask spans the cached tokens and the new ones, though few models check that it does."""
        is_of_mask = ["mask" in self.names[index] and axis > 0 for index, axis in symbol.axes]
        if not is_of_mask or not all(is_of_mask):
            return {}
        others = [index for index, name in enumerate(self.names) if "mask" not in name]
        cached = [(index, 2) for index in others if len(self.example_shapes[index]) == 4]
        new = [(index, 1) for index in others if len(self.example_shapes[index]) in (2, 3)]
        for parts in itertools.product(cached, new):
            if sum(self.example_shapes[index][axis] for index, axis in parts) == symbol.example:
                names = [self.by_axis[part].name for part in parts if part in self.by_axis]
                is_free = not any(self.by_name[name].slopes for name in names)
                return {name: names.count(name) for name in names if is_free}
        return {}
