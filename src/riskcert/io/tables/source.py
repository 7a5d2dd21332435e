"""One source: a file, or the files of a folder or glob one after another."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import polars as pl

from riskcert.core.errors import InputError
from riskcert.data.parallel import ordered_map
from riskcert.io.tables import notation
from riskcert.io.tables.base import PLACE, File, Held, Piece, Progress
from riskcert.io.tables.delimited import open_delimited
from riskcert.io.tables.jsonlines import open_json_lines
from riskcert.io.tables.names import find
from riskcert.io.tables.notation import Notation, Survey
from riskcert.io.tables.parquet import open_parquet
from riskcert.io.tables.paths import FileList

SMALL_CELLS = 1 << 22
"""A source is kept in memory if it has no more used cells than this, in a file of modest size."""

_SMALL_BYTES = 1 << 27
FILE_STRIDE = 1 << 40


@dataclass(frozen=True)
class Places:
    """Turns the numbers in a source's column `key` into words that find a row."""

    key: str
    files: tuple[tuple[str, str], ...]

    def describe(self, place: int) -> str:
        before, after = self.files[place // FILE_STRIDE]
        return f"{before}{place % FILE_STRIDE}{after}"

    def locator(self, piece: Piece) -> Callable[[int], str]:
        return lambda row: self.describe(piece.read([self.key])[self.key][row])


@dataclass(frozen=True)
class FilePiece:
    """A piece of one file, under the keys of its source. Other keys are the file's constants.

    Times are given in `zones`, so that an instant is one label in every file of the source.
    """

    piece: Piece
    names: Mapping[str, str]
    constants: Mapping[str, str | None]
    file: int
    zones: Mapping[str, str] = field(default_factory=dict)

    def read(self, columns: Sequence[str]) -> pl.DataFrame:
        stored = dict.fromkeys(self.names[key] for key in columns if key in self.names)
        frame = self.piece.read(list(stored) or [PLACE])
        cells = {}
        for key in columns:
            if key not in self.names:
                constant = pl.Series([self.constants.get(key)], dtype=pl.String)
                cells[key] = constant.new_from_index(0, len(frame))
            elif self.names[key] == PLACE:
                cells[key] = frame[PLACE] + self.file * FILE_STRIDE
            else:
                cells[key] = frame[self.names[key]]
                if key in self.zones and _zone(cells[key].dtype):
                    cells[key] = cells[key].dt.convert_time_zone(self.zones[key])
        return pl.DataFrame(cells)


class Source:
    """Opened files. Their columns have keys that no other source's columns share."""

    def __init__(self, listing: FileList, number: int, wanted: Sequence[str]) -> None:
        self.listing = listing
        if listing.named:
            wanted = [listing.column or name if name == listing.name else name for name in wanted]
        self.files = [_open(listing.format, path, wanted) for path in listing.paths]
        self.header = self.header_of(self.files[0])
        self.places = Places(f"{number}#", tuple(file.where for file in self.files))
        self.rows = sum(file.rows for file in self.files)
        self.prefix = f"{number}:"
        self.types: dict[str, list[pl.DataType]] = {}
        self.pieces: list[Piece] = []
        self.small = False
        self._surveys: dict[str, Survey] = {}

    def __str__(self) -> str:
        return self.listing.text

    @property
    def is_text(self) -> bool:
        return self.listing.format != "Parquet"

    def header_of(self, file: File) -> dict[str, pl.DataType]:
        constants = self.listing.partition(file.path)
        return file.schema | {name: pl.String() for name in constants if name not in file.schema}

    def load(self, names: Sequence[str], progress: Progress) -> None:
        """Get ready to read these columns. Text is surveyed, and a small source is kept."""
        self.types = {self.prefix + name: [] for name in names}
        for file in self.files:
            header = self.header_of(file)
            for name in names:
                if (found := find(name, header, file.path)) is None:
                    raise InputError(
                        f"{file.path} has no column {name!r}, which {self.files[0].path} has. "
                        f"Give all the files of {self} the same columns."
                    )
                self.types[self.prefix + name].append(header[found])
        zones = {
            key: zone
            for key, types in self.types.items()
            if (zone := next(filter(None, map(_zone, types)), None))
        }
        self.pieces = [
            replace(piece, zones=zones)
            for number, file in enumerate(self.files)
            for piece in self.keyed(number, names, file.schema, file.pieces)
        ]
        size = sum(file.path.stat().st_size for file in self.files)
        self.small = self.rows * len(names) <= SMALL_CELLS and size <= _SMALL_BYTES
        if self.small or self.is_text:
            self._read_once(progress)
        if not self.rows:
            raise InputError(f"{self} has a header but no rows. Export it again with its rows.")

    def keyed(
        self, number: int, names: Iterable[str], header: Iterable[str], pieces: Iterable[Piece]
    ) -> Iterator[FilePiece]:
        """The pieces of one file with the columns `names`, which are null if it lacks them."""
        path = self.files[number].path
        partition = self.listing.partition(path)
        stored, constants = {self.places.key: PLACE}, {}
        for name in names:
            if (found := find(name, header, path)) is not None:
                stored[self.prefix + name] = found
            elif (found := find(name, partition, path)) is not None:
                constants[self.prefix + name] = partition[found]
        return (FilePiece(piece, stored, constants, number) for piece in pieces)

    def _read_once(self, progress: Progress) -> None:
        keys = list(self.types)

        def visit(piece: Piece) -> tuple[Piece, int, dict[str, Survey]]:
            frame = piece.read([*keys, self.places.key])
            if self.is_text and len(keys) > 1:
                self._refuse_header(frame, keys)
            surveys = {key: self._survey(frame, key) for key in keys if self.is_text}
            return Held(frame) if self.small else piece, len(frame), surveys

        visits, done = [], 0
        for visited in ordered_map(visit, self.pieces):
            visits.append(visited)
            done += visited[1]
            progress(f"Opening {self}", done, self.rows if len(visits) < len(self.pieces) else done)
        self.pieces, self.rows = [piece for piece, rows, _ in visits if rows], done
        for key in keys if self.is_text else []:
            self._surveys[key] = notation.combined(surveys[key] for *_, surveys in visits)

    def _refuse_header(self, frame: pl.DataFrame, keys: Sequence[str]) -> None:
        for key in keys:
            frame = frame.filter(frame[key] == key.removeprefix(self.prefix))
            if not len(frame):
                return
        place = self.places.describe(frame[self.places.key][0])
        raise InputError(f"The header is repeated in {place}. Delete that row.")

    def _survey(self, frame: pl.DataFrame, key: str) -> Survey:
        return notation.survey(frame[key].cast(pl.String), frame[self.places.key])

    def notation(self, key: str) -> Notation:
        """How the cells of a column that is stored as text read as numbers."""

        def visit(piece: Piece) -> Survey:
            return self._survey(piece.read([key, self.places.key]), key)

        if key not in self._surveys:
            self._surveys[key] = notation.combined(ordered_map(visit, self.pieces))
        own = self._surveys[key]
        others = [self._surveys[other] for other in self.types if other != key and self.is_text]
        name, separator = key.removeprefix(self.prefix), self.files[0].separator
        return notation.decide(name, own, others, separator, self.places.describe)


def _zone(dtype: pl.DataType) -> str | None:
    return dtype.time_zone if isinstance(dtype, pl.Datetime) else None


def _open(format: str, path: Path, wanted: Sequence[str]) -> File:
    readers = {"Parquet": open_parquet, "CSV": open_delimited, "JSON Lines": open_json_lines}
    try:
        if format in readers:
            return readers[format](path, wanted)
        from riskcert.io.tables.workbook import open_workbook

        return open_workbook(path, wanted)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
