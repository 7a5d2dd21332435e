"""Which of a ledger's holdouts some rows draw on.

Rows with a known name, or with exactly the content of a known holdout, are that holdout. Any other
rows draw on every holdout from which they are not shown to differ, unless declared unrelated.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from riskcert.core.errors import InputError
from riskcert.data.columns import Columns
from riskcert.data.hashing import Words
from riskcert.data.labels import class_key
from riskcert.data.table import Table
from riskcert.gating.accounts import SMALLEST_LEVEL, Account, Attempt, Budget
from riskcert.io.tables import FileTable
from riskcert.ledger.digests import Digests
from riskcert.ledger.store import GROUP_BIT, LedgerFile, smallest
from riskcert.report import ledger as words

_TELLING = 100
"""A holdout is known by its values alone if the incumbent's predictions take this many values."""


@dataclass(frozen=True, kw_only=True)
class HoldoutIdentity:
    """What some rows are known by: a name, digests of their content, and hashes of their ids.

    `keys` maps "ids" and "groups", where the rows have them, to the file's column, or to "" for
    arrays. `units` counts the groups, or as many as a ledger keeps, or else the rows.
    """

    name: str | None
    digests: Sequence[str]
    ids: Words
    keys: dict[str, str]
    count: int
    units: int

    @classmethod
    def of(
        cls, table: Table, columns: Columns, ids: str | None, name: str | None
    ) -> "HoldoutIdentity":
        """Groups count beside ids, because they are the sampling units."""
        digests, target, incumbent = Digests.of(table, columns), columns.target, columns.incumbent
        keys = {kind: key for kind, key in (("ids", ids), ("groups", columns.group)) if key}
        hashes = {kind: digests.values(key) for kind, key in keys.items()}
        none, count, marks = np.zeros(0, np.uint64), digests.count(incumbent), []
        if key := ids or columns.group:
            marks.append("ids:" + digests.rows([key, target or incumbent]))
        if digests.values(incumbent).size >= _TELLING:
            marks.append("values:" + digests.rows([*filter(None, [target]), incumbent]))
        return cls(
            name=name,
            digests=marks,
            ids=smallest(hashes.get("ids", none), hashes.get("groups", none) ^ GROUP_BIT),
            keys={
                kind: key.casefold() * isinstance(table, FileTable) for kind, key in keys.items()
            },
            count=count,
            units=hashes["groups"].size if columns.group else count,
        )

    @property
    def marks(self) -> list[str]:
        return [*self.digests] if self.name is None else [f"name:{self.name}", *self.digests]

    @property
    def content(self) -> str:
        """The mark that an attempt records: that of the ids and targets, or else the name."""
        return self.digests[0] if self.keys else _folded(self.marks[0])

    def comparable(self, marks: set[str]) -> bool:
        """Whether a holdout with these marks goes by ids, or by groups, as these rows do."""
        theirs = (mark.split(":", 2)[1:] for mark in marks if mark.startswith("key:"))
        return any(
            kind in self.keys and (not column or self.keys[kind] in ("", column))
            for kind, column in theirs
        )


def holdouts_of(
    file: LedgerFile, rows: HoldoutIdentity, alpha: float, blind: bool, unrelated: bool
) -> tuple[list[int], list[str]]:
    """The holdouts that the rows draw on, adding one if need be, and notes for the user."""
    marks = {number: file.marks(number) for number in file.numbers()}
    named = _named(marks, rows.name)
    numbers = [n for n in marks if n in named or marks[n] & {*rows.digests}]
    notes = [words.renamed(_names(file, numbers))] if numbers and rows.name and not named else []
    if not numbers:
        overlap = [n for n in marks if np.intersect1d(file.ids(n), rows.ids, True).size]
        related = [n for n in marks if n in overlap or not rows.comparable(marks[n])]
        if related and not unrelated:
            for number in related:
                file.add_ids(number, rows.ids)
            return related, [words.not_shown_new(_names(file, related), bool(overlap))]
        numbers = [file.add_holdout(alpha, blind)]
        _carry_over(file, rows, related, numbers[0])
        notes = [words.declared_unrelated(_names(file, related))] if related else []
    keys = [f"key:{kind}:{column}" for kind, column in rows.keys.items()]
    for number in numbers:
        file.add_ids(number, rows.ids)
        file.add_marks(number, [*rows.marks, *keys], rows.name)
    return numbers, notes


def check_terms(account: Account, alpha: float, blind: bool) -> None:
    """Refuse an attempt on other terms than those of the holdout's first."""
    if alpha != account.alpha:
        problem = (
            f"has one alpha of {account.alpha:g} for all its attempts, and that cannot change to "
            f"{alpha:g} once results are known"
        )
        remedy = f"Set `alpha` to {account.alpha:g}."
    elif blind and not account.blind:
        problem, remedy = "has shown its bounds, so it can no longer be blind", "Drop `blind=True`."
    elif account.blind and not blind:
        problem, remedy = "is blind, and showing its bounds would end that", "Add `blind=True`."
    else:
        return
    raise InputError(
        f"The holdout {account.name} {problem}. Nothing was spent.", remedy, words.DECLARE_UNRELATED
    )


def next_budget(accounts: Sequence[Account]) -> Budget:
    """What an attempt may draw on if its rows belong to all these accounts."""
    names = " and ".join(account.name for account in accounts)
    if len(accounts) > 1 and accounts[0].blind:
        raise InputError(
            f"These rows are not shown to differ from the blind holdouts {names}, whose budgets "
            "cannot be joined. Nothing was spent.",
            "If they are the rows of one of them, name it with `holdout`.",
            words.DECLARE_UNRELATED,
        )
    budget = min((account.budget for account in accounts), key=lambda budget: budget.left)
    if budget.level < SMALLEST_LEVEL:
        raise InputError(f"The alpha of the holdout {names} is used up.", "Gate on fresh data.")
    return budget


def _named(marks: dict[int, set[str]], name: str | None) -> list[int]:
    """Names ignore letter case, unless format 1 has already made two holdouts of them."""
    if name is None:
        return []
    exact = [number for number in marks if f"name:{name}" in marks[number]]
    return exact or [n for n in marks if _folded(f"name:{name}") in map(_folded, marks[n])]


def _folded(mark: str) -> str:
    return "".join(class_key(mark).split())


def _carry_over(
    file: LedgerFile, rows: HoldoutIdentity, sources: Sequence[int], number: int
) -> None:
    """Rows that are declared unrelated keep the attempts that were made on them until then."""
    new, marks = file.account(number), set(map(_folded, rows.marks))
    earlier: dict[str, Attempt] = {}
    for account in map(file.account, sources):
        if own := {old.call: old for old in account.attempts if old.content in marks}:
            check_terms(replace(account, name=str(rows.name)), new.alpha, new.blind)
        earlier |= own
    for count, old in enumerate(sorted(earlier.values(), key=lambda old: old.number), 1):
        after = old.after if new.blind else Budget(new.alpha, count)
        file.add_attempt(number, replace(old, number=count, after=after))


def _names(file: LedgerFile, numbers: Sequence[int]) -> list[str]:
    return [file.account(number).name for number in numbers]
