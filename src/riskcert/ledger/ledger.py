"""Gating under a ledger: find the holdout's account, take a share, record it, then answer."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from riskcert.core.errors import AssumptionError, InputError
from riskcert.data.columns import Columns
from riskcert.data.table import Table
from riskcert.gating.decision import GateDecision
from riskcert.gating.gate_table import gate_table
from riskcert.gating.holdout import question
from riskcert.gating.policy import Policy
from riskcert.gating.selection.reading import DrawnTable
from riskcert.gating.settings import Settings
from riskcert.ledger import blind as blinding
from riskcert.ledger.accounts import Account, Attempt, LedgerDecision, Outcome, Receipt, next_budget
from riskcert.ledger.matching import accounts_of
from riskcert.ledger.store import HoldoutIdentity, LedgerFile, opened
from riskcert.metrics.as_metric import MetricLike

T = TypeVar("T")


class Ledger:
    """A file that shares one alpha among all the attempts on each holdout; see docs/ledger.md.

    With `blind`, decisions show only what is released, and candidates may respond to them.
    """

    def __init__(self, path: str | os.PathLike[str], *, blind: bool = False) -> None:
        self.path, self.blind = Path(path).absolute(), blind

    def gate(
        self,
        y: Any,
        incumbent: Any,
        candidates: Any,
        loss: MetricLike | None = None,
        *,
        ids: Any = None,
        holdout: str | None = None,
        **options: Any,
    ) -> LedgerDecision | blinding.BlindDecision:
        """`riskcert.gate` at this attempt's share of `alpha`, which is recorded first.

        Guarantee: with probability at least 1 - alpha, no attempt on the holdout, past or future,
        is released falsely (docs/proofs/ledger.md). An identical call costs nothing.
        Assumed: as for `gate`; unless blind, no candidate responds to an earlier result.

        Args:
            ids: Each row's id. Calls that share an id share one alpha.
            holdout: A name for the holdout, in place of ids or to tell apart holdouts that
                number their rows alike.
            options: Any other argument of `riskcert.gate`. `alpha` is the total for all attempts.
        """
        table, columns, settings = question(y, incumbent, candidates, loss=loss, ids=ids, **options)
        if ids is not None and columns.group is None:
            from riskcert.ledger.identity import Digests

            Digests(table).check_unique("ids")
        return self.gate_table(table, columns, settings, None if ids is None else "ids", holdout)

    def gate_table(
        self,
        table: Table,
        columns: Columns,
        settings: Settings,
        ids: str | None = None,
        holdout: str | None = None,
    ) -> LedgerDecision | blinding.BlindDecision:
        """`gate` for rows from any source. `ids` names a column of the table."""
        from riskcert.ledger.identity import call_of, holdout_of

        settings = self.checked(columns, settings, ids, holdout)

        def identify() -> tuple[Policy, HoldoutIdentity, str]:
            policy = Policy.of(table, columns, settings)
            rows = holdout_of(table, columns, ids, holdout)
            return policy, rows, call_of(table, policy, ids if self.blind else None)

        policy, rows, call = self.shielded(identify)
        if self.blind:  # A check may have caused an earlier retain, so `accept` makes a new call.
            call = " ".join([call, *settings.accept])
        if isinstance(table, DrawnTable):
            call = f"{table.draw} {table.round} {call}"
        with opened(self.path, write=True) as book:
            numbers, notes = accounts_of(book, rows, settings.alpha, self.blind)
            entry = _Entry(book, numbers, call, rows.content, table, columns, settings, self.blind)
            decision, attempt, repeat = entry.make()
            account = min(map(book.account, numbers), key=lambda account: account.left)
        receipt = Receipt(account=account, attempt=attempt, repeat=repeat, notes=notes)
        if attempt.outcome == "breach":
            raise blinding.breach()
        if self.blind or decision is None:
            return blinding.BlindDecision.of(policy, rows.count, receipt)
        return LedgerDecision.entered(decision, receipt)

    def accounts(self) -> list[Account]:
        """Each holdout's attempts, what is left of its alpha, and when fresh data is due."""
        if not self.path.exists():
            return []
        with opened(self.path, write=False) as book:
            return list(map(book.account, book.numbers()))

    def checked(
        self, columns: Columns, settings: Settings, ids: str | None, holdout: str | None
    ) -> Settings:
        """The settings to gate with, after every check that needs no rows."""
        if holdout is None and ids is None and columns.group is None:
            raise InputError(
                "A ledger must know which holdout this is. Give the rows' `ids`, or a name with "
                "`holdout`."
            )
        if holdout is not None and not (isinstance(holdout, str) and holdout.strip()):
            raise InputError(f"`holdout` must be a name, not {holdout!r}.")
        settings.check(columns)
        return blinding.blinded(settings, columns) if self.blind else settings

    def shielded(self, work: Callable[[], T]) -> T:
        """Do some work on the rows. If blind, its errors do not quote them."""
        return blinding.concealed(work) if self.blind else work()


