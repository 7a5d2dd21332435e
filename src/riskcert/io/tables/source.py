"""One source: a file, or the files of a folder or glob one after another."""

import copy
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import polars as pl

from riskcert.core.errors import InputError
from riskcert.data.parallel import ordered_map
from riskcert.io.tables import notation
from riskcert.io.tables.base import PLACE, File, Held, Piece, Progress, counter
from riskcert.io.tables.blocks import STANDARD_INPUT, TextFile
from riskcert.io.tables.delimited import open_delimited
from riskcert.io.tables.jsonlines import open_json
from riskcert.io.tables.names import HEADER_ROWS, Header
from riskcert.io.tables.nested import Steps, Unnested, fields
from riskcert.io.tables.notation import Notation, Survey
from riskcert.io.tables.parquet import open_parquet
from riskcert.io.tables.paths import FileList
from riskcert.io.tables.pieces import FilePiece, SourcePiece, stated_rows, zone_of
from riskcert.io.tables.store import Store, narrowed

SMALL_CELLS = 1 << 22
"""A source with no more used cells than this, in files of modest size, is read only once."""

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


class _Loaded(NamedTuple):
    """A piece that is ready to be read, and what its cells of text showed."""

    piece: SourcePiece
    rows: int
    surveys: Mapping[str, Survey] = {}
    integers: Collection[str] = ()
    samples: Mapping[str, pl.Series] = {}


