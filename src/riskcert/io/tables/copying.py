"""Every column of a table's rows, typed so that a copy in another format loses nothing."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import polars as pl

from riskcert.data.parallel import ordered_map
from riskcert.io.tables import notation
from riskcert.io.tables.base import Piece
from riskcert.io.tables.names import find, fold
from riskcert.io.tables.source import Source
from riskcert.io.tables.table import FileTable

Retype = Callable[[pl.Series], pl.Series]

_CODE = r"^\s*(?:\+|-?0[0-9]|-?(?:9[0-9]{18}|[0-9]{20,})\s*$|[0-9]+[eE][0-9]+\s*$)"
"""Digits that a number would not keep: postal codes, telephone numbers, long ids and hashes."""


def first_source(table: FileTable, as_text: bool) -> tuple[list[str], Iterator[pl.DataFrame]]:
    """The names and rows of the first source. With `as_text`, CSV cells stay as they were typed."""
    source = table.sources[0]
    contents = [file.typed() if file.typed else (file.schema, file.pieces) for file in source.files]
    schema: dict[str, pl.DataType] = {}
    for file, (own, _) in zip(source.files, contents, strict=True):
        for name, dtype in (source.header_of(file) | own).items():
            known = name if file is source.files[0] else find(name, schema, source) or name
            schema[known] = _common(schema.get(known, dtype), dtype)
    pieces = [
        piece
        for number, (own, stored) in enumerate(contents)
        for piece in source.keyed(number, schema, own, stored)
    ]
    retypes: dict[str, Retype] = {
        source.prefix + name: partial(pl.Series.cast, dtype=dtype) for name, dtype in schema.items()
    }
    if source.listing.format == "CSV":
        retypes |= _retypes(source, pieces, list(retypes), as_text)
    return list(schema), (_copy(piece, retypes, source.prefix) for piece in pieces)


def other_sources(table: FileTable, taken: Sequence[str]) -> dict[str, tuple[str, Retype]]:
    """The used columns that only later sources hold: for each name, its key and its conversion."""
    used = set(map(fold, taken))
    found: dict[str, tuple[str, Retype]] = {}
    for column in table.columns.values():
        source = column.source
        for key, style in column.styles() if source is not table.sources[0] else []:
            if any(key == known for known, _ in found.values()):
                continue
            name = key.removeprefix(source.prefix)
            while fold(name) in used:
                name = f"{source.listing.name}.{name}"
            used.add(fold(name))
            parsed = source.is_text and style != "text"
            found[name] = key, partial(notation.parse, style=style) if parsed else pl.Series.clone
    return found


def _common(one: pl.DataType, other: pl.DataType) -> pl.DataType:
    if one == other:
        return one
    empty = [pl.DataFrame(schema={"cells": dtype}) for dtype in (one, other)]
    return pl.concat(empty, how="vertical_relaxed").dtypes[0]


def _copy(piece: Piece, retypes: dict[str, Retype], prefix: str) -> pl.DataFrame:
    frame = piece.read(list(retypes))
    return pl.DataFrame({key.removeprefix(prefix): retypes[key](frame[key]) for key in retypes})


def _retypes(
    source: Source, pieces: Sequence[Piece], keys: list[str], as_text: bool
) -> dict[str, Retype]:
    """Conversions for the columns in which every cell is a number, a truth value or missing."""

    def visit(piece: Piece) -> dict[str, tuple[notation.Survey, bool, bool]]:
        frame = piece.read([*keys, source.places.key])
        return {key: _look(frame[key], frame[source.places.key]) for key in keys}

    visits = list(ordered_map(visit, pieces))
    surveys = {key: notation.combined(seen[key][0] for seen in visits) for key in keys}
    retypes: dict[str, Retype] = {}
    for key, survey in surveys.items():
        separator = source.files[0].separator
        found = notation.decide(key, survey, surveys.values(), separator, source.places.describe)
        forms = survey.keys() - {"blank", "gap"}
        if found.problem or not forms or any(seen[key][1] for seen in visits):
            continue
        if as_text and (found.style != "comma" or forms <= {"whole", "truth"}):
            continue  # Only decimal commas change, since the new columns have points.
        if forms == {"truth"}:
            retypes[key] = lambda cells: notation.parse(cells, "point").cast(pl.Boolean)
        elif all(seen[key][2] for seen in visits):
            retypes[key] = lambda cells: cells.str.strip_chars().cast(pl.Int64, strict=False)
        else:
            retypes[key] = partial(notation.parse, style=found.style)
    return retypes


def _look(cells: pl.Series, places: pl.Series) -> tuple[notation.Survey, bool, bool]:
    """The forms of the cells; whether any is a code; whether all their numbers are integers."""
    survey = notation.survey(cells, places)
    gaps = sum(survey[form].cells for form in ("blank", "gap") if form in survey)
    integers = survey.keys() <= {"blank", "gap", "whole"} and (
        cells.str.strip_chars().cast(pl.Int64, strict=False).null_count() == gaps
    )
    return survey, "text" not in survey and cells.str.contains(_CODE).any(), integers
