"""Opening the user's files and checking them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import polars as pl

from riskcert.core.errors import InputError
from riskcert.data.spelling import spelled
from riskcert.io.tables import long
from riskcert.io.tables.base import Piece, Progress
from riskcert.io.tables.columns import Column, Converted, check_complete
from riskcert.io.tables.dependence import id_samplers
from riskcert.io.tables.join import join
from riskcert.io.tables.names import is_id, is_unnamed, key_parts, listed
from riskcert.io.tables.notation import holds_scores
from riskcert.io.tables.paths import Copies, list_files, stacked
from riskcert.io.tables.repeats import check_unique
from riskcert.io.tables.resolve import resolve, unknown
from riskcert.io.tables.source import Source
from riskcert.io.tables.store import Store
from riskcert.io.tables.table import FileTable
from riskcert.io.tables.totals import refuse_totals

Where = Mapping[str, Sequence[str]]


def open_table(
    sources: Sequence[str],
    columns: Sequence[str],
    *,
    id_column: str | None = None,
    by_position: bool = False,
    group: str | None = None,
    model: str | None = None,
    value: str | None = None,
    where: Where | None = None,
    scores: bool = False,
    growing: bool = False,
    optional: Collection[str] = (),
    claimed: Sequence[str] = (),
    copies: Copies | None = None,
    progress: Progress | None = None,
) -> FileTable:
    """Open files as one table, which is read a piece at a time.

    Parameters
    ----------
    sources : sequence of str
        Parquet, Feather, CSV, JSON or xlsx files, folders or globs. Several are one for each
        model. A model's predictions go by its file's stem, or by the NAME of a source written
        ``NAME=PATH`` or ``NAME=PATH:COLUMN``.
    columns : sequence of str
        All the names that will be asked for. A name is a column in any letter case, a dotted path
        into records, a pattern such as ``old_*`` over one column for each class, or a key such as
        ``store+item`` or ``time:1d``.
    id_column : str, optional
        The column or key that pairs the models' rows. It must not repeat, except in a single
        source with `group`.
    by_position : bool
        Pair the models' rows by their order, for files that have no id.
    group : str, optional
        The column or key of the sampling units.
    model, value : str, optional
        For a long table, the column that names each row's model and the one that holds its
        prediction or score. The models are then among `columns`, and the sources are stacked.
        With one source for each model, `value` alone names the column to take from each.
    where : mapping of str to sequence of str, optional
        Use only the rows that have one of the given values in each of these columns.
    scores : bool
        Read words such as PASS and FAIL as the numbers 1 and 0.
    growing : bool
        For a long table that is still being written, end before the first item that some model
        lacks. The table's `unpaired` then says which that is.
    optional : collection of str
        Columns whose cells may be empty, which are read as NaN or as the label "".
    claimed : sequence of str
        Columns that need not exist, and are never taken for a file's predictions.
    copies : mapping of Path to (Path, int), optional
        For a log that is still being written, the only files to read, in their order. Each has a
        copy to read in its place, and the number that turns the copy's lines into its own.
    progress : callable, optional
        Called with the stage, the rows done and the rows in all.

    Returns
    -------
    FileTable
        Its `rows` is the number of rows, and `fingerprint` gives a digest of some columns.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> path = pathlib.Path(tempfile.mkdtemp(), "long.csv")
    >>> _ = path.write_text("item,llm,score\\n1,a,0\\n1,b,1\\n2,a,1\\n2,b,1\\n")
    >>> open_table([str(path)], ["a", "b"], id_column="item", model="llm", value="score").rows
    2
    """
    names = list(dict.fromkeys(n for n in [*columns, id_column, group] if n is not None))
    _check_layout(sources, names, id_column, by_position, model, value)
    alone = len(sources) == 1 and model is None and group is None  # Nothing else needs memory.
    report, store = progress or (lambda stage, done, total: None), Store(shares=8 if alone else 1)
    opened, later = _opened(sources, names, model, value, where or {}, copies)
    names, whole = list(dict.fromkeys([*names, *later])), opened[0]
    if model is not None and value is not None:
        opened = long.by_model(
            whole, model, value, [n for n in names if n not in (id_column, group)]
        )
    meanings = {
        name: [replace(column, optional=name in optional, scores=scores) for column in found]
        for name, found in resolve(opened, names, id_column, claimed).items()
    }
    used = [_stored_names(source, meanings) for source in opened]
    parts: list[list[Piece]] = [[] for _ in opened]
    if model is not None:
        every = list(dict.fromkeys(name for own in used for name in own))
        parts = long.split(whole, model, opened, every, report)
    for source, own, pieces in zip(opened, used, parts, strict=True):
        _load(source, own, pieces, meanings, store, report)
    paired = len(opened) > 1
    ids = [] if id_column is None else meanings[id_column]
    for column in ids if paired or group is None or model is not None else []:
        check_unique(column, paired or model is not None, report)
    for source in opened:
        _check_cells(source, meanings)
    meant = {name: found[0] for name, found in meanings.items()}
    if not paired:
        return FileTable(opened, meant, opened[0].pieces, report)
    kept = {meant[name].keys[0]: values for name, values in later.items()}
    joined = join(ids or _positions(opened), meanings, kept, growing, report)
    if not (joined.rows or joined.unpaired):
        raise InputError("No row meets every condition.", "Loosen --where.")
    table = FileTable(opened, meant, joined.pieces, report)
    table.rows, table.unpaired = joined.rows, joined.unpaired
    return table


def model_names(
    sources: Sequence[str],
    *,
    model: str | None = None,
    where: Where | None = None,
    claimed: Sequence[str] = (),
) -> list[str]:
    """All the models that files hold, for a ranking that names none.

    Parameters
    ----------
    sources, model, where
        As in `open_table`.
    claimed : sequence of str
        The columns and keys that have other uses, such as the target and the id.

    Returns
    -------
    list of str
        The values of `model`; or else the names of several sources; or else the columns of one
        source whose first rows hold numbers, apart from those named like an id.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> path = pathlib.Path(tempfile.mkdtemp(), "wide.csv")
    >>> _ = path.write_text("id,topic,a,b\\n1,law,0,1\\n")
    >>> model_names([str(path)])
    ['a', 'b']
    """
    opened = _opened(sources, claimed, model, None, where or {})[0]
    if model is not None:
        return long.values_of(opened[0], model)
    if len(opened) > 1:
        return [source.listing.name for source in opened]
    return _number_columns(opened[0], claimed)


def _number_columns(source: Source, claimed: Sequence[str]) -> list[str]:
    taken = {source.find(part) for name in claimed for part in (name, *dict(key_parts(name)))}
    names = [n for n in source.plain_columns(in_lists=False) if n not in {*taken, *source.where}]
    names = [name for name in names if not (is_id(name) or is_unnamed(name))]
    return [cells.name for cells in source.head(names) if holds_scores(cells)]


def _check_layout(
    sources: Sequence[str],
    names: Sequence[str],
    id_column: str | None,
    by_position: bool,
    model: str | None,
    value: str | None,
) -> None:
    if not sources or not names:
        raise InputError("Name a file to read, and at least one of its columns.")
    if (model is None) != (value is None) and (value is None or len(sources) == 1):
        raise InputError(
            "A long table needs both --model and --value.",
            "Give --model the column that names the models, and --value the one with their "
            "predictions or scores.",
        )
    if by_position and id_column is not None:
        raise InputError("Rows are paired either by --id or --by-position.", "Give only one.")
    if id_column is None and not by_position and (len(sources) > 1 or model is not None):
        raise InputError(
            "Nothing says which rows of the models belong together.",
            "Name the column that identifies an item with --id, repeated if there are several.",
            "If every model has the same items in the same order, add --by-position.",
            "If the files are parts of one table, name their folder or a pattern in quotes."
            * (model is None),
        )


def _opened(
    sources: Sequence[str],
    names: Sequence[str],
    model: str | None,
    value: str | None,
    where: Where,
    copies: Copies | None = None,
) -> tuple[list[Source], Where]:
    """The sources, and the conditions that wait for the join because some lack their column."""
    listings = [list_files(str(source)) for source in sources]
    listings = [replace(listing, column=listing.column or value) for listing in listings]
    listings = listings if model is None else [stacked(listings)]
    if copies is not None:
        listings = [replace(listings[0], paths=tuple(copies), copies=copies)]
    wanted = [*names, *where, *filter(None, [model, value])]
    wanted += [part for name in names for part, _ in key_parts(name) if part != name]
    opened = [Source(listing, number, wanted) for number, listing in enumerate(listings)]
    later = {}
    for name, values in where.items():
        holders = [source for source in opened if source.find(name) is not None]
        chosen = spelled(pl.Series(values, dtype=pl.String)).fill_null("").to_list()
        for source in holders or unknown(name, opened):
            present = long.values_of(source, name, optional=True)
            if absent := [value for value in chosen if value not in present]:
                raise InputError(
                    f"No row of {source} has {absent[0]!r} in {name!r}, which holds "
                    f"{listed(present)}.",
                    "Give --where one of these.",
                )
            if len(holders) == len(opened):
                source.where = source.where | {name: chosen}
            else:
                later[name] = chosen
    return opened, later


def _stored_names(source: Source, meanings: Mapping[str, Sequence[Column]]) -> list[str]:
    own = [column for found in meanings.values() for column in found if column.source is source]
    return list({key.removeprefix(source.prefix): None for column in own for key in column.keys})


def _load(
    source: Source,
    names: Sequence[str],
    split: Sequence[Piece],
    meanings: Mapping[str, list[Column]],
    store: Store,
    progress: Progress,
) -> None:
    """Read and check a source. Each key of several parts becomes one column, also in `meanings`."""
    source.names, readers = names, {}
    samplers = id_samplers(source)
    types, pieces = source.select(names, also=samplers)
    for name, found in meanings.items():
        for index, column in enumerate(found):
            if column.source is source and column.periods:
                found[index], reader = column.as_one_key(name)
                readers[found[index].keys[0]] = reader
    types |= {key: [pl.String()] for key in readers}
    pieces = [Converted(piece, readers) if readers else piece for piece in split or pieces]
    source.load(types, pieces, store, progress, samplers)
    if not source.rows and source.where:
        raise InputError(f"No row of {source} meets every condition.", "Loosen --where.")
    if not source.rows:
        raise InputError(f"{source} has a header but no rows.", "Export it again with its rows.")
    if source.is_text:
        refuse_totals(source)


def _check_cells(source: Source, meanings: Mapping[str, Sequence[Column]]) -> None:
    own = [column for found in meanings.values() for column in found if column.source is source]
    if source.is_text:
        check_complete(
            source, {key for column in own if not column.optional for key in column.keys}
        )


def _positions(sources: Sequence[Source]) -> list[Column]:
    for source in sources:
        if source.rows != sources[0].rows:
            raise InputError(
                f"{sources[0]} has {sources[0].rows:,} rows but {source} has {source.rows:,}, so "
                f"they cannot be paired by position.",
                "Give every row an id, and name that column with --id.",
            )
        source.types[source.position] = [pl.Int64()]
    return [Column(source, (source.position,)) for source in sources]
