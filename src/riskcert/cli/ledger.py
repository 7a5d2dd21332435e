"""`riskcert ledger`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from riskcert.cli import options as o
from riskcert.cli.console import say
from riskcert.core.errors import InputError
from riskcert.core.json_text import to_json
from riskcert.report.ledger import statement


def ledger(
    file: Annotated[Path, Argument(metavar="FILE", help="A ledger, from gate --ledger.")],
    as_json: o.Json = False,
) -> None:
    """Show what each holdout has spent, what is left, and when fresh data is due."""
    from riskcert.ledger.ledger import Ledger

    if not file.exists():
        raise InputError(
            f"There is no ledger {file}.", f"`riskcert gate --ledger {file}` starts one."
        )
    accounts = Ledger(file).accounts()
    if as_json:
        say(to_json({"holdouts": [account.to_dict() for account in accounts]}))
    else:
        statements = (statement(account.to_dict(), account.outlook()) for account in accounts)
        say("\n\n".join(statements) or f"{file} has no attempts yet.")
