"""The list of commands."""

import shlex
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated, Any

from typer import Exit, Option, Typer
from typer.core import TyperCommand, TyperOption

import riskcert
from riskcert.cli.console import COMMAND_LINE
from riskcert.cli.options import METRIC_NAMES
from riskcert.core.errors import InputError
from riskcert.metrics.as_metric import main_names


class _Command(TyperCommand):
    """Refuses a second value for an option that takes one, where the last would win in silence.

    It also has the `Outputs` checked before the command starts.
    """

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        COMMAND_LINE.set(shlex.join(["riskcert", str(self.name), *args]))
        given = self.make_parser(ctx).parse_args(list(args))[2]
        for option in given:
            is_switch = getattr(option, "is_flag", False) and not option.secondary_opts
            if given.count(option) > 1 and not (option.multiple or is_switch):
                raise InputError(
                    f"{' or '.join([*option.opts, *option.secondary_opts])} takes one value, but "
                    "is given more than once.",
                    _INSTEAD.get(str(option.name), "Give it once."),
                )
        return super().parse_args(ctx, args)

    def format_help(self, ctx: Any, formatter: Any) -> None:
        for option in self.params:
            if isinstance(option, TyperOption) and option.help:
                option.help = option.help.replace(METRIC_NAMES, ", ".join(main_names()))
        super().format_help(ctx, formatter)

    def invoke(self, ctx: Any) -> Any:
        if ctx.obj is not None:
            ctx.obj.check(ctx.params)
        return super().invoke(ctx)


_INSTEAD = {
    "metric": "Give one main metric, and the others with --require.",
    "groups": "Groups that cross each other are not independent, so give the one column whose "
    "values are. For a key of two columns, write --group A+B.",
}

COMMANDS = "gate evals rank apply plan select watch ledger demo reproduce".split()  # noqa: SIM905
"""Each is the function of that name in the file of that name."""


def app_for(arguments: Sequence[str]) -> Typer:
    """The program. If the arguments begin with a command, no other is loaded, which saves time."""
    app = Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
    app.callback()(_riskcert)
    alone = [name for name in COMMANDS if name in arguments[:1] and name != "demo"]  # It runs gate.
    for name in alone or COMMANDS:
        app.command(cls=_Command)(getattr(import_module(f"riskcert.cli.{name}"), name))
    return app


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"riskcert {riskcert.__version__}")
        raise Exit


def _riskcert(
    version: Annotated[
        bool,
        Option("--version", metavar="", callback=_show_version, help="Print the version and exit."),
    ] = False,
) -> None:
    """Prove, from a holdout sample, which updates to a model lower its population risk."""