@dataclass(frozen=True)
class _Entry:
    """One call, while it holds the ledger: a blind attempt's level depends on the one before."""

    book: LedgerFile
    numbers: Sequence[int]
    call: str
    content: str
    table: Table
    columns: Columns
    settings: Settings
    blind: bool

    def make(self) -> tuple[GateDecision | None, Attempt, bool]:
        """The decision (None if a blind call has none), its entry, and whether that is old."""
        accounts = list(map(self.book.account, self.numbers))
        same = [old for account in accounts for old in account.attempts if old.call == self.call]
        if same and self.blind:  # Gating again could only add an outcome, with no budget for it.
            return None, same[-1], True
        if same:
            again, old = self._gate(same[-1].level), same[-1]
            # Should a later release decide otherwise, that is a second chance, and is paid for.
            if isinstance(again, GateDecision) and again.weights == old.weights:
                return again, old, True
        budget = next_budget(accounts)
        paid = self._paid_level(accounts)
        level, after = (paid, budget) if paid else (budget.level, budget.spent())
        found = self._gate(level)
        decision = None if isinstance(found, str) else found
        outcome: Outcome = "retain" if found == "retain" else "breach"
        if decision is not None:
            outcome = "release" if decision.released else "retain"
            if self.blind and decision.released:
                after = blinding.inherited(decision)
        attempt = Attempt(
            number=1 + max((old.number for each in accounts for old in each.attempts), default=0),
            time=datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
            call=self.call,
            content=self.content,
            candidates=tuple(self.columns.candidates),
            level=level,
            outcome=outcome,
            weights=decision.weights if decision else {},
            after=after,
        )
        for number in self.numbers:
            self.book.enter(number, attempt)
        return decision, attempt, False

    def _paid_level(self, accounts: Sequence[Account]) -> float | None:
        """A selection's rounds divide one attempt's level, so a new round costs nothing more."""
        if not isinstance(table := self.table, DrawnTable):
            return None
        earlier = [[a for a in each.attempts if a.call.startswith(table.draw)] for each in accounts]
        rounds = {int(attempt.call.split()[1]) for attempts in earlier for attempt in attempts}
        if not all(earlier) or table.round in rounds:
            return None
        return min(attempts[-1].level for attempts in earlier)

    def _gate(self, level: float) -> GateDecision | Outcome:
        settings = replace(self.settings, alpha=level)
        if not self.blind:
            return gate_table(self.table, self.columns, settings)
        ranges = (settings.support, settings.max_change, settings.target_range, settings.max_weight)
        declares = any(declared is not None for declared in ranges)
        try:
            gate = partial(gate_table, self.table, self.columns, settings)
            return blinding.concealed(partial(blinding.unless_checks_fail, gate), declares)
        except AssumptionError:
            return "breach"
