"""Lists and dicts that are views of a model: changing one edits the model."""

from collections.abc import Callable, Iterable, Iterator, MutableMapping, MutableSequence, Sequence
from typing import Any, TypeVar

T = TypeVar("T")


class ListView(MutableSequence[T]):
    def __init__(self, read: Callable[[], list[T]], write: Callable[[list[T]], None]) -> None:
        self._read, self._write = read, write

    def _change(self, method: Callable[..., object], *arguments: Any) -> None:
        items = self._read()
        method(items, *arguments)
        self._write(items)

    def __getitem__(self, index: Any) -> Any:
        return self._read()[index]

    def __setitem__(self, index: Any, value: Any) -> None:
        self._change(list.__setitem__, index, value)

    def __delitem__(self, index: int | slice) -> None:
        self._change(list.__delitem__, index)

    def insert(self, index: int, value: T) -> None:
        self._change(list.insert, index, value)

    def extend(self, values: Iterable[T]) -> None:
        self._change(list.extend, values)

    def reverse(self) -> None:
        self._change(list.reverse)

    def __add__(self, others: Iterable[T]) -> list[T]:
        return [*self, *others]

    def __iter__(self) -> Iterator[T]:
        return iter(self._read())

    def __len__(self) -> int:
        return len(self._read())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and self._read() == list(other)

    def __repr__(self) -> str:
        return repr(self._read())


class DictView(MutableMapping[str, T]):
    """`get` returns None for a key that is absent, and `put` takes None to remove one."""

    def __init__(
        self, keys: Callable[[], Iterable[str]], get: Callable[[str], T | None], put: Callable[[str, T | None], None]
    ) -> None:
        self._keys, self._get, self._put = keys, get, put

    def __getitem__(self, key: str) -> T:
        value = self._get(key)
        if value is None:
            raise KeyError(key)
        return value

    def __setitem__(self, key: str, value: T) -> None:
        self._put(key, value)

    def __delitem__(self, key: str) -> None:
        if key not in self:
            raise KeyError(key)
        self._put(key, None)

    def __contains__(self, key: object) -> bool:
        return key in list(self._keys())

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys())

    def __len__(self) -> int:
        return len(list(self._keys()))

    def __repr__(self) -> str:
        return repr(dict(self))
