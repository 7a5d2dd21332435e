"""The one rule by which every procedure picks what to release."""

from collections.abc import Callable, Iterable
from typing import TypeVar

U = TypeVar("U")


def ranked(updates: Iterable[U], estimate: Callable[[U], float]) -> list[U]:
    """The updates from the best estimate to the worst, with those that have none left out.

    Equal updates keep their given order, whatever summation did to the last bits.
    """
    rounded = [(float(f"{estimate(update):.9e}"), update) for update in updates]
    known = [pair for pair in rounded if pair[0] == pair[0]]
    return [update for _, update in sorted(known, key=lambda pair: pair[0])]


def pick_winner(
    updates: Iterable[U], estimate: Callable[[U], float], proves: Callable[[U], bool]
) -> U | None:
    """The update with the best estimate among those that are proved, if there is one."""
    return next(filter(proves, ranked(updates, estimate)), None)
