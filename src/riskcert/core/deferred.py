"""A mapping whose values are computed when they are first read."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Deferred(Mapping[K, V]):
    """A bound takes about a millisecond, and few callers read those of every candidate.

    It is pickled or copied as a plain dictionary, so nothing but the values is ever stored.
    """

    def __init__(self, makers: Mapping[K, Callable[[], V]]) -> None:
        self._keys, self._makers = dict.fromkeys(makers), dict(makers)
        self._values: dict[K, V] = {}

    def __getitem__(self, key: K) -> V:
        if make := self._makers.get(key):
            self._values[key] = make()
            self._makers.pop(key, None)
        return self._values[key]

    def __contains__(self, key: object) -> bool:
        return key in self._keys

    def __iter__(self) -> Iterator[K]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def __repr__(self) -> str:
        return repr(dict(self))
