"""The list of commands."""

from typing import Annotated

from typer import Exit, Option, Typer

import riskcert
from riskcert.cli.apply import apply
from riskcert.cli.demo import demo
from riskcert.cli.gate import gate
from riskcert.cli.ledger import ledger
from riskcert.cli.plan import plan
from riskcert.cli.reproduce import reproduce
from riskcert.cli.watch import watch

app = Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)

for command in (gate, apply, plan, watch, ledger, demo, reproduce):
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"riskcert {riskcert.__version__}")
        raise Exit


@app.callback()
def _riskcert(
    version: Annotated[
        bool,
        Option("--version", metavar="", callback=_show_version, help="Print the version and exit."),
    ] = False,
) -> None:
    """Prove, from a holdout sample, which updates to a model lower its population risk."""
