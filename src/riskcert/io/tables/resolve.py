"""From the names that the user gave to the columns of the sources."""

from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches

from riskcert.core.errors import InputError
from riskcert.io.tables.columns import Column
from riskcert.io.tables.names import classes, find, fold, is_unnamed, listed
from riskcert.io.tables.source import Source


def resolve(
    sources: Sequence[Source], names: Sequence[str], id_column: str | None, claimed: Sequence[str]
) -> dict[str, list[Column]]:
    """For each name, its column in every source that holds it."""
    meanings, known = {}, [*names, *claimed]
    for name in names:
        if name == id_column:
            found = [_lookup(source, name, known) or _unknown(name, [source]) for source in sources]
        elif model := _called(sources, name, named=True):
            found = [_prediction(model, name, known)]
        else:
            found = [column for source in sources if (column := _lookup(source, name, known))]
        meanings[name] = found or [_by_stem(sources, name, known)]
    # Patterns over the same classes give them in one order, that of the first.
    orders: dict[frozenset[str], tuple[str, ...]] = {}
    for found in meanings.values():
        for position, column in enumerate(found):
            if column.classes:
                order = orders.setdefault(frozenset(column.classes), column.classes)
                keys = tuple(column.keys[column.classes.index(label)] for label in order)
                found[position] = replace(column, keys=keys, classes=order)
    return meanings


def _lookup(source: Source, name: str, names: Sequence[str]) -> Column | None:
    if (found := find(name, source.header, source)) is not None:
        return Column(source, (source.prefix + found,))
    fits = classes(name, _unclaimed(source, names)) if "*" in name else {}
    if len(fits) == 1:
        raise InputError(
            f"The pattern {name!r} fits only {listed(fits)} in {source}, but needs a column for "
            f"each class. To use that one column, name it in full."
        )
    keys = tuple(source.prefix + column for column in fits)
    return Column(source, keys, tuple(fits.values())) if fits else None


def _unclaimed(source: Source, names: Sequence[str]) -> list[str]:
    """The columns that no name means by itself."""
    taken = set(map(fold, names))
    return [name for name in source.header if fold(name) not in taken and not is_unnamed(name)]


def _called(sources: Sequence[Source], name: str, named: bool | None = None) -> Source | None:
    found = [
        source
        for source in sources
        if fold(source.listing.name) == fold(name) and named in (None, source.listing.named)
    ]
    if len(found) > 1:
        raise InputError(
            f"{found[0]} and {found[1]} are both called {name!r}. Give each a name of its own, "
            f"as in old={found[0]} new={found[1]}."
        )
    return found[0] if found else None


def _by_stem(sources: Sequence[Source], name: str, names: Sequence[str]) -> Column:
    if len(sources) > 1 and (model := _called(sources, name)):
        return _prediction(model, name, names)
    return _unknown(name, sources)


def _prediction(source: Source, name: str, names: Sequence[str]) -> Column:
    """The column given with the source, or one called `name`, or the only one with no other use."""
    if given := source.listing.column:
        return _lookup(source, given, names) or _unknown(given, [source])
    if column := _lookup(source, name, names):
        return column
    spare = _unclaimed(source, names)
    if len(spare) == 1:
        return Column(source, (source.prefix + spare[0],))
    raise InputError(
        f"Cannot tell which column of {source} holds the predictions of {name!r}: it has "
        f"{listed(spare or source.header)}. Give the file as {name}={source}:COLUMN, or with a "
        f"pattern such as p_* for one column per class."
    )


def _unknown(name: str, sources: Sequence[Source]) -> Column:
    header = list(dict.fromkeys(column for source in sources for column in source.header))
    close = get_close_matches(name, header, 1)
    where = " or ".join(map(str, sources))
    raise InputError(
        f"There is no column {name!r} in {where}, which has {listed(header)}. "
        + (f"Did you mean {close[0]!r}?" if close else "Name one of these."),
        discreet=f"There is no column {name!r} in {where}. Check the name.",
    )
