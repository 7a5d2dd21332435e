"""The options that several commands share, and what they mean."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from riskcert.core.errors import InputError
from riskcert.data.columns import Columns
from riskcert.metrics.losses import NAMES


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
        help="CSV, TSV, Parquet (a file, folder or glob), JSON Lines or xlsx. With --id, one "
        "file per model, each as PATH, NAME=PATH or NAME=PATH:COLUMN.",
    ),
]
Target = Annotated[str | None, column_option("--target", help="The true values or labels.")]
Incumbent = Annotated[str, column_option("--incumbent", help="Today's predictions.")]
Candidates = Annotated[
    list[str], column_option("--candidate", help="A new model's predictions. Repeatable.")
]
Group = Annotated[
    str | None, column_option("--group", help="The sampling unit, if rows are not independent.")
]
Slices = Annotated[
    list[str] | None,
    column_option(
        "--slice", help="Retain if any value of this column is proved worse. Repeatable."
    ),
]
Weight = Annotated[str | None, column_option("--weight", help="Each row's weight in the risk.")]
Id = Annotated[str | None, column_option("--id", help="Row ids, for joining files and the ledger.")]
Classes = Annotated[
    str | None,
    in_panel(
        "Columns",
        "--classes",
        metavar="A,B",
        help="The class labels in the order of the predictions; of two, the predicted one last.",
    ),
]

LossName = Annotated[str, rule_option("--loss", metavar="NAME", help=", ".join(NAMES) + ".")]
Blend = Annotated[
    bool, rule_option("--blend", help="Also consider blends of the candidates and the incumbent.")
]
Alpha = Annotated[
    float, rule_option("--alpha", metavar="A", help="The chance that the guarantee fails (0.05).")
]
Margin = Annotated[
    float,
    rule_option("--margin", metavar="M", help="The gain to prove; if negative, the harm allowed."),
]
RelativeMargin = Annotated[
    float | None,
    rule_option(
        "--relative-margin",
        metavar="R",
        help="A margin as a share of the incumbent's risk: -0.01 is at most 1% worse.",
    ),
]
SliceMargin = Annotated[
    float | None,
    rule_option("--slice-margin", metavar="M", help="A margin that every slice must meet."),
]

Guard = Annotated[
    bool | None,
    range_option(
        "--guard/--no-guard",
        help="Need no range: keep the incumbent where models disagree more than in the holdout. "
        "On by default for a blend with no declared range.",
    ),
]
Support = Annotated[
    tuple[float, float] | None,
    range_option("--support", metavar="LO HI", help="The range of a per-item value."),
]
MaxChange = Annotated[
    float | None,
    range_option("--max-change", metavar="C", help="The most that one row's loss can change."),
]
TargetRange = Annotated[
    tuple[float, float] | None,
    range_option("--target-range", metavar="LO HI", help="The range of the target."),
]
MaxWeight = Annotated[
    float | None, range_option("--max-weight", metavar="W", help="The largest possible weight.")
]

Json = Annotated[bool, output_option("--json", metavar=None, help="Print one JSON object.")]


def columns_of(
    target: str | None,
    incumbent: str,
    candidates: Sequence[str],
    group: str | None = None,
    slices: Sequence[str] | None = None,
    weight: str | None = None,
) -> Columns:
    if target in (incumbent, *candidates):
        raise InputError(f"{target!r} is the target, so it cannot also be a model's predictions.")
    return Columns(
        target=target,
        incumbent=incumbent,
        candidates={name: name for name in candidates},
        group=group,
        slices={name: name for name in slices or ()},
        weight=weight,
    )


def class_list(classes: str | None) -> list[str] | None:
    return None if classes is None else classes.split(",")


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[str | Path]) -> None:
    """Refuse, before any work, an output that cannot be written or would replace another file."""
    taken = set(map(os.path.realpath, inputs))
    for path in filter(None, outputs):
        real = os.path.realpath(path)
        if real in taken:
            raise InputError(f"{path} is already an input or an output. Choose another name.")
        if os.path.isdir(real) or not os.access(os.path.dirname(real), os.W_OK):
            raise InputError(
                f"Cannot write {path}. Name a file in a folder that exists and is writable."
            )
        taken.add(real)
