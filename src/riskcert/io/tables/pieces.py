"""The pieces of a source: as its files hold them, and once they are checked and counted."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from riskcert.data.spelling import spelled
from riskcert.io.tables.base import PLACE, Piece, chosen
from riskcert.io.tables.parquet import ParquetPiece


@dataclass(frozen=True)
class FilePiece:
    """A piece of one file, under the keys of its source. Other keys are the file's constants.

    It holds the rows that have one of the values in `where` for each key there. Times are given in
    `zones`, so that an instant is one label in every file of the source. Its places are counted
    from `offset`, which tells the file.
    """

    piece: Piece
    names: Mapping[str, str]
    constants: Mapping[str, str | None] = field(default_factory=dict)
    offset: int = 0
    zones: Mapping[str, str] = field(default_factory=dict)
    where: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def read(self, columns: Sequence[str]) -> pl.DataFrame:
        keys = dict.fromkeys([*columns, *self.where])
        stored = dict.fromkeys(self.names[key] for key in keys if key in self.names)
        frame, cells = self.piece.read(list(stored) or [PLACE]), {}
        for key in keys:
            if key not in self.names:
                constant = pl.Series([self.constants.get(key)], dtype=pl.String)
                cells[key] = constant.new_from_index(0, len(frame))
            elif self.names[key] == PLACE and self.offset:
                cells[key] = frame[PLACE] + self.offset
            else:
                cells[key] = frame[self.names[key]]
                if key in self.zones and zone_of(cells[key].dtype):
                    cells[key] = cells[key].dt.convert_time_zone(self.zones[key])
        return chosen(matching(pl.DataFrame(cells), self.where), columns)


@dataclass(frozen=True)
class SourcePiece:
    """A piece whose column `position` counts from `start`.

    `kept` holds the columns `parsed` as numbers only, so their spelling is read again from `text`.
    """

    kept: Piece
    place: str
    position: str
    start: int = 0
    text: Piece | None = None
    parsed: frozenset[str] = frozenset()

    def read(self, columns: Sequence[str]) -> pl.DataFrame:
        piece = self.text if self.text and not self.parsed.isdisjoint(columns) else self.kept
        if self.position not in columns:
            return piece.read(columns)
        frame = piece.read(
            [column for column in columns if column != self.position] or [self.place]
        )
        positions = pl.int_range(self.start, self.start + len(frame), eager=True)
        return frame.with_columns(positions.alias(self.position))[list(columns)]

    def spelling_only(self, keys: Collection[str]) -> "SourcePiece":
        """The same rows, quicker to read if only `keys` need their spelling."""
        return replace(self, text=None) if self.parsed.isdisjoint(keys) else self


def matching(frame: pl.DataFrame, where: Mapping[str, Sequence[str]]) -> pl.DataFrame:
    """The rows that have one of the given values for each key."""
    kept = [spelled(frame[key]).fill_null("").is_in(values) for key, values in where.items()]
    return frame.filter(*kept) if kept else frame


def stated_rows(piece: Piece) -> int | None:
    """The piece's number of rows, if that is known without reading it."""
    stored = piece.piece if isinstance(piece, FilePiece) and not piece.where else None
    return stored.rows if isinstance(stored, ParquetPiece) else None


def zone_of(dtype: pl.DataType) -> str | None:
    return dtype.time_zone if isinstance(dtype, pl.Datetime) else None
