"""What files show about rows that are not independent: copies, and unused dates and ids."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from itertools import combinations

import polars as pl

from riskcert.data.parallel import ordered_map
from riskcert.data.spelling import spelled
from riskcert.io.tables.base import Piece
from riskcert.io.tables.columns import WRITTEN_DATE, is_text, period_starts
from riskcert.io.tables.names import is_id
from riskcert.io.tables.source import FILE_STRIDE, Source

SAMPLE_ROWS = 200_000

_PERIODS = ["1d", "3d", "1w", "2w", "1mo"]
_FEW_VALUES = 50
_TELLING_ROWS = 20
"""Two files do not agree by chance on this many unusual rows."""


def copied_files(source: Source) -> tuple[str, str] | None:
    """Two files of the source that hold the same rows."""
    sizes = Counter(file.rows for file in source.files)
    given = source.listing.constants(source.files[0].path).keys() - source.files[0].schema
    keys = [source.prefix + name for name in source.names if name not in given]
    if not keys or len(source.files) < 2 or (max(sizes.values()) < 2 and not source.is_text):
        return None

    def digest(piece: Piece) -> tuple[int, int, pl.Series]:
        frame = piece.read([source.places.key, *keys])
        hashes = pl.DataFrame([_widened(frame[key]) for key in keys]).hash_rows()
        return frame[0, 0] // FILE_STRIDE, int(hashes.to_numpy().sum()), hashes[:10_000].clone()

    sums, heads = Counter[int](), dict[int, pl.Series]()
    for file, total, head in ordered_map(digest, source.pieces):
        sums[file] = (sums[file] + total) % 2**64
        heads.setdefault(file, head)
    alike: dict[int, list[int]] = {}
    for file, total in sums.items():
        alike.setdefault(total, []).append(file)
    for one, other in (pair for files in alike.values() for pair in combinations(files, 2)):
        # Scores of 0 and 1 often occur equally often in two files, but not in the same order.
        counts = heads[one].unique_counts().to_numpy()
        in_order = heads[one].equals(heads[other]) and counts.sum() - counts.max() >= _TELLING_ROWS
        if in_order or counts.size >= 5 * _TELLING_ROWS:
            return str(source.files[one].path), str(source.files[other].path)
    return None


def id_samplers(source: Source) -> dict[str, Callable[[pl.Series], pl.Series]]:
    """What to keep of each unused id while a large text file is parsed, to spare a second parse."""
    if not source.is_text or source.where or source.rows <= SAMPLE_ROWS:
        return {}
    limit = _limit(source)

    def sample(cells: pl.Series) -> pl.Series:
        hashes = cells.drop_nulls().hash()
        hashes = hashes.filter(hashes <= limit)
        return hashes.filter(hashes.is_first_distinct() | hashes.is_last_distinct())

    names = (name for name in source.plain_columns(in_lists=False) if name not in source.names)
    return {source.prefix + name: sample for name in names if is_id(name)}


def cluster_samples(source: Source, used: Collection[str]) -> dict[str, pl.DataFrame]:
    """For each unused column of ids or dates whose values repeat, some rows' places and values.

    Dates are also given by periods, under names such as `time:1d`, even if they are in use.
    A part of a composite key is an id if its values repeat equally often, as a question does over
    epochs. The tasks of a suite seldom do.
    """
    names = list(source.plain_columns(in_lists=False))
    texts = [name for name in names if is_text(source.header[name]) and not is_id(name)]
    dates = [name for name in names if source.header[name] in (pl.Date, pl.Datetime)]
    dates += [cells.name for cells in source.head(texts) if _holds_dates(cells)]
    samples: dict[str, pl.DataFrame] = {}
    for name in filter(lambda name: name in dates or (is_id(name) and name not in used), names):
        seen = source.samples.get(source.prefix + name)
        if seen is None or not _FEW_VALUES <= len(seen) == seen.n_unique():
            periods = [""] * (name not in used) + _PERIODS * (name in dates)
            samples |= _samples(source, name, periods)
    for name in sorted({*source.names} - {*used, *dates, *filter(is_id, names)}):
        parts = _samples(source, name, [""]).items()
        samples |= {k: rows for k, rows in parts if rows["value"].unique_counts().n_unique() == 1}
    return samples


def _limit(source: Source) -> int:
    """The hashes up to this one are about `SAMPLE_ROWS` of those of the rows."""
    return min(SAMPLE_ROWS * 2**64 // source.rows, 2**64 - 1)


def _widened(cells: pl.Series) -> pl.Series:
    """A type in which equal values have equal hashes."""
    return cells.cast(pl.Int128) if cells.dtype.is_integer() else cells


def _holds_dates(cells: pl.Series) -> bool:
    found = cells.drop_nulls().cast(pl.String).str.contains(WRITTEN_DATE)
    return found.sum() > len(found) / 2


def _samples(source: Source, name: str, periods: Sequence[str]) -> dict[str, pl.DataFrame]:
    """All the rows of a sample of the values; or, if those are few, a sample of all the rows."""
    limit, place = _limit(source), source.places.key

    def sample(piece: Piece) -> list[pl.DataFrame]:
        cells, places = piece.read([source.prefix + name, place])
        by_row, frames = places.hash(1) <= limit, []
        for period in periods:
            values = period_starts(cells, period) if period else cells
            by_value = (_widened(values).hash() <= limit) & values.is_not_null()
            rows = pl.DataFrame({place: places, "value": values, "all": by_value, "some": by_row})
            rows = rows.filter(by_value | by_row)
            # One very common value must not fill the memory.
            rows = rows.filter(pl.col("some") | (pl.len().over("value") < SAMPLE_ROWS // 100))
            frames.append(rows.with_columns(value=spelled(rows["value"])))
        return frames

    samples: dict[str, pl.DataFrame] = {}
    parts = ordered_map(sample, source.select(list(dict.fromkeys([*source.names, name])))[1])
    for period, frames in zip(periods, zip(*parts, strict=True), strict=True):
        rows = pl.concat(frames).unique(place, maintain_order=True)
        whole = rows.filter("all")
        many = limit < 2**64 - 1 and whole["value"].n_unique() >= _FEW_VALUES
        rows = (whole if many else rows.filter("some"))[[place, "value"]]
        repeats = rows["value"].drop_nulls().is_duplicated().any()
        if repeats and not any(rows.equals(finer) for finer in samples.values()):
            own = pl.format("row {}", place)  # A row with no value is a unit of its own.
            samples[f"{name}:{period}".rstrip(":")] = rows.with_columns(pl.coalesce("value", own))
    return samples
