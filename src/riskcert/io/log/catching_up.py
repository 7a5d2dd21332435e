"""Giving a watch the rows of a log that it has not counted, each exactly once."""

import json
import re
import tempfile
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from riskcert.core.errors import InputError
from riskcert.data.columns import Columns
from riskcert.data.hashing import Words
from riskcert.io.log import counting
from riskcert.io.log.tails import Tail, stamp_of, tail_of
from riskcert.io.tables import FileTable, Progress, open_table
from riskcert.io.tables.paths import list_files
from riskcert.io.watch_format import Mark
from riskcert.watching.decision import WatchDecision
from riskcert.watching.watch import Watch

_COPIES = {"CSV": "rows.csv", "JSON Lines": "rows.jsonl", "Parquet": "rows.parquet"}
_LAYOUT = "layout\x1f"
"""Begins the name of a mark that stands for no file, and keeps the layout of the log."""

_PAUSE, _TRIES = 0.5, 120
"""A file that seems faulty is read again if it changes within the pause, in seconds."""


class _Changed(InputError):
    """The log no longer holds what was counted."""


@dataclass(frozen=True, kw_only=True)
class CaughtUp:
    """`waiting` says, in words, what the log holds that cannot be counted yet."""

    decision: WatchDecision
    marks: Mapping[str, Mark]
    waiting: Sequence[str]


