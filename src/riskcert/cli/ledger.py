"""`riskcert ledger`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from riskcert.cli import options as o
from riskcert.cli.console import say
from riskcert.core.errors import InputError
from riskcert.core.json_text import to_json
from riskcert.core.text import printable
from riskcert.core.verdict import Listing
from riskcert.report.phrases import describe

if TYPE_CHECKING:
    from riskcert.ledger.accounts import Account, Attempt


def ledger(
    file: Annotated[Path, Argument(metavar="FILE", help="A ledger, from gate --ledger.")],
    as_json: o.Json = False,
) -> None:
    """Show what each holdout has spent, what is left, and when fresh data is due."""
    from riskcert.ledger.ledger import Ledger

    if not file.exists():
        raise InputError(f"There is no ledger {file}. `riskcert gate --ledger {file}` starts one.")
    accounts = Ledger(file).accounts()
    if as_json:
        say(to_json({"holdouts": [account.to_dict() for account in accounts]}))
    else:
        say("\n\n".join(map(_statement, accounts)) or f"{file} has no attempts yet.")


def _statement(account: "Account") -> str:
    from textwrap import fill

    rows = [
        [f"{each.number}. {each.time}", f"{each.level:g}", f"{each.after.left:.3g}", _result(each)]
        for each in account.attempts
    ]
    title = f"Holdout {account.name} ({'blind' if account.blind else 'bounds shown'})"
    listing = Listing(title, ["attempt", "level", "left", "result"], rows)
    return f"{listing}\n{fill(printable(account.outlook()), 96)}"


def _result(attempt: "Attempt") -> str:
    if attempt.outcome == "release":
        return f"released {describe(attempt.weights)}"
    tried = ", ".join(attempt.candidates[:5]) + ", ..." * (len(attempt.candidates) > 5)
    return f"{'not released' if attempt.outcome == 'retain' else 'out of range'}: {tried}"
