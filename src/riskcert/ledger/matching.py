"""Which of a ledger's holdouts some rows belong to. In doubt, they share an old alpha."""

from collections.abc import Sequence
from dataclasses import replace

from riskcert.ledger.accounts import Attempt, Budget
from riskcert.ledger.store import HoldoutIdentity, LedgerFile


def accounts_of(
    book: LedgerFile, rows: HoldoutIdentity, alpha: float, blind: bool
) -> tuple[list[int], list[str]]:
    """The holdouts that the rows draw on, opening one if need be, and notes for the user."""
    numbers, notes, certain = book.marked(rows.marks), [], True
    shared, kin = [] if numbers else book.overlapping(rows.ids), "share ids or groups with"
    if rows.name and not numbers:
        numbers = [number for number in shared if _grown_from(book, rows, number)]
    if not (numbers or shared):
        shared = book.marked(rows.other_sizes)
        kin = "have the size of, and no ids to compare with,"
    if numbers and rows.name and not book.marked(rows.marks[:1]):
        notes.append(f"These rows include those of {_names(book, numbers)}, so share its alpha.")
    elif shared and not rows.name:
        numbers, certain = shared, False
        notes.append(
            f"These rows {kin} {_names(book, shared)}, so they draw on the same alpha. If they "
            "are unrelated, name them with `holdout`."
        )
    elif not numbers:
        numbers = [book.open(alpha, blind)]
        if shared and rows.content:
            _carry_over(book, rows, shared, numbers[0])
        if shared:
            notes.append(
                f"These rows {kin} {_names(book, shared)}. Their new name is taken to mean that "
                "they are unrelated; if not, the guarantee does not hold."
            )
    for number in numbers:
        book.account(number).check(alpha, blind)
        book.add_ids(number, rows.ids)
        if certain:
            book.mark(number, rows)
    return numbers, notes


def _grown_from(book: LedgerFile, rows: HoldoutIdentity, number: int) -> bool:
    """Whether the rows are all of that holdout's, with the same targets, and some more."""
    part = rows.content_among(book.ids(number))
    return part != rows.content and any(
        old.content == part for old in book.account(number).attempts
    )


def _carry_over(
    book: LedgerFile, rows: HoldoutIdentity, sources: Sequence[int], number: int
) -> None:
    """A new name does not forget the attempts that were made on these very rows without it."""
    new = book.account(number)
    earlier: dict[int, Attempt] = {}
    for account in map(book.account, sources):
        own = {old.number: old for old in account.attempts if old.content == rows.content}
        if own:
            replace(account, name=str(rows.name)).check(new.alpha, new.blind)
        earlier |= own
    for count, (_, old) in enumerate(sorted(earlier.items()), 1):
        after = old.after if new.blind else Budget(new.alpha, count)
        book.enter(number, replace(old, number=count, after=after))


def _names(book: LedgerFile, numbers: Sequence[int]) -> str:
    return " and ".join(book.account(number).name for number in numbers)
