"""What a ledger records of a holdout, as plain data. The proofs are in docs/proofs/ledger.md."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from decimal import ROUND_DOWN, Context
from statistics import NormalDist
from typing import Any, Literal

from riskcert.report import ledger as words

PATIENCE = 3
"""An attempt that follows j others takes 1/(j + 1 + PATIENCE) of what is left."""
STALE = 2.0
"""Fresh data is due once an attempt needs this many times the rows of a first attempt."""
SMALLEST_LEVEL = 1e-100

Outcome = Literal["release", "retain", "breach"]
_THREE_DIGITS = Context(prec=3, rounding=ROUND_DOWN)


def rows_factor(level: float, reference: float, power: float = 0.8) -> float:
    """About how many times more rows a test needs at `level` than at `reference`."""
    quantile = NormalDist().inv_cdf
    needs, had = (quantile(power) - quantile(min(each, 0.5)) for each in (level, reference))
    return (needs / had) ** 2


@dataclass(frozen=True)
class Budget:
    """A `total` of alpha, from which `used` shares have been taken."""

    total: float
    used: int = 0

    @property
    def left(self) -> float:
        return self.total * PATIENCE / (self.used + PATIENCE)

    @property
    def level(self) -> float:
        """The next attempt's alpha, rounded down to a number that people can quote."""
        share = self.left / (self.used + PATIENCE + 1)
        return float(_THREE_DIGITS.create_decimal(f"{share:.15g}"))

    def spent(self, shares: int = 1) -> "Budget":
        return Budget(self.total, self.used + shares)


@dataclass(frozen=True, kw_only=True)
class Attempt:
    """One entry of a ledger. It holds no bound and no estimate.

    `call` is a digest of all the data and settings, and `content` identifies the rows alone.
    `after` is the budget that the attempt left. `closed` is the form of a released guard; entries
    of format 1 do not record it.
    """

    number: int
    time: str
    call: str
    content: str
    candidates: Sequence[str]
    level: float
    outcome: Outcome
    weights: Mapping[str, float]
    after: Budget
    closed: bool | None = None


@dataclass(frozen=True, kw_only=True)
class Account:
    """What a ledger knows of one holdout. `name` is the user's, or else such as "unnamed-1"."""

    name: str
    alpha: float
    blind: bool
    attempts: Sequence[Attempt] = ()

    @property
    def budget(self) -> Budget:
        return self.attempts[-1].after if self.attempts else Budget(self.alpha)

    @property
    def left(self) -> float:
        return self.budget.left

    @property
    def spent(self) -> float:
        return self.alpha - self.left

    @property
    def next_level(self) -> float:
        return self.budget.level

    @property
    def attempts_until_due(self) -> int:
        """Attempts before fresh data is due. In blind mode a release brings that nearer."""

        def due(more: int) -> bool:
            factor = self._rows_factor(self.budget.spent(more).level)
            return factor is None or factor >= STALE

        return bisect_left(range(1 << 30), True, key=due)

    @property
    def fresh_data_due(self) -> bool:
        return not self.attempts_until_due

    def outlook(self) -> str:
        """What is left, and when fresh data is due."""
        return words.outlook(self.standing(), self._rows_factor(self.next_level))

    def standing(self) -> dict[str, Any]:
        shown = ("alpha", "blind", "spent", "left", "next_level", "attempts_until_due")
        figures = {name: getattr(self, name) for name in (*shown, "fresh_data_due")}
        return {"holdout": self.name, **figures}

    def to_dict(self) -> dict[str, Any]:
        shown = ("number", "time", "candidates", "level", "outcome", "weights")
        attempts = [
            {name: asdict(attempt)[name] for name in shown} | {"left": attempt.after.left}
            for attempt in self.attempts
        ]
        return self.standing() | {"attempts": attempts}

    def _rows_factor(self, level: float) -> float | None:
        """None if no attempt is allowed at that level."""
        return rows_factor(level, Budget(self.alpha).level) if level >= SMALLEST_LEVEL else None


@dataclass(frozen=True, kw_only=True)
class Receipt:
    """A decision's place in the ledger, and the holdout's account as it now stands.

    If `entry_only`, the decision restates the ledger's entry, and holds nothing that was measured.
    """

    account: Account
    attempt: Attempt
    repeat: bool
    notes: Sequence[str] = ()
    entry_only: bool = False

    def findings(self) -> list[str]:
        return [f"{words.charge(self.to_dict())} {self.account.outlook()}", *self.notes]

    def to_dict(self) -> dict[str, Any]:
        entry = {"attempt": self.attempt.number, "level": self.attempt.level, "repeat": self.repeat}
        return self.account.standing() | entry | {"notes": list(self.notes)}