class Source:
    """Opened files. Their columns have keys that no other source's columns share.

    `header` lists the first file's columns, and `names` those in use. `where` maps a column to
    the values of the rows to use.
    """

    def __init__(self, listing: FileList, number: int, wanted: Sequence[str]) -> None:
        if listing.named:
            wanted = [listing.column or name if name == listing.name else name for name in wanted]
        self.files = [_open(listing, path, wanted) for path in listing.paths]
        self._fields = [fields(file.schema) for file in self.files]
        self._name(listing, number)
        self._headers = list(map(Header, self._fields, listing.paths))
        partition = dict.fromkeys(listing.partition(self.files[0].path), pl.String())
        self.header = {name: found.dtype for name, found in self._fields[0].items()}
        self.header |= {name: partition[name] for name in partition if name not in self.header}
        self.rows = sum(file.rows for file in self.files)
        self.where: dict[str, Sequence[str]] = {}
        self.names: Sequence[str] = ()
        self.types: dict[str, list[pl.DataType]] = {}
        self.pieces: list[Piece] = []
        self.samples: dict[str, pl.Series] = {}
        self.small = False
        self._surveys: dict[str, Survey] = {}
        self._forms: set[str] = set()

    def _name(self, listing: FileList, number: int) -> None:
        self.listing, self.prefix, self.position = listing, f"{number}:", f"{number}@"
        self.places = Places(f"{number}#", tuple(file.where for file in self.files))

    def __str__(self) -> str:
        return self.listing.text

    @property
    def is_text(self) -> bool:
        return self.listing.format not in ("Parquet", "Feather")

    def part(self, listing: FileList, number: int, where: Mapping[str, Sequence[str]]) -> "Source":
        """Some of the rows, as a source of their own."""
        part = copy.copy(self)
        part._name(listing, number)
        part.where = self.where | dict(where)
        return part

    def find(self, name: str, file: int = 0) -> str | None:
        """The column that `name` means in one of the files: its own, or one that its path gives."""
        path = self.files[file].path
        found = self._headers[file].find(name)
        return Header(self.listing.constants(path), path).find(name) if found is None else found

    @property
    def opened_lists(self) -> set[Steps]:
        """The lists of records that give a row for each entry, because their fields are in use."""
        used = (self._fields[0].get(self.find(name) or "") for name in [*self.names, *self.where])
        return {found.within for found in used if found and found.within}

    def plain_columns(self, in_lists: bool) -> list[str]:
        """The columns of every file that hold one value for each row in use."""
        lists = {(), *(self.opened_lists if in_lists else ())}
        return [
            name
            for name, dtype in self.header.items()
            if not dtype.is_nested() and all(name in own for own in self._fields)
            if self._fields[0][name].within in lists
        ]

    def select(
        self, names: Sequence[str], also: Iterable[str] = ()
    ) -> tuple[dict[str, list[pl.DataType]], list[Piece]]:
        """The type of these columns in each file, and pieces that read them and the keys `also`."""
        keys = [*(self.prefix + name for name in [*names, *self.where]), *also]
        types: dict[str, list[pl.DataType]] = {key: [] for key in keys}
        where = {self.prefix + name: values for name, values in self.where.items()}
        zones: dict[str, str] = {}
        pieces: list[Piece] = []
        for number, (file, own) in enumerate(zip(self.files, self._fields, strict=True)):
            stored, constants = {}, {}
            for key, found in self._found(types, number):
                if found in own:
                    stored[key] = found
                else:
                    constants[key] = self.listing.constants(file.path)[found]
                types[key].append(own[found].dtype if found in own else pl.String())
                if zone := zone_of(types[key][-1]):
                    zones.setdefault(key, zone)
            paths = {name: own[name].steps for name in stored.values()}
            nested = any(len(steps) > 1 for steps in paths.values())
            stored[self.places.key] = PLACE
            for piece in file.pieces:
                rows = Unnested(piece, paths) if nested else piece
                pieces.append(
                    FilePiece(rows, stored, constants, number * FILE_STRIDE, zones, where)
                )
        return {self.prefix + name: types[self.prefix + name] for name in names}, pieces

    def head(self, names: Sequence[str]) -> pl.DataFrame:
        """The first rows of these columns, which need not be in use."""
        for piece in self.select([*self.names, *names])[1] if names else ():
            if len(frame := piece.read([self.prefix + name for name in names])):
                return frame[:HEADER_ROWS].rename(lambda key: key.removeprefix(self.prefix))
        return pl.DataFrame()

    def _found(self, keys: Iterable[str], file: int) -> Iterator[tuple[str, str]]:
        for key in keys:
            if (found := self.find(name := key.removeprefix(self.prefix), file)) is None:
                raise InputError(
                    f"{self.files[file].path} has no column {name!r}, which {self.files[0].path} "
                    f"has.",
                    f"Give all the files of {self} the same columns.",
                )
            yield key, found

    def load(
        self,
        types: dict[str, list[pl.DataType]],
        pieces: Sequence[Piece],
        store: Store,
        progress: Progress,
        samplers: Mapping[str, Callable[[pl.Series], pl.Series]],
    ) -> None:
        """Get ready to read these columns. Only large typed files are left to be read later.

        Of each further column in `samplers`, only what its function returns is kept, in `samples`.
        """
        paths = (self.listing.stored(file.path)[0] for file in self.files)
        size = sum(path.stat().st_size for path in paths if path != STANDARD_INPUT)
        self.small = self.rows * len(types) <= SMALL_CELLS and size <= _SMALL_BYTES
        keys, place = list(types), self.places.key

        def visit(piece: Piece) -> _Loaded:
            own = SourcePiece(piece, place, self.position)
            if not (self.small or self.is_text):
                return _Loaded(own, stated_rows(piece) or len(piece.read([place])))
            frame = piece.read([*keys, place, *samplers])
            if not self.is_text:
                return _Loaded(replace(own, kept=store.put(frame)), len(frame))
            surveys, cells = {}, {place: frame[place]}
            for key in keys:
                surveys[key], cells[key] = notation.survey(frame[key], frame[place])
            if len(keys) > 1 and all("text" in found for found in surveys.values()):
                self._refuse_header(frame, keys)
            kept = narrowed(pl.DataFrame(cells))
            if floats := [key for key in keys if kept[key].dtype.is_float()]:
                text = Held(kept.with_columns(frame[floats])) if self.small else piece
                own = replace(own, text=text, parsed=frozenset(floats))
            samples = {key: sampler(frame[key]) for key, sampler in samplers.items()}
            integers = {key for key in keys if kept[key].dtype.is_integer()}
            own = replace(own, kept=store.put(kept))
            return _Loaded(own, len(frame), surveys, integers, samples)

        advance = counter(progress, f"Opening {self}", self.rows)
        self.pieces, rows, parts = [], 0, []
        for part in ordered_map(visit, pieces):
            advance(part.rows)
            if part.rows:
                self.pieces.append(replace(part.piece, start=rows))
                rows += part.rows
                parts.append(part)
        # The samplers were sized by the number of lines, which may be more than that of rows.
        self.samples = {
            key: pl.concat(part.samples[key] for part in parts)
            for key in samplers
            if rows == self.rows
        }
        self.types, self.rows, self._surveys = types, rows, {}
        for key in keys if self.is_text else []:
            self._surveys[key] = notation.combined(part.surveys[key] for part in parts)
            if all(key in part.integers for part in parts):
                self.types[key] = [pl.Int64()]
        self._forms = notation.numeric_forms(self._surveys.values())

    def _refuse_header(self, frame: pl.DataFrame, keys: Sequence[str]) -> None:
        frame = frame.filter(*[frame[key] == key.removeprefix(self.prefix) for key in keys[:100]])
        if len(frame):
            where = self.places.describe(frame[self.places.key][0])
            raise InputError(f"The header is repeated in {where}.", "Delete that row.", where=where)

    def notation(self, key: str) -> Notation:
        """How the cells of a column that is stored as text read as numbers."""

        def visit(piece: Piece) -> Survey:
            cells, places = piece.read([key, self.places.key])
            return notation.survey(cells.cast(pl.String), places)[0]

        if key not in self._surveys:
            self._surveys[key] = notation.combined(ordered_map(visit, self.pieces))
        name, separator = key.removeprefix(self.prefix), self.files[0].separator
        return notation.decide(
            name, self._surveys[key], self._forms, separator, self.places.describe
        )


def _open(listing: FileList, path: Path, wanted: Sequence[str]) -> File:
    format, (stored, shift) = listing.format, listing.stored(path)
    try:
        if format in ("Parquet", "Feather"):
            return open_parquet(path, wanted, format, stored)
        if format == "xlsx":
            from riskcert.io.tables.workbook import open_workbook

            return open_workbook(path, wanted)
        text = TextFile(path, stored, shift)
        if format == "CSV" and (path.suffix or not text.head[0].startswith((b"{", b"["))):
            return open_delimited(path, wanted, text)
        return open_json(path, text)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
