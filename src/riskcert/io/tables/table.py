"""Files as a `Table`."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from riskcert.core.errors import InputError
from riskcert.data.parallel import ordered_map
from riskcert.data.table import Chunk, Request
from riskcert.io.tables.base import Piece, Progress, counter
from riskcert.io.tables.chunks import LABEL, NUMBER, Chunker, Summarizer, in_groups
from riskcert.io.tables.columns import Column, Converted, LabelReader, NumberReader
from riskcert.io.tables.fingerprint import Hasher, digest
from riskcert.io.tables.source import Source
from riskcert.io.tables.store import Store, bucket_count, by_hash, scatter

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
        self.paths: list[Path] = [path for source in sources for path in source.listing.paths]
        self._places = tuple(source.places for source in sources)
        self._map: Mapper = ordered_map
        self._staged: dict[
            str | None, tuple[dict[str, NumberReader | LabelReader], list[Piece]]
        ] = {}

    def is_numeric(self, column: str) -> bool:
        return self._column(column).is_numeric()

    def width(self, column: str) -> int | None:
        return self._column(column).width

    def class_names(self, column: str) -> tuple[str, ...] | None:
        return self._column(column).classes

    def fold(
        self, request: Request, summarize: Callable[[Chunk], T], merge: Callable[[T, T], T]
    ) -> T:
        work = Summarizer(self.chunker(request), summarize, merge)
        return reduce(merge, self._run(work, self._prepared(request), request.stage))

    def fingerprint(self, columns: Sequence[str]) -> str:
        """A digest of these columns' values, in this order of columns.

        It is the same in any order of rows, under any column names, in any file format, and
        whether numbers are stored as integers, floats or text.
        """
        pairs = [pair for name in columns for pair in self._column(name).styles()]
        work = Hasher([key for key, _ in pairs], [style for _, style in pairs])
        return digest(self.rows, reduce(np.add, self._run(work, self.pieces, "Fingerprinting")))

    def mapped(self, mapper: Mapper) -> "FileTable":
        """The same rows, with `mapper` in place of this machine's threads."""
        table = copy.copy(self)
        table._map = mapper
        return table

    def chunker(self, request: Request) -> Chunker:
        return Chunker(request, self._places)

    def readers(self, request: Request) -> dict[str, NumberReader | LabelReader]:
        """What converts the stored columns to those of `request`."""
        labels = [*request.labels, *([] if request.group is None else [request.group])]
        readers: dict[str, NumberReader | LabelReader] = {}
        readers |= {NUMBER + name: self._column(name).numbers() for name in request.numbers}
        return readers | {LABEL + name: self._column(name).labels() for name in labels}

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

    def _prepared(self, request: Request) -> Sequence[Piece]:
        """Pieces with the columns of `request`. Parsing and grouping are done once, and kept."""
        readers, group = self.readers(request), request.group
        parsed_here = self._map is ordered_map and any(source.is_text for source in self.sources)
        if group is None and not parsed_here:
            return [Converted(piece, readers) for piece in self.pieces]
        known, staged = self._staged.get(group, ({}, []))
        if not staged or not readers.keys() <= known.keys():
            readers = known | readers
            self._staged[group] = readers, self._stage(readers, group)
        return self._staged[group][1]

    def _stage(
        self, readers: dict[str, NumberReader | LabelReader], group: str | None
    ) -> list[Piece]:
        columns = [*readers, *(places.key for places in self._places)]
        pieces, store = [Converted(piece, readers) for piece in self.pieces], Store()
        advance = counter(self.progress, "Grouping" if group else "Parsing", self.rows)
        if group is None:

            def keep(piece: Piece) -> tuple[int, Piece]:
                frame = piece.read(columns)
                return len(frame), store.put(frame)

            kept = []
            for rows, piece in ordered_map(keep, pieces):
                advance(rows)
                kept.append(piece)
            return kept
        key = LABEL + group
        width = sum(getattr(reader, "width", None) or 1 for reader in readers.values()) + 1
        bucket = by_hash(key, bucket_count(self.rows, width))
        buckets = scatter(lambda piece: piece.read(columns), pieces, bucket, advance).values()
        return list(ordered_map(lambda rows: store.put(in_groups(rows, columns, key)), buckets))
