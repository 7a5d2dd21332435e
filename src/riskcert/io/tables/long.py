"""Long tables, which hold a row for each model and item: each model's rows become a source."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from riskcert.core.errors import InputError
from riskcert.data.parallel import ordered_map
from riskcert.io.tables.base import Piece, Progress, counter
from riskcert.io.tables.columns import Converted, LabelReader
from riskcert.io.tables.names import Header, listed
from riskcert.io.tables.pieces import FilePiece
from riskcert.io.tables.resolve import lookup, unknown
from riskcert.io.tables.source import Source
from riskcert.io.tables.store import scatter

_MODEL = "model"


def values_of(source: Source, name: str, optional: bool = False) -> list[str]:
    """The distinct values of a column, in the order in which they first occur."""
    pieces = _with_model(source, name, (), optional)
    found = ordered_map(lambda p: p.read([_MODEL])[_MODEL].unique(maintain_order=True), pieces)
    return list(dict.fromkeys(value for values in found for value in values))


def by_model(source: Source, model: str, value: str, names: Sequence[str]) -> list[Source]:
    """A source for each of `names` that is a value of the column `model`."""
    if lookup(source, value) is None:
        unknown(value, [source])
    models = values_of(source, model)
    header, parts = Header(models, source), list[Source]()
    for name in names:
        if (found := header.find(name)) is not None:
            text = f"{found!r} in {source}"
            listing = replace(source.listing, text=text, name=name, named=True, column=value)
            parts.append(source.part(listing, len(parts) + 1, {model: [found]}))
        elif lookup(source, name) is None and "+" not in name:
            raise InputError(
                f"{name!r} is neither a column of {source} nor a model in its column {model!r}, "
                f"which holds {listed(models) or 'no rows'}.",
                "Name one of these.",
            )
    if not parts:
        raise InputError(f"No model of {source} was named.", f"Name some of {listed(models)}.")
    return parts


def split(
    source: Source, model: str, parts: Sequence[Source], names: Sequence[str], progress: Progress
) -> list[list[Piece]]:
    """The pieces of each model's source, with the columns `names`, from one pass."""
    models = list(dict.fromkeys(part.where[model][0] for part in parts))
    keys = [_MODEL, source.places.key, *(source.prefix + name for name in names)]
    buckets = scatter(
        lambda piece: piece.read(keys).filter(pl.col(_MODEL).is_in(models)),
        _with_model(source, model, names),
        pl.col(_MODEL).cast(pl.Enum(models)).to_physical(),
        counter(progress, f"Sorting {source} by model", source.rows),
    )
    found: list[list[Piece]] = []
    for part in parts:
        own = {part.prefix + name: source.prefix + name for name in names}
        own[part.places.key] = source.places.key
        pieces = buckets[models.index(part.where[model][0])].pieces
        found.append([FilePiece(piece, own) for piece in pieces])
    return found


def _with_model(
    source: Source, model: str, names: Sequence[str], optional: bool = False
) -> list[Piece]:
    if (found := source.find(model)) is None:
        unknown(model, [source])
    readers = {_MODEL: LabelReader(source.places, (source.prefix + found,), pl.String(), optional)}
    return [Converted(piece, readers) for piece in source.select([found, *names])[1]]
