"""From the names that the user gave to the columns of the sources."""

from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches
from typing import NoReturn

from riskcert.core.errors import InputError
from riskcert.data.frames import class_order
from riskcert.io.tables.columns import Column
from riskcert.io.tables.names import classes, fold, is_unnamed, key_parts, listed
from riskcert.io.tables.source import Source


def resolve(
    sources: Sequence[Source], names: Sequence[str], id_column: str | None, claimed: Sequence[str]
) -> dict[str, list[Column]]:
    """For each name, its column in every source that holds it."""
    meanings, known = {}, [*names, *claimed]
    known += [part for name in known for part, _ in key_parts(name)]
    for name in names:
        if name == id_column:
            found = [lookup(source, name, known) or unknown(name, [source]) for source in sources]
        elif model := _called(sources, name, named=True):
            found = [_prediction(model, name, known)]
        else:
            found = [column for source in sources if (column := lookup(source, name, known))]
        meanings[name] = found or [_by_stem(sources, name, known)]
    # Patterns over the same classes give them in one order, that of the first.
    first = next((c.classes for found in meanings.values() for c in found if c.classes), ())
    for name, found in meanings.items():
        for position, column in enumerate(found):
            if column.classes and (order := class_order(column.classes, first, repr(name))):
                keys = tuple(column.keys[index] for index in order)
                found[position] = replace(column, keys=keys, classes=first)
    return meanings


def lookup(source: Source, name: str, names: Sequence[str] = ()) -> Column | None:
    """A column of that name, or else the parts of a key, or else the columns that fit a pattern."""
    if (found := source.find(name)) is not None:
        return Column(source, (source.prefix + found,))
    parts = [(source.find(part), period) for part, period in key_parts(name) if part]
    if parts and all(part is not None for part, _ in parts):
        keys = tuple(f"{source.prefix}{part}" for part, _ in parts)
        return Column(source, keys, periods=tuple(period for _, period in parts))
    fits = classes(name, _unclaimed(source, names)) if "*" in name else {}
    if len(fits) == 1:
        raise InputError(
            f"The pattern {name!r} fits only {listed(fits)} in {source}, but needs a column for "
            f"each class.",
            "To use that one column, name it in full.",
        )
    keys = tuple(source.prefix + column for column in fits)
    return Column(source, keys, tuple(fits.values())) if fits else None


def _unclaimed(source: Source, names: Sequence[str]) -> list[str]:
    """The columns that no name means by itself."""
    taken = set(map(fold, [*names, *source.where]))
    return [name for name in source.header if fold(name) not in taken and not is_unnamed(name)]


def _called(sources: Sequence[Source], name: str, named: bool | None = None) -> Source | None:
    found = [source for source in sources if named in (None, source.listing.named)]
    found = [source for source in found if source.listing.name == name] or [
        source for source in found if fold(source.listing.name) == fold(name)
    ]
    if len(found) > 1:
        raise InputError(
            f"{found[0]} and {found[1]} are both called {name!r}.",
            f"Give each a name of its own, as in old={found[0]} new={found[1]}.",
        )
    return found[0] if found else None


def _by_stem(sources: Sequence[Source], name: str, names: Sequence[str]) -> Column:
    model = _called(sources, name) if len(sources) > 1 else None
    return _prediction(model or unknown(name, sources), name, names)


def _prediction(source: Source, name: str, names: Sequence[str]) -> Column:
    """The column given with the source, or one called `name`, or the only one with no other use."""
    if given := source.listing.column:
        return lookup(source, given, names) or unknown(given, [source])
    if column := lookup(source, name, names):
        return column
    spare = _unclaimed(source, names)
    if len(spare) == 1:
        return Column(source, (source.prefix + spare[0],))
    raise InputError(
        f"Cannot tell which column of {source} holds the predictions of {name!r}: it has "
        f"{listed(spare or source.header)}.",
        f"Give the file as {name}={source}:COLUMN, or with a pattern such as p_* for one column "
        f"per class.",
    )


def unknown(name: str, sources: Sequence[Source]) -> NoReturn:
    """Raise the error for a name that no source has, which names the part of a key at fault."""
    header = list(dict.fromkeys(column for source in sources for column in source.header))
    lacking = [p for p, _ in key_parts(name) if all(s.find(p) is None for s in sources)]
    name = lacking[0] if len(lacking) == 1 else name
    close = [column for column in header if fold(column).startswith(f"{fold(name)}.")]
    close = close or get_close_matches(name, header, 1)
    where = " or ".join(dict.fromkeys(map(str, sources)))
    raise InputError(
        f"There is no column {name!r} in {where}, which has {listed(header)}.",
        f"Did you mean {close[0]!r}?" if close else "Name one of these.",
        discreet=f"There is no column {name!r} in {where}. Check the name.",
    )
