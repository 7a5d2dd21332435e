"""The rounds of labelling: their sizes and their shares of alpha, all fixed before any label."""

import math
from dataclasses import dataclass
from numbers import Integral

from riskcert.core.errors import InputError

FIRST_SHARE = 0.9
"""The first round's part of alpha, if the number of rounds is left open."""
MOST_ROUNDS = 1_000
MOST_DRAWN = 1_000_000
_FIRST_STOP, _GROWTH = 100, 1.5


@dataclass(frozen=True)
class Rounds:
    """With a `budget` alone, each round doubles the labels. With a `count` too, each adds a
    budget. With neither, the whole pool is put in order, and `size` gives the places to stop."""

    budget: int | None
    count: int | None = None

    def __post_init__(self) -> None:
        limits = {"budget": (self.budget, MOST_DRAWN), "rounds": (self.count, MOST_ROUNDS)}
        for name, (value, most) in limits.items():
            whole = isinstance(value, Integral) and not isinstance(value, bool)
            if value is not None and not (whole and 1 <= value <= most):
                problem = f"`{name}` must be a whole number from 1 to {most:,}, not {value!r}."
                raise InputError(problem)
        if self.budget is None and self.count is not None:
            raise InputError("`rounds` needs a `budget`, which is the size of each round.")

    def size(self, number: int) -> int:
        """The units labelled in all by the end of that round. The first is round 1."""
        if self.budget is None:
            return round(_FIRST_STOP * _GROWTH ** (number - 1))
        return int(self.budget) * (number if self.count else 2 ** (number - 1))

    def last(self, pool: int) -> int:
        """The last round that a pool of that many units can have."""
        number = 1
        while self.size(number) < pool and number != self.count:
            number += 1
        return number

    def share(self, number: int, pool: int) -> float:
        """That round's part of alpha. The parts sum to one."""
        last = self.last(pool)
        if self.budget is None or self.count or last == 1:
            return 1 / last
        if number == 1:
            return FIRST_SHARE
        return math.ldexp(1 - FIRST_SHARE, 1 - min(number, last - 1))
