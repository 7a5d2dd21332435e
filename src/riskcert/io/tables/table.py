"""Files as a `Table`."""

import copy
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial, reduce
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import polars as pl

from riskcert.core.errors import InputError
from riskcert.data.parallel import ordered_map
from riskcert.data.table import Chunk, Request
from riskcert.io.tables import dependence
from riskcert.io.tables.base import Held, Piece, Progress, Stacked, counter
from riskcert.io.tables.chunks import LABEL, NUMBER, Chunker
from riskcert.io.tables.columns import Column, Converted, LabelReader, Reader
from riskcert.io.tables.fingerprint import Hasher, digest
from riskcert.io.tables.pieces import SourcePiece
from riskcert.io.tables.source import Source
from riskcert.io.tables.store import bucket_count, by_hash, scatter

T = TypeVar("T")

Mapper = Callable[[Callable[[Piece], Any], Sequence[Piece]], Iterable[Any]]
"""Applies a function to each piece, anywhere, and gives the results in order."""


class FileTable:
    """The rows of files, read in pieces so that memory stays bounded. See `open_table`.

    `rows` is their number, `paths` lists every file, and `pieces` holds the stored columns.
    """

    def __init__(
        self,
        sources: Sequence[Source],
        columns: Mapping[str, Column],
        pieces: Sequence[Piece],
        progress: Progress,
    ) -> None:
        self.sources, self.columns, self.pieces, self.progress = sources, columns, pieces, progress
        self.rows = sources[0].rows
        self.paths: list[Path] = list({p: None for s in sources for p in s.listing.paths})
        self.unpaired: InputError | None = None
        self._places = tuple(source.places for source in sources)
        self._map: Mapper = ordered_map
        self._spelt: set[str] = set()  # The stored columns that have been read as labels.
        self._grouped: dict[str, tuple[dict[str, Reader], Sequence[Piece]]] = {}

    def is_numeric(self, column: str) -> bool:
        return self._column(column).is_numeric()

    def is_typed_as_text(self, column: str) -> bool:
        """Whether a format with types stores the column as text, even if it holds numerals."""
        found = self._column(column)
        return not found.source.is_text and pl.String in found.types

    def width(self, column: str) -> int | None:
        return self._column(column).width

    def class_names(self, column: str) -> tuple[str, ...] | None:
        return self._column(column).classes

    def origin(self, column: str) -> Hashable:
        """Equal for two names if they mean the same stored cells."""
        found = self._column(column)
        source, names = found.source, frozenset(key.split(":", 1)[1] for key in found.keys)
        where = frozenset((name, *values) for name, values in source.where.items())
        return frozenset(path.resolve() for path in source.listing.paths), where, names

    def fold(
        self, request: Request, summarize: Callable[[Chunk], T], merge: Callable[[T, T], T]
    ) -> T:
        work = partial(self.chunker(request).fold, summarize, merge)
        return reduce(merge, self._run(work, self.converted(request), request.stage))

    def fingerprint(self, columns: Sequence[str]) -> str:
        """A digest of these columns' values, in this order of columns.

        It is the same in any order of rows, under any column names, in any file format, and
        whether numbers are stored as integers, floats or text.

        Parameters
        ----------
        columns : sequence of str
            Some of the names that were given to `open_table`.

        Returns
        -------
        str
            32 hexadecimal digits.
        """
        pairs = [pair for name in columns for pair in self._column(name).styles()]
        work = Hasher([key for key, _ in pairs], [style for _, style in pairs])
        return digest(self.rows, reduce(np.add, self._run(work, self.pieces, "Fingerprinting")))

    def excerpt(self) -> "tuple[FileTable, int] | None":
        """One piece in about 32, evenly spread, and the number of rows in the whole table."""
        if (count := len(self.pieces)) < 8:
            return None
        table, step = copy.copy(self), count // max(round(count / 32), 1)
        table.pieces, table._grouped = self.pieces[step // 2 :: step], {}
        table.progress = lambda stage, done, total: None
        return table, self.rows

    def mapped(self, mapper: Mapper) -> "FileTable":
        """The same rows, with `mapper` in place of this machine's threads."""
        table = copy.copy(self)
        table._map = mapper
        return table

    def copied_files(self) -> tuple[str, str] | None:
        """Two files that hold the same rows, if there are any."""
        return next(filter(None, map(dependence.copied_files, self.sources)), None)

    def cluster_columns(self) -> list[str]:
        """The unused columns of ids or dates whose values repeat, and periods such as `time:1d`."""
        return list(self._samples)

    def sampled_by(self, name: str) -> "FileTable":
        """A sample in memory that also has `name`, which is one of `cluster_columns`."""
        source, sample = self._samples[name]
        place, key = source.places.key, f"{source.prefix}\x1f{name}"
        keys = [key for column in self.columns.values() for key in column.keys]
        keys += [self.sources[0].position, *(places.key for places in self._places)]
        keys = list(dict.fromkeys(keys))
        sample = sample.rename({"value": key})

        def among(piece: Piece) -> Piece:
            return Held(piece.read(keys).join(sample, on=place, maintain_order="left"))

        rows = Held(Stacked(list(ordered_map(among, self._read_by({})))).read([*keys, key]))
        source.types[key] = [pl.String()]
        columns = {**self.columns, name: Column(source, (key,))}
        table = FileTable(self.sources, columns, [rows], lambda stage, done, total: None)
        table.rows = len(rows.frame)
        return table

    @cached_property
    def _samples(self) -> dict[str, tuple[Source, pl.DataFrame]]:
        used = {key.split(":", 1)[1] for column in self.columns.values() for key in column.keys}
        found: dict[str, tuple[Source, pl.DataFrame]] = {}
        for source in self.sources:
            samples = dependence.cluster_samples(source, used)
            found |= {name: (source, sample) for name, sample in samples.items()}
            used |= set(source.header)
        return found

    def chunker(self, request: Request) -> Chunker:
        return Chunker(request, self._places, self.sources[0].position)

    def converted(self, request: Request) -> Sequence[Piece]:
        """Pieces with the columns of `request`. Rows are sorted into groups once, and kept."""
        readers: dict[str, Reader] = {
            NUMBER + name: self._column(name).numbers() for name in request.numbers
        }
        readers |= {LABEL + n: replace(self._column(n).labels(), few=True) for n in request.labels}
        if request.group is None:
            return self._read_by(readers)
        readers[LABEL + request.group] = self._column(request.group).labels()
        known, buckets = self._grouped.get(request.group, ({}, []))
        if not readers.keys() <= known.keys():
            readers = known | readers
            keys = [*readers, self.sources[0].position, *(places.key for places in self._places)]
            width = sum(getattr(reader, "width", None) or 1 for reader in readers.values()) + 1
            bucket = by_hash(LABEL + request.group, bucket_count(self.rows, width))
            advance = counter(self.progress, "Grouping", self.rows)
            found = scatter(lambda p: p.read(keys), self._read_by(readers), bucket, advance)
            self._grouped[request.group] = readers, (buckets := list(found.values()))
        return buckets

    def _read_by(self, readers: Mapping[str, Reader]) -> list[Piece]:
        self._spelt |= {
            key for r in readers.values() if isinstance(r, LabelReader) for key in r.keys
        }
        return [
            Converted(p.spelling_only(self._spelt) if isinstance(p, SourcePiece) else p, readers)
            for p in self.pieces
        ]

    def _column(self, name: str) -> Column:
        if name not in self.columns:
            raise InputError(f"Column {name!r} was not among those given to open_table.")
        return self.columns[name]

    def _run(
        self, work: Callable[[Piece], tuple[int, T]], pieces: Sequence[Piece], stage: str
    ) -> Iterator[T]:
        advance = counter(self.progress, stage, self.rows)
        for rows, result in self._map(work, pieces):
            advance(rows)
            yield result
