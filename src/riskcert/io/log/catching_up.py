"""Giving a watch the rows of a log that it has not counted, each exactly once."""

import re
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from riskcert.base import InputError
from riskcert.data.chunks import collected, joined
from riskcert.data.table import Request
from riskcert.decisions.gate.settings import Columns
from riskcert.decisions.watch.result import WatchDecision
from riskcert.decisions.watch.stream import Watch
from riskcert.io.log.tails import Changed, Tail, stamp_of, tail_of
from riskcert.io.tables import FileTable, Progress, open_table
from riskcert.io.tables.base import Held, Piece
from riskcert.io.tables.paths import list_files
from riskcert.io.tables.source import _FILE_STRIDE
from riskcert.io.tables.store import Stacked
from riskcert.io.watch_state import Mark

_COPIES = {"CSV": "rows.csv", "JSON Lines": "rows.jsonl", "Parquet": "rows.parquet"}


@dataclass(frozen=True, kw_only=True)
class CaughtUp:
    """`waiting` says, in words, what the log holds that cannot be counted yet."""

    decision: WatchDecision
    marks: Mapping[str, Mark]
    waiting: Sequence[str]


@dataclass(frozen=True, kw_only=True)
class Log:
    """A file, folder or glob that grows. If `complete`, its last line and group are whole."""

    source: str
    columns: Columns
    id_column: str | None = None
    complete: bool = False

    def files(self) -> tuple[str, dict[str, Path]]:
        """The format, and the files by their names within the log, with numbers in order."""
        if (folder := Path(self.source)).is_dir() and not any(folder.iterdir()):
            return "Parquet", {}
        listing = list_files(self.source)
        if listing.format not in _COPIES:
            raise InputError(
                f"A workbook cannot be watched. Save {self.source} as CSV, JSON Lines or Parquet."
            )
        names = {
            path.relative_to(listing.folder).as_posix() if listing.folder else "": path
            for path in listing.paths
        }
        return listing.format, {name: names[name] for name in sorted(names, key=_natural)}

    def catch_up(self, watch: Watch, marks: Mapping[str, Mark], progress: Progress) -> CaughtUp:
        """Update `watch` with all the rows beyond `marks`, as one batch."""
        format, files = self.files()
        if gone := sorted(marks.keys() - files.keys()):
            self._allow(f"{gone[0] or 'The file that was watched'} is no longer in {self.source}")
        marks = {name: mark for name, mark in marks.items() if name in files}
        with tempfile.TemporaryDirectory() as folder:
            tails: dict[str, Tail] = {}
            copies: dict[Path, Path] = {}
            try:
                for number, (name, path) in enumerate(files.items()):
                    mark = marks.get(name, Mark())
                    if mark.stamp != stamp_of(path.stat()):
                        # The folders are kept, since names such as day=3 are columns.
                        partition = [part for part in Path(name).parent.parts if "=" in part]
                        copy = Path(folder, f"{number:09}", *partition, _COPIES[format])
                        copy.parent.mkdir(parents=True)
                        copies[copy] = path
                        tails[name] = self._tail(path, format, mark, copy)
                return self._count(watch, marks, tails, folder, progress)
            except InputError as error:
                message = _in_the_log(str(error), copies, list(tails.values()))
                raise type(error)(message.replace(folder, self.source)) from None

    @property
    def _names(self) -> list[str]:
        return [*self.columns.names, *filter(None, [self.id_column])]

    def _tail(self, path: Path, format: str, mark: Mark, copy: Path) -> Tail:
        try:
            return tail_of(path, format, mark, copy, self._names, self.complete)
        except Changed:
            self._allow(f"{path} was rewritten, cut short or rotated since its rows were counted")
            return tail_of(path, format, Mark(), copy, self._names, self.complete)

    def _allow(self, event: str) -> None:
        if self.id_column is None:
            raise InputError(
                f"{event}, so there is no telling which rows are new. Restore it and only append. "
                "For a log that is rotated or rewritten, start a new watch with --id."
            )

    def _count(
        self,
        watch: Watch,
        marks: dict[str, Mark],
        tails: Mapping[str, Tail],
        folder: str,
        progress: Progress,
    ) -> CaughtUp:
        waiting = [f"the unfinished end of {t.path}" for t in tails.values() if t.unfinished]
        for name, tail in tails.items():
            if tail.empty:
                tail.copy.unlink(missing_ok=True)
                settled = tail.mark.size and not tail.unfinished
                marks[name] = replace(tail.mark, stamp=tail.stamp if settled else None)
        filled = [(name, tail) for name, tail in tails.items() if not tail.empty]
        tables: list[FileTable] = []
        whole, before = len(filled), None
        if filled:
            table = open_table([folder], self._names, progress=progress)
            if self.columns.group is None:
                tables = [_part(table, [piece]) for piece in table.pieces]
            elif self.complete:
                tables = [table]
            else:
                tables, place, held = _closed_groups(table, self.columns.group)
                whole, before = divmod(place, _FILE_STRIDE)
                waiting.append(f"the last {held:,} rows, whose groups may still be growing")
        decision = watch.update_from(tables, self.columns, self.id_column)
        for number, (name, tail) in enumerate(filled):
            partial = tail.counted(before) if number == whole else tail.mark
            marks[name] = tail.counted() if number < whole else partial
        marks = {name: mark for name, mark in marks.items() if mark.size}
        return CaughtUp(decision=decision, marks=marks, waiting=waiting)


def _natural(name: str) -> list[str]:
    return [part.zfill(30) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def _part(table: FileTable, pieces: Sequence[Piece]) -> FileTable:
    return FileTable(table.sources, table.columns, pieces, lambda stage, done, total: None)


def _closed_groups(table: FileTable, group: str) -> tuple[list[FileTable], int, int]:
    """The rows up to the last point that no group spans, the place of the next, and how many wait.

    The last row's group may be unfinished, and so may any whose rows mingle with it.
    """
    codes = joined(collected(table, Request(labels=(group,)))).labels[group].codes
    positions, last = np.arange(codes.size), np.zeros(codes.max() + 1, np.intp)
    np.maximum.at(last, codes, positions)
    ends = np.flatnonzero(np.maximum.accumulate(last[codes]) == positions)
    count = int(ends[-2]) + 1 if ends.size > 1 else 0
    source = table.sources[0]
    frame = Stacked(table.pieces).read([*source.types, source.places.key])
    tables = [_part(table, [Held(frame[:count])])] if count else []
    return tables, frame[source.places.key][count], codes.size - count


def _in_the_log(message: str, copies: Mapping[Path, Path], tails: Sequence[Tail]) -> str:
    """A message about the copies, in terms of the log's own files and line numbers."""
    shifts = {str(tail.copy): tail.shift for tail in tails if str(tail.copy) in message}
    for copy, shift in shifts.items():
        parts = re.split(rf"(\d+)(?= of {re.escape(copy)})", message)
        parts[1::2] = [str(int(number) + shift) for number in parts[1::2]]
        message = "".join(parts)
    for duplicate, path in copies.items():
        message = message.replace(str(duplicate), str(path))
    return message
