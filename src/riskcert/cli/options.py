"""The options that several commands share. Each is declared once, here."""

import inspect
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any, TypeVar

from typer import Argument, Option

from riskcert.cli.config import read_config
from riskcert.core.errors import InputError

METRIC_NAMES = "{metrics}"
"""In an option's help, this stands for the list of metrics, which takes many imports to make."""

F = TypeVar("F", bound=Callable[..., None])
REQUIRED = inspect.Parameter.empty


def in_panel(panel: str, *flags: str, help: str, metavar: str | None = None) -> Any:
    shown = metavar or ""  # Otherwise a switch is listed with a type, as if it took a value.
    return Option(*flags, help=help, metavar=shown, rich_help_panel=panel, show_default=False)


def reuse_option(*flags: str, help: str, metavar: str | None = None) -> Any:
    return in_panel("Reusing a holdout", *flags, help=help, metavar=metavar)


def column_option(*flags: str, help: str) -> Any:
    return in_panel("Columns", *flags, help=help, metavar="COL")


def rule_option(*flags: str, help: str, metavar: str | None = None) -> Any:
    return in_panel("What to prove", *flags, help=help, metavar=metavar)


def range_option(*flags: str, help: str, metavar: str | None = None) -> Any:
    return in_panel("Ranges (never take one from the sample)", *flags, help=help, metavar=metavar)


def output_option(*flags: str, help: str, metavar: str | None = "FILE") -> Any:
    return in_panel("Output", *flags, help=help, metavar=metavar)


Files = Annotated[
    list[str],
    Argument(
        metavar="FILE",
        help="Parquet, Feather, CSV, TSV, JSON or xlsx: a file, a folder, a glob, or - for "
        "standard input. With --id, one file per model: PATH, NAME=PATH or NAME=PATH:COLUMN.",
    ),
]
Json = Annotated[bool, output_option("--json", metavar=None, help="Print one JSON object.")]

Declared = dict[str, tuple[Any, Any, Any]]
"""Each option's type, declaration and default, under the name of its argument in Python."""