@dataclass(frozen=True, kw_only=True)
class Log:
    """A file, folder or glob that grows. If `complete`, its last line and group are whole.

    `layout` and `scores` are arguments of `open_table`, for a long table or a choice of rows.
    """

    source: str
    columns: Columns
    id_column: str | None = None
    complete: bool = False
    layout: Mapping[str, Any] = field(default_factory=dict)
    scores: bool = False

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
        """Update `watch` with all the rows beyond `marks`, as one batch.

        A file that is caught while it is being written anew looks cut short, so it gets time.
        """
        layout = [_LAYOUT + json.dumps(self.layout, sort_keys=True)] * bool(self.layout)
        if marks and layout != [name for name in marks if name.startswith(_LAYOUT)]:
            raise InputError(
                "This watch began with another --model, --value or --where.",
                "Keep to the first, or start a new watch on new rows.",
            )
        if layout:
            return self._read_whole(watch, dict.fromkeys(layout, Mark()), progress)
        for _ in range(_TRIES):
            stamps = self._stamps()
            try:
                return self._read(watch, marks, progress)
            except _Changed:
                time.sleep(_PAUSE)
                if stamps == self._stamps():
                    raise
        return self._read(watch, marks, progress)

    def _stamps(self) -> list[tuple[int, int]]:
        return [stamp_of(path.stat()) for path in self.files()[1].values()]

    def _read(self, watch: Watch, marks: Mapping[str, Mark], progress: Progress) -> CaughtUp:
        format, files = self.files()
        if gone := [name for name, mark in marks.items() if mark.rows and name not in files]:
            self._allow(f"{gone[0] or 'The file that was watched'} is no longer in {self.source}")
        # Files that were seen before come first, whatever their names: they are older.
        marks = {name: marks.get(name, Mark()) for name in [*marks, *files] if name in files}
        with tempfile.TemporaryDirectory() as folder:
            tails: dict[str, Tail] = {}
            copies: dict[Path, Path] = {}
            try:
                for number, (name, mark) in enumerate(marks.items()):
                    if mark.stamp != stamp_of((path := files[name]).stat()):
                        # The folders are kept, since names such as day=3 are columns.
                        partition = [level for level in Path(name).parent.parts if "=" in level]
                        copy = Path(folder, f"{number:09}", *partition, _COPIES[format])
                        copy.parent.mkdir(parents=True)
                        copies[copy] = path
                        tails[name] = tail_of(path, format, mark, copy, self._names, self.complete)
                return self._count(watch, marks, tails, folder, progress)
            except InputError as error:
                message = _in_the_log(str(error), copies, list(tails.values()))
                raise type(error)(message.replace(folder, self.source)) from None

    def _read_whole(self, watch: Watch, marks: dict[str, Mark], progress: Progress) -> CaughtUp:
        """Where lines are not rows, the whole log is read, and its ids tell which rows are new."""
        if self.id_column is None:
            raise InputError(
                "A log that is long or filtered is followed by its ids.", "Name them with --id."
            )
        format, files = self.files()
        wanted = [*self._names, *(self.layout.get(role, "") for role in ("model", "value"))]
        waiting, tables, copies = list[str](), list[FileTable](), dict[Path, Path]()
        with tempfile.TemporaryDirectory() as folder:
            try:
                for number, (name, path) in enumerate(files.items()):
                    # The file's and the folders' names are kept, since they may be columns.
                    above = Path(name).parent.parts or [path.absolute().parent.name]
                    own = Path(_COPIES[format]).with_stem(path.stem)
                    copies[copy := Path(folder, f"{number:09}", *above, own)] = path
                    copy.parent.mkdir(parents=True)
                    tail = tail_of(path, format, Mark(), copy, wanted, self.complete)
                    waiting += [f"the unfinished end of {path}"] * tail.unfinished
                    marks[name] = Mark(stamp=tail.stamp)
                    if tail.empty:
                        copy.unlink()
                if any(map(Path.exists, copies)):
                    tables, held = self._paired(f"{folder}/**", progress)
                    waiting += [
                        _in_the_log(h, copies, []).replace(f"{folder}/**", self.source)
                        for h in held
                    ]
                decision = watch.update_from(tables, self.columns, self.id_column)
            except InputError as error:
                message = _in_the_log(str(error), copies, [])
                raise type(error)(message.replace(f"{folder}/**", self.source)) from None
        return CaughtUp(decision=decision, marks=marks, waiting=waiting)

    def _paired(self, source: str, progress: Progress) -> tuple[list[FileTable], list[str]]:
        """The rows before the first that must wait, and why it must."""
        table = open_table(
            [source],
            self.columns.names,
            id_column=self.id_column,
            group=self.columns.group,
            scores=self.scores,
            growing=not self.complete,
            progress=progress,
            **self.layout,
        )
        held = (
            [f"the rows from an unpaired item on ({table.unpaired.where})"]
            if table.unpaired
            else []
        )
        key = [table.sources[0].position]
        spans = [counting.Span(piece, 0, len(piece.read(key))) for piece in table.pieces]
        if spans and self.columns.group is not None and not self.complete:
            spans = counting.split(spans, counting.closed_rows(table, self.columns.group))[0]
            held.append("the last rows, whose groups may still be growing")
        return [counting.part(table, spans)] if spans else [], held

    @property
    def _names(self) -> list[str]:
        return [*self.columns.names, *filter(None, [self.id_column])]

    def _allow(self, event: str) -> None:
        if self.id_column is None:
            raise _Changed(
                f"{event}, so there is no telling which rows are new. Restore it, and add rows "
                "only after the old ones. For a log that is rotated, start a new watch with --id."
            )

    def _recognized(self, tail: Tail, mark: Mark, rows: Words) -> tuple[Mark, int]:
        """The mark that still holds for a file, and how many of its tail's `rows` were counted."""
        if tail.mark.size or not mark.rows:
            return mark, 0
        if rows.size >= mark.rows and int(counting.running(rows)[mark.rows]) == mark.values:
            return mark, mark.rows
        self._allow(f"{tail.path} no longer begins with the {mark.rows:,} rows that were counted")
        return Mark(), 0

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
                tail.copy.unlink()
                if tail.text or not tail.unfinished:
                    mark = self._recognized(tail, marks[name], np.zeros(0, np.uint64))[0]
                    marks[name] = replace(mark, stamp=None if tail.unfinished else tail.stamp)
        tables: list[FileTable] = []
        if filled := {name: tail for name, tail in tails.items() if not tail.empty}:
            table = open_table([folder], self._names, scores=self.scores, progress=progress)
            tables, held = self._take(table, filled, marks)
            waiting += [f"the last {held:,} rows, whose groups may still be growing"] * bool(held)
        decision = watch.update_from(tables, self.columns, self.id_column)
        return CaughtUp(decision=decision, marks=marks, waiting=waiting)

    def _take(
        self, table: FileTable, tails: Mapping[str, Tail], marks: dict[str, Mark]
    ) -> tuple[list[FileTable], int]:
        """The rows to count now, and how many must wait. It moves the `marks` past the first."""
        spans, rows = {}, {}
        for name, (pieces, digests) in zip(tails, counting.by_file(table), strict=True):
            marks[name], old = self._recognized(tails[name], marks[name], digests)
            spans[name], rows[name] = counting.split(pieces, old)[1], digests[old:]
        if self.id_column is None and len(marks) > 1:
            self._refuse_copies(rows, marks)
        new, group = [span for each in spans.values() for span in each], self.columns.group
        left = total = sum(map(len, new))
        if new and group is not None and not self.complete:
            left = counting.closed_rows(counting.part(table, new), group)
        new, held = counting.split(new, left)[0], total - left
        for name, tail in tails.items():
            mark, taken = marks[name], rows[name][:left]
            rest, left = counting.split(spans[name], left)[1], left - taken.size
            marks[name] = replace(
                tail.counted(counting.line_of(table, rest[0]) if rest else None),
                rows=mark.rows + taken.size,
                values=int(counting.running(taken, mark.rows, mark.values)[-1]),
            )
        batches = [[span] for span in new] if group is None else [new]
        return [counting.part(table, batch) for batch in batches if batch], held

    def _refuse_copies(self, rows: Mapping[str, Words], marks: Mapping[str, Mark]) -> None:
        """Raise if a new file repeats another, as a backup or a snapshot of the log so far does."""
        known: dict[int, dict[int, str]] = defaultdict(dict)
        for name, mark in marks.items():
            known[mark.rows][mark.values] = name
        new = [name for name in rows if not marks[name].rows]
        for name in sorted(new, key=lambda name: rows[name].size):
            if (first := counting.original(rows[name], known)) is not None:
                raise InputError(
                    f"In {self.source}, {name} repeats the rows of {first}, which would count them "
                    "twice. Move one of them out, or start a new watch with --id."
                )
            known[rows[name].size][int(counting.running(rows[name])[-1])] = name


def _natural(name: str) -> list[str]:
    return [part.zfill(30) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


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
