"""One call under a ledger: find the holdout's account, take a share, record it, then answer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from riskcert.core.text import timestamp
from riskcert.data.columns import Columns
from riskcert.data.table import Table
from riskcert.gating.accounts import Account, Attempt, Outcome, Receipt
from riskcert.gating.decision import GateDecision
from riskcert.gating.gate_table import gate_table
from riskcert.gating.policy import Policy
from riskcert.gating.selection.reading import DrawnTable
from riskcert.gating.settings import Settings
from riskcert.ledger import blind as blinding
from riskcert.ledger.call import call_of
from riskcert.ledger.matching import HoldoutIdentity, check_terms, holdouts_of, next_budget
from riskcert.ledger.repeats import from_entry, repeated
from riskcert.ledger.store import opened
from riskcert.report import ledger as words
from riskcert.report.assumptions import UNSEEN
from riskcert.report.selection import PICKED_AT_RANDOM


@dataclass(frozen=True, kw_only=True)
class LedgerCall:
    """A gate that is waiting for its level. `digest` tells whether it was made before."""

    table: Table
    policy: Policy
    rows: HoldoutIdentity
    digest: str
    blind: bool

    @classmethod
    def of(
        cls,
        table: Table,
        columns: Columns,
        settings: Settings,
        ids: str | None,
        holdout: str | None,
        blind: bool,
    ) -> "LedgerCall":
        policy = Policy.of(table, columns, settings)
        rows = HoldoutIdentity.of(table, columns, ids, holdout)
        digest = call_of(table, policy, blind, ids)
        return cls(table=table, policy=policy, rows=rows, digest=digest, blind=blind)

    def decide(self, path: Path, unrelated: bool) -> GateDecision:
        """The ledger is held throughout, because a blind attempt's level depends on the last."""
        alpha = self.policy.settings.alpha
        with opened(path, write=True) as file:
            numbers, notes = holdouts_of(file, self.rows, alpha, self.blind, unrelated)
            accounts = list(map(file.account, numbers))
            paid = [each for each in accounts if self._earlier(each)]
            for account in paid or accounts:
                check_terms(account, alpha, self.blind)
            if paid:
                attempt = self._earlier(paid[0])[-1]
                decision = None if self.blind else self._repeat(attempt, notes)
            else:
                decision, attempt = self._attempt(accounts)
                for number in numbers:
                    file.add_attempt(number, attempt)
            account = min(paid or map(file.account, numbers), key=lambda each: each.left)
        if attempt.outcome == "breach":
            raise blinding.breach()
        receipt = Receipt(account=account, attempt=attempt, repeat=bool(paid), notes=notes)
        return self._shown(None if self.blind else decision, receipt)

    def _earlier(self, account: Account) -> list[Attempt]:
        return [attempt for attempt in account.attempts if attempt.call == self.digest]

    def _at(self, level: float) -> Policy:
        policy, setup = self.policy, self.policy.setup
        settings = replace(policy.settings, alpha=level)
        return Policy.declared(policy.columns, settings, setup.reading, setup.width)

    def _repeat(self, attempt: Attempt, notes: list[str]) -> GateDecision | None:
        decision = repeated(self.table, self._at(attempt.level), attempt)
        if decision is None or decision.weights != attempt.weights:
            notes.append(words.decided_otherwise(attempt.weights))
        return decision

    def _attempt(self, accounts: Sequence[Account]) -> tuple[GateDecision | None, Attempt]:
        """Gate at the next level. A blind gate that stops has an entry, but no decision."""
        budget = next_budget(accounts)
        paid = self._paid_level(accounts)
        policy = self._at(paid or budget.level)
        found: GateDecision | Outcome
        if self.blind:
            found = blinding.gate_blindly(self.table, policy)
        else:
            found = gate_table(self.table, policy.columns, policy.settings)
        attempt = Attempt(
            number=1 + max((old.number for each in accounts for old in each.attempts), default=0),
            time=timestamp(),
            call=self.digest,
            content=self.rows.content,
            candidates=tuple(policy.columns.candidates),
            level=policy.settings.alpha,
            outcome=found if isinstance(found, str) else "retain",
            weights={},
            after=budget if paid else budget.spent(),
        )
        if isinstance(found, str):
            return None, attempt
        if found.released:
            after = blinding.inherited(found) if self.blind else attempt.after
            closed = found.guard.closed if found.guard else None
            attempt = replace(
                attempt, outcome="release", weights=found.weights, after=after, closed=closed
            )
        return found, attempt

    def _paid_level(self, accounts: Sequence[Account]) -> float | None:
        """A selection's rounds divide one attempt's level, so a new round of the same models and
        settings costs nothing more."""
        if not isinstance(table := self.table, DrawnTable):
            return None
        shared = self.digest.split()[0]
        earlier = [[a for a in each.attempts if a.call.startswith(shared)] for each in accounts]
        rounds = {int(attempt.call.split()[1]) for attempts in earlier for attempt in attempts}
        if not all(earlier) or table.round in rounds:
            return None
        return min(attempts[-1].level for attempts in earlier)

    def _shown(self, decision: GateDecision | None, receipt: Receipt) -> GateDecision:
        """The decision with its receipt. Without one, it is made of the ledger's entry."""
        if decision is None:
            receipt = replace(receipt, entry_only=True)
            decision = from_entry(self.policy, receipt, self.rows.count, self.rows.units)
        if not self.blind:
            assumed = (*decision.assumptions, words.NO_RESPONSE)
            return replace(decision, assumptions=assumed, ledger=receipt)
        columns = self.policy.columns
        assumed = tuple(words.MAY_RESPOND if s == UNSEEN else s for s in decision.assumptions)
        assumed += (PICKED_AT_RANDOM,) * bool(columns.proxies)
        covered = {name for each in self.policy.criteria for name in each.slices}
        notes = [words.SLICES_CAN_BLOCK] * bool(columns.slices.keys() - covered) + [words.BLIND]
        return replace(decision, assumptions=assumed, notes=tuple(notes))
