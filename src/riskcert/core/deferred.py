"""A mapping whose keys and values are computed when they are first read."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Deferred(Mapping[K, V]):
    """A bound takes about a millisecond, and few callers read those of every candidate.

    `makers` gives the keys, each with a function that computes its value and is then let go.
    It is pickled or copied as a plain dictionary, so nothing but the values is ever stored.
    """

    def __init__(self, makers: Callable[[], Mapping[K, Callable[[], V]]]) -> None:
        self._find_makers: Callable[[], Mapping[K, Callable[[], V]]] | None = makers
        self._makers: dict[K, Callable[[], V] | None] = {}
        self._values: dict[K, V] = {}

    def _known(self) -> dict[K, Callable[[], V] | None]:
        if find := self._find_makers:
            self._makers, self._find_makers = dict(find()), None
        return self._makers

    def __getitem__(self, key: K) -> V:
        if make := self._known()[key]:
            self._values[key] = make()
            self._makers[key] = None
        return self._values[key]

    def __contains__(self, key: object) -> bool:
        return key in self._known()

    def __iter__(self) -> Iterator[K]:
        return iter(self._known())

    def __len__(self) -> int:
        return len(self._known())

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def __repr__(self) -> str:
        return repr(dict(self))