COLUMNS: Declared = {
    "incumbent": (str, column_option("--incumbent", help="Today's predictions."), REQUIRED),
    "candidates": (
        list[str],
        column_option("--candidate", help="A new model's predictions. Repeatable."),
        REQUIRED,
    ),
    "y": (str | None, column_option("--target", help="The true values or labels."), None),
    "groups": (
        str | None,
        column_option(
            "--group",
            help="The sampling unit, if rows are not independent. A+B is one key of two columns, "
            "and COL:1d makes blocks of time.",
        ),
        None,
    ),
    "slices": (
        list[str] | None,
        column_option(
            "--slice", help="Retain if any value of this column looks worse. Repeatable."
        ),
        None,
    ),
    "sample_weight": (str | None, column_option("--weight", help="Each row's weight."), None),
    "per": (
        str | None,
        column_option("--per", help="Divide the values' sum by this column's, such as words."),
        None,
    ),
    "strata": (
        str | None,
        column_option("--strata", help="Parts of fixed size that weigh equally, such as tasks."),
        None,
    ),
    "ids": (
        list[str] | None,
        column_option(
            "--id", help="Row ids, for joins and the ledger. Repeat it for a composite key."
        ),
        None,
    ),
    "by_position": (
        bool,
        in_panel(
            "Columns", "--by-position", help="Pair the models' rows by their order, not by id."
        ),
        False,
    ),
    "model_column": (
        str | None,
        column_option(
            "--model",
            help="In a long table, the column that names each row's model. 'file' and 'folder' "
            "take the name from the path.",
        ),
        None,
    ),
    "value_column": (
        str | None,
        column_option("--value", help="In a long table, the column of predictions or scores."),
        None,
    ),
    "where": (
        list[str] | None,
        in_panel("Columns", "--where", metavar="COL=VALUE", help="Use only such rows. Repeatable."),
        None,
    ),
    "classes": (
        str | None,
        in_panel(
            "Columns",
            "--classes",
            metavar="A,B",
            help="The labels in the order of the predictions. For two, give NEGATIVE,POSITIVE.",
        ),
        None,
    ),
    "positive": (
        str | None,
        in_panel(
            "Columns",
            "--positive",
            metavar="LABEL",
            help="Of two classes, the one that the predictions are for.",
        ),
        None,
    ),
}
SETTINGS: Declared = {
    "metric": (
        str | None,
        rule_option(
            "--metric",
            "--loss",
            metavar="NAME",
            help=f"The main metric: {METRIC_NAMES}.",
        ),
        None,
    ),
    "require": (
        list[str] | None,
        rule_option(
            "--require",
            metavar="TEXT",
            help="A further demand, such as 'recall >= incumbent - 0.01' or "
            "'brier <= incumbent * 1.02 for each region'. Repeatable.",
        ),
        None,
    ),
    "show": (
        list[str] | None,
        rule_option("--show", metavar="NAME", help="A metric to show as an estimate. Repeatable."),
        None,
    ),
    "threshold": (
        list[str] | None,
        rule_option(
            "--threshold",
            metavar="[NAME=]T",
            help="A row is positive when its score exceeds T (0.5). Repeat it "
            "with each model's name.",
        ),
        None,
    ),
    "alpha": (
        float,
        rule_option("--alpha", metavar="A", help="The chance that the guarantee fails (0.05)."),
        0.05,
    ),
    "margin": (
        float,
        rule_option(
            "--margin", metavar="M", help="The gain to prove; if negative, the harm allowed."
        ),
        0.0,
    ),
    "relative_margin": (
        float | None,
        rule_option(
            "--relative-margin",
            metavar="R",
            help="A margin as a share of the incumbent's value: -0.01 is at most 1% worse.",
        ),
        None,
    ),
    "slice_margin": (
        float | None,
        rule_option("--slice-margin", metavar="M", help="A margin that every slice must meet."),
        None,
    ),
    "blend": (
        bool,
        rule_option("--blend", help="Also consider blends of the candidates and the incumbent."),
        False,
    ),
    "average": (
        str | None,
        rule_option(
            "--average",
            metavar="rows|groups",
            help="With --group: pool all rows, or weigh groups equally.",
        ),
        None,
    ),
    "accept": (
        list[str] | None,
        rule_option(
            "--accept", metavar="CHECK", help="Vouch for data that fails this check. Repeatable."
        ),
        None,
    ),
    "trim": (
        bool,
        range_option(
            "--trim",
            help="Need no range: leave the worst 5/n or so of the population out of the claim.",
        ),
        False,
    ),
    "guard": (
        bool | None,
        range_option(
            "--guard/--no-guard",
            help="Need no range: keep the incumbent where models disagree more than in the "
            "holdout. On by default for a blend with no declared range.",
        ),
        None,
    ),
    "support": (
        tuple[float, float] | None,
        range_option("--support", metavar="LO HI", help="The range of a row's loss or score."),
        None,
    ),
    "max_change": (
        float | None,
        range_option("--max-change", metavar="C", help="The most that one row's loss can change."),
        None,
    ),
    "target_range": (
        tuple[float, float] | None,
        range_option("--target-range", metavar="LO HI", help="The range of the target."),
        None,
    ),
    "max_weight": (
        float | None,
        range_option("--max-weight", metavar="W", help="The largest possible weight."),
        None,
    ),
    "max_per": (
        float | None,
        range_option("--max-per", metavar="N", help="The largest possible value of --per."),
        None,
    ),
    "max_group_size": (
        int | None,
        range_option(
            "--max-group-size", metavar="N", help="The largest possible group, for --average rows."
        ),
        None,
    ),
}
PROXY: Declared = {
    "proxy": (
        list[str] | None,
        in_panel(
            "Labelling",
            "--proxy",
            metavar="MODEL=COL",
            help="A judge's scores of that model on every item. The model's own column then holds "
            "people's scores on a random few. Give it for each model.",
        ),
        None,
    )
}
MODELS_IF_NO_SELECTION: Declared = {
    name: (COLUMNS[name][0] | None, COLUMNS[name][1], None) for name in ("incumbent", "candidates")
}
"""For commands that may find the models in a selection's state file instead."""
_CONFIG = Option(
    "--config",
    metavar="FILE",
    help="Read options from a TOML file. Flags override it.",
    is_eager=True,
    callback=read_config,
    rich_help_panel="What to prove",
    show_default=False,
)


def taking(*groups: Declared, without: Iterable[str] = ()) -> Callable[[F], F]:
    """Give a command these options, and --config. It receives them in its `**options`."""

    def extend(command: F) -> F:
        declared = {name: each for group in groups for name, each in group.items()}
        declared["config"] = (Path | None, _CONFIG, None)
        keyword = inspect.Parameter.KEYWORD_ONLY
        own = inspect.signature(command).parameters.values()
        shared = (
            inspect.Parameter(name, keyword, annotation=Annotated[kind, option], default=default)
            for name, (kind, option, default) in declared.items()
            if name not in without
        )
        parameters = [*shared, *(p.replace(kind=keyword) for p in own if p.kind != p.VAR_KEYWORD)]
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {each.name: each.annotation for each in parameters}
        return command

    return extend


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[str | Path]) -> None:
    """Refuse, before any work, an output that cannot be written or would replace another file."""
    taken = set(map(os.path.realpath, inputs))
    for path in filter(None, outputs):
        real = os.path.realpath(path)
        if real in taken:
            raise InputError(f"{path} is already an input or an output.", "Choose another name.")
        if os.path.isdir(real) or not os.access(os.path.dirname(real), os.W_OK):
            raise InputError(
                f"Cannot write {path}.", "Name a file in a folder that exists and is writable."
            )
        taken.add(real)
