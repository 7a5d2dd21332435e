"""Every column of a table's rows, typed so that a copy in another format loses nothing."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce

import polars as pl

from riskcert.core.errors import InputError
from riskcert.data.parallel import ordered_map
from riskcert.io.tables import notation
from riskcert.io.tables.base import PLACE, Piece, Schema
from riskcert.io.tables.columns import Column
from riskcert.io.tables.names import Header, fold
from riskcert.io.tables.pieces import FilePiece
from riskcert.io.tables.source import FILE_STRIDE, Source
from riskcert.io.tables.table import FileTable

Retype = Callable[[pl.Series], pl.Series]

_CODE = r"^\s*(?:\+|-?0[0-9]|-?(?:9[0-9]{18}|[0-9]{20,})\s*$|[0-9]+[eE][0-9]+\s*$)"
"""Digits that a number would not keep: postal codes, telephone numbers, long ids and hashes."""


def first_source(table: FileTable, as_text: bool) -> tuple[list[str], Iterator[pl.DataFrame]]:
    """The names and rows of the first source. With `as_text`, CSV cells stay as they were typed."""
    source = table.sources[0]
    if source.where or source.opened_lists:
        raise InputError(
            f"The rows in use are not those of {source} as it was saved, so they cannot be copied.",
            "Save them as a table with a row for each item and a column for each model.",
        )
    schema: Schema = {}
    pieces = []
    for number, file in enumerate(source.files):
        own, stored = file.typed() if file.typed else (file.schema, file.pieces)
        partition, earlier = source.listing.partition(file.path), Header(schema, source)
        names, constants = {PLACE: PLACE}, {}
        for name, dtype in (own | dict.fromkeys(partition.keys() - own, pl.String())).items():
            known = name if name in schema else earlier.find(name) or name
            schema[known] = _common(schema.get(known, dtype), dtype)
            if name in own:
                names[known] = name
            else:
                constants[known] = partition[name]
        pieces += [FilePiece(piece, names, constants, number * FILE_STRIDE) for piece in stored]
    retypes: dict[str, Retype] = {n: partial(pl.Series.cast, dtype=t) for n, t in schema.items()}
    if source.files[0].separator:
        retypes |= _retypes(source, pieces, list(schema), as_text)

    def copy(piece: Piece) -> pl.DataFrame:
        frame = piece.read(list(schema))
        return pl.DataFrame([retypes[cells.name](cells) for cells in frame])

    return list(schema), map(copy, pieces)


def other_sources(table: FileTable, taken: Sequence[str]) -> dict[str, tuple[str, Retype]]:
    """The used columns that only later sources hold: for each key, its name and its conversion."""
    used = set(map(fold, taken))
    found: dict[str, tuple[str, Retype]] = {}
    for column in table.columns.values():
        source = column.source
        for key, style in column.styles() if source is not table.sources[0] else []:
            name = key.removeprefix(source.prefix)
            while key not in found and fold(name) in used:
                name = f"{source.listing.name}.{name}"
            used.add(fold(name))
            found.setdefault(key, (name, partial(_retyped, column, style)))
    return found


def _retyped(column: Column, style: notation.Style, cells: pl.Series) -> pl.Series:
    if column.integers or not column.source.is_text:
        return cells.cast(reduce(_common, column.types))
    text = cells.cast(pl.String)
    return text if style == "text" else notation.parse(text, style)


def _common(one: pl.DataType, other: pl.DataType) -> pl.DataType:
    if one == other:
        return one
    empty = [pl.DataFrame(schema={"cells": dtype}) for dtype in (one, other)]
    return pl.concat(empty, how="vertical_relaxed").dtypes[0]


def _retypes(
    source: Source, pieces: Sequence[Piece], names: list[str], as_text: bool
) -> dict[str, Retype]:
    """Conversions for the columns in which every cell is a number, a truth value or missing."""

    def visit(piece: Piece) -> list[tuple[notation.Survey, bool, bool]]:
        places, *columns = piece.read([PLACE, *names])
        return [_look(cells, places) for cells in columns]

    looks = dict(zip(names, zip(*ordered_map(visit, pieces), strict=True), strict=True))
    surveys = {name: notation.combined(seen[0] for seen in looks[name]) for name in names}
    near, separator = notation.numeric_forms(surveys.values()), source.files[0].separator
    retypes: dict[str, Retype] = {}
    for name, survey in surveys.items():
        found = notation.decide(name, survey, near, separator, source.places.describe)
        forms = survey.keys() - {"blank", "gap"}
        if found.problem or found.percent or not forms or any(seen[1] for seen in looks[name]):
            continue
        if as_text and (found.style != "comma" or forms <= {"short", "whole", "truth"}):
            continue  # Only decimal commas change, since the new columns have points.
        if forms == {"truth"}:
            retypes[name] = lambda cells: notation.parse(cells, "point").cast(pl.Boolean)
        elif all(seen[2] for seen in looks[name]):
            retypes[name] = lambda cells: cells.str.strip_chars().cast(pl.Int64, strict=False)
        else:
            retypes[name] = partial(notation.parse, style=found.style)
    return retypes


def _look(cells: pl.Series, places: pl.Series) -> tuple[notation.Survey, bool, bool]:
    """The forms of the cells; whether any is a code; whether all their numbers are integers."""
    survey = notation.survey(cells, places)[0]
    gaps = sum(survey[form].cells for form in ("blank", "gap") if form in survey)
    integers = survey.keys() <= {"blank", "gap", "short", "whole"} and (
        cells.str.strip_chars().cast(pl.Int64, strict=False).null_count() == gaps
    )
    return survey, "text" not in survey and cells.str.contains(_CODE).any(), integers
