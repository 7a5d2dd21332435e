"""One alpha across every attempt on a holdout. The proofs are in docs/proofs/ledger.md."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from decimal import ROUND_DOWN, Context
from statistics import NormalDist
from typing import Any, Literal

from riskcert.core.errors import InputError
from riskcert.core.verdict import Verdict
from riskcert.gating.decision import GateDecision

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
    """A `purse` of alpha, from which `used` shares have been taken."""

    purse: float
    used: int = 0

    @property
    def left(self) -> float:
        return self.purse * PATIENCE / (self.used + PATIENCE)

    @property
    def level(self) -> float:
        """The next attempt's alpha, rounded down to a number that people can quote."""
        share = self.left / (self.used + PATIENCE + 1)
        return float(_THREE_DIGITS.create_decimal(f"{share:.15g}"))

    def spent(self) -> "Budget":
        return Budget(self.purse, self.used + 1)


@dataclass(frozen=True, kw_only=True)
class Attempt:
    """One entry of a ledger. It holds no bound and no estimate.

    `call` is a digest of all the data and settings, and `content` one of the holdout alone.
    `after` is the budget that the attempt left.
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
        purse, used = self.budget.purse, self.budget.used

        def due(more: int) -> bool:
            level = Budget(purse, used + more).level
            return level < SMALLEST_LEVEL or self._staleness(level) >= STALE

        return bisect_left(range(1 << 30), True, key=due)

    @property
    def fresh_data_due(self) -> bool:
        return not self.attempts_until_due

    def check(self, alpha: float, blind: bool) -> None:
        """Refuse an attempt on other terms than those of the first."""
        if alpha != self.alpha:
            problem = (
                f"has one alpha of {self.alpha:g} for all its attempts, and that cannot change to "
                f"{alpha:g} once results are known. Set `alpha` to {self.alpha:g}"
            )
        elif blind and not self.blind:
            problem = "has shown its bounds, so it can no longer be blind. Drop `blind=True`"
        elif self.blind and not blind:
            problem = "is blind, and showing its bounds would end that. Add `blind=True`"
        else:
            return
        raise InputError(
            f"The holdout {self.name} {problem}, or use fresh data. If these rows are unrelated to "
            "it, give them a name of their own with `holdout`. Nothing was spent."
        )

    def outlook(self) -> str:
        """What is left, and when fresh data is due."""
        left = f"Of its alpha of {self.alpha:g}, {self.left:.3g} is left."
        if self.next_level < SMALLEST_LEVEL:
            return f"{left} That allows no further attempt: fresh data is due."
        cost = (
            f"The next attempt gets {self.next_level:g}, which takes about "
            f"{self._staleness(self.next_level):.1f} times the rows of a first attempt."
        )
        count = self.attempts_until_due
        due = f"after {count} more attempt{'s' * (count != 1)}" if count else "now"
        sooner = ", or sooner after a release" * (self.blind and count > 0)
        return f"{left} {cost} Fresh data is due {due}{sooner}."

    def standing(self) -> dict[str, Any]:
        shown = ("alpha", "blind", "spent", "left", "next_level", "attempts_until_due")
        figures = {name: getattr(self, name) for name in (*shown, "fresh_data_due")}
        return {"holdout": self.name, **figures}

    def to_dict(self) -> dict[str, Any]:
        shown = ("number", "time", "candidates", "level", "outcome", "weights")
        attempts = [{name: entry[name] for name in shown} for entry in map(asdict, self.attempts)]
        return self.standing() | {"attempts": attempts}

    def _staleness(self, level: float) -> float:
        return rows_factor(level, Budget(self.alpha).level)


def next_budget(accounts: Sequence[Account]) -> Budget:
    """What an attempt may draw on if its rows belong to all these accounts."""
    names = " and ".join(account.name for account in accounts)
    if len(accounts) > 1 and accounts[0].blind:
        raise InputError(
            f"These rows share ids with the blind holdouts {names}, whose budgets cannot be "
            "joined. Gate on one of them, named with `holdout`, or on fresh data."
        )
    budget = min((account.budget for account in accounts), key=lambda budget: budget.left)
    if budget.level < SMALLEST_LEVEL:
        raise InputError(f"The alpha of the holdout {names} is used up. Gate on fresh data.")
    return budget


@dataclass(frozen=True, kw_only=True)
class Receipt:
    """A decision's place in the ledger, and the holdout's account as it now stands."""

    account: Account
    attempt: Attempt
    repeat: bool
    notes: Sequence[str] = ()

    def findings(self) -> list[str]:
        account, attempt = self.account, self.attempt
        which = f"attempt {attempt.number} on the holdout {account.name}"
        if self.repeat:
            charge = f"this repeats {which}, at its level of {attempt.level:g}, and costs nothing"
        else:
            charge = f"this is {which}, at a level of {attempt.level:g}"
        together = f"All attempts hold together with {100 * (1 - account.alpha):.12g}% confidence."
        return [f"Ledger: {charge}. {together} {account.outlook()}", *self.notes]

    def to_dict(self) -> dict[str, Any]:
        entry = {"attempt": self.attempt.number, "level": self.attempt.level, "repeat": self.repeat}
        return self.account.standing() | entry | {"notes": list(self.notes)}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class LedgerDecision(GateDecision):
    """A gate's decision under a ledger. `alpha` is this attempt's share of the holdout's."""

    ledger: Receipt

    @classmethod
    def entered(cls, decision: GateDecision, receipt: Receipt) -> "LedgerDecision":
        values = {field.name: getattr(decision, field.name) for field in fields(decision)}
        values["assumptions"] += (
            "No candidate was built in response to an earlier result on this holdout. The ledger "
            "does not cover such candidates unless every attempt has `blind=True`.",
        )
        return cls(**values, ledger=receipt)

    def verdict(self) -> Verdict:
        verdict = super().verdict()
        return replace(verdict, findings=[*verdict.findings, *self.ledger.findings()])

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"ledger": self.ledger.to_dict()}
