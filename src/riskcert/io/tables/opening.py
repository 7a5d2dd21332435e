"""Opening the user's files and checking them."""

from collections.abc import Sequence

import numpy as np

from riskcert.core.errors import InputError
from riskcert.io.tables.base import Progress
from riskcert.io.tables.columns import check_complete
from riskcert.io.tables.join import check_unique, join
from riskcert.io.tables.notation import parse
from riskcert.io.tables.paths import list_files
from riskcert.io.tables.resolve import resolve
from riskcert.io.tables.source import Source
from riskcert.io.tables.store import Stacked
from riskcert.io.tables.table import FileTable


def open_table(
    sources: Sequence[str],
    columns: Sequence[str],
    *,
    id_column: str | None = None,
    group: str | None = None,
    claimed: Sequence[str] = (),
    progress: Progress | None = None,
) -> FileTable:
    """The rows of CSV, TSV, Parquet, JSON Lines or xlsx files, folders or globs.

    `columns` are all the names that will be asked for. A name is a column in any letter case, or a
    pattern such as `old_*` over one column for each class. Several sources are one for each model,
    joined by `id_column`; a model's predictions go by its file's stem, or by the NAME of a source
    written `NAME=PATH` or `NAME=PATH:COLUMN`. A single source's ids may repeat only with `group`.
    Columns that are `claimed` need not exist, and are never taken for a file's predictions.
    """
    names = list(dict.fromkeys(n for n in [*columns, id_column, group] if n is not None))
    listings = [list_files(str(source)) for source in sources]
    if not listings or not names:
        raise InputError("Name a file to read, and at least one of its columns.")
    if len(listings) > 1 and id_column is None:
        raise InputError(
            f"{len(listings)} files were given but no id. To join one file for each model, name "
            f"their id column with --id. If they are parts of one table, name their folder or a "
            f"pattern in quotes, such as 'part-*{listings[0].paths[0].suffix}'."
        )
    report = progress or (lambda stage, done, total: None)
    opened = [Source(listing, number, names) for number, listing in enumerate(listings)]
    meanings = resolve(opened, names, id_column, claimed)
    for source in opened:
        used = [
            column for found in meanings.values() for column in found if column.source is source
        ]
        keys = dict.fromkeys(key for column in used for key in column.keys)
        source.load([key.removeprefix(source.prefix) for key in keys], report)
        if source.is_text:
            check_complete(source, keys)
            _refuse_totals(source)
    pieces = opened[0].pieces
    if id_column is not None and len(opened) > 1:
        pieces = join(meanings[id_column], meanings, report)
    elif id_column is not None and group is None:
        check_unique(meanings[id_column][0], report)
    return FileTable(opened, {name: found[0] for name, found in meanings.items()}, pieces, report)


def _refuse_totals(source: Source) -> None:
    """Raise if the last row of a spreadsheet-sized source sums each of its columns of numbers."""
    if not source.small or source.rows < 5:
        return
    sums = 0
    for key in source.types:
        if (style := source.notation(key).style) in ("point", "comma"):
            numbers = parse(Stacked(source.pieces).read([key])[key], style).to_numpy()
            above, last = numbers[:-1], numbers[-1]
            if not np.isfinite(numbers).all() or abs(last - above.sum()) > 1e-3 * abs(last):
                return
            sums += int(np.count_nonzero(above) > 3)
    if sums > 1:
        place = source.places.locator(source.pieces[-1])(-1)
        raise InputError(f"The last row, in {place}, holds the totals of the others. Delete it.")
