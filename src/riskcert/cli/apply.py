"""`riskcert apply`."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Argument

from riskcert.cli import options as o
from riskcert.cli.console import say
from riskcert.cli.holdout import HoldoutOptions
from riskcert.core.types import REAL_LINE
from riskcert.data.rows import check_range
from riskcert.data.table import Chunk, Request
from riskcert.io.progress import progress
from riskcert.io.release import load_release
from riskcert.report.phrases import describe

_PAIRING = {name: o.COLUMNS[name] for name in ("ids", "by_position")}


@o.taking(_PAIRING, without=["config"])
def apply(
    release_file: Annotated[
        Path, Argument(metavar="RELEASE", help="A release file from gate --out.")
    ],
    files: o.Files,
    out: Annotated[
        Path, o.output_option("--out", help="Where to write; the ending sets the format.")
    ],
    column: Annotated[
        str, o.output_option("--column", metavar="COL", help="The new column's name (prediction).")
    ] = "prediction",
    **options: Any,
) -> None:
    """Add the predictions of exactly what was certified to a file of new rows."""
    from riskcert.io.tables import open_table, write_rows

    release = load_release(release_file)
    o.check_outputs([out], [release_file])
    origin, given = release.origin, HoldoutOptions(files, options)
    models = list(release.weights) or [origin.incumbent]
    if release.requires_apply:
        models.insert(0, origin.incumbent)
    weight = origin.weight if release.guard and release.guard.weighted else None
    used = list(dict.fromkeys([*models, *filter(None, [weight])]))

    with progress() as shown:
        table = open_table(
            files,
            used,
            id_column=given.id_column,
            claimed=origin.columns,
            progress=shown,
            **given.layout,
        )
        headers = list(map(table.class_names, [models[0], *release.weights]))
        classes, fallbacks = headers[0] and release.served_classes(headers[0]), list[int]()
        labels = (
            not release.loss or release.loss.name == "zero_one"
        ) and not release.requires_apply
        if labels and not table.is_numeric(models[0]):
            request = Request(labels=tuple(used), stage="Applying the release")
        else:
            request = Request(numbers=tuple(used), stage="Applying the release")

        def served(chunk: Chunk) -> dict[str, Any]:
            for name, numbers in chunk.numbers.items():
                check_range(numbers, REAL_LINE, name, chunk.locate)
            values: dict[str, Any] = dict(chunk.numbers)
            values |= {name: np.array(c.levels)[c.codes] for name, c in chunk.labels.items()}
            weights = None if weight is None else values[weight]
            predictions, outside = release.serve(
                values[models[0]], values, weights, chunk.locate, headers
            )
            fallbacks.append(int(outside.sum()))
            new = {f"{column}_{name}": predictions[:, i] for i, name in enumerate(classes or ())}
            new = new or {column: predictions}
            if release.threshold is not None and not chunk.labels:
                scores = (
                    predictions
                    if predictions.ndim == 1
                    else predictions[:, release.positive_column(headers[0])]
                )
                new[f"{column}_positive"] = (scores > release.threshold).astype(np.int8)
            return new

        rows = write_rows(table, request, served, out)
    model = describe(release.weights) if release.weights else "the incumbent, which was retained"
    name = f"columns '{column}_*' serve" if classes else f"column {column!r} serves"
    say(f"Wrote {rows:,} rows to {out}. The {name} {model}.")
    if release.threshold is not None:
        say(f"The column '{column}_positive' is 1 where the score exceeds {release.threshold:g}.")
    if release.guard:
        fell = sum(fallbacks)
        say(f"The guard fell back on the incumbent in {fell:,} of them ({100 * fell / rows:.3g}%).")
