"""Giving a watch the rows of a log that it has not counted, each exactly once."""

import json
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from riskcert.core.errors import InputError
from riskcert.data.columns import Columns, distinct
from riskcert.data.hashing import Words
from riskcert.io.log import counting, repeats
from riskcert.io.log.files import LogFiles
from riskcert.io.log.tails import FileTail, stamp_of, tail_of
from riskcert.io.tables import FileTable, Progress, open_table
from riskcert.io.watch_format import Mark
from riskcert.watching.decision import WatchDecision
from riskcert.watching.waiting import LateLabels, late_labels_in
from riskcert.watching.watch import Watch

_LAYOUT, _BEGAN = "layout\x1f", "began\x1f"
"""Marks that stand for no file. One is named after the log's layout, and the other's stamp has
the time of the log's newest file at the first look."""

_PAUSE, _TRIES = 0.5, 120
"""A file that seems faulty is read again if it changes within the pause, in seconds."""


class _Changed(InputError):
    """The log no longer holds what was counted."""


@dataclass(frozen=True, kw_only=True)
class CaughtUp:
    """`waiting` says, in words, what the log holds that is not yet whole."""

    decision: WatchDecision
    marks: Mapping[str, Mark]
    waiting: Sequence[str]


@dataclass(frozen=True, kw_only=True)
class WatchedLog:
    """A file, folder or glob that grows. If `complete`, its last line and group are whole.

    `labels` is another such log, which holds the target by id. `layout` and `scores` are arguments
    of `open_table`, for a long table or a choice of rows.
    """

    source: str
    columns: Columns
    id_column: str | None = None
    labels: str | None = None
    complete: bool = False
    layout: Mapping[str, Any] = field(default_factory=dict)
    scores: bool = False

    def __post_init__(self) -> None:
        if self.labels is not None and None in (self.id_column, self.columns.target):
            raise InputError(
                "The file of --labels is joined to the log by id.",
                "Name the id with --id, and the column of labels with --target.",
            )
        if self.layout and self.id_column is None:
            raise InputError(
                "A log that is long or filtered is followed by its ids.", "Name them with --id."
            )

    def paths(self) -> list[Path]:
        return [
            p for log in distinct(self.source, self.labels) for p in LogFiles.of(log).paths.values()
        ]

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
        stamps = [mark.stamp for mark in marks.values() if mark.stamp] or self._stamps()
        began = marks.get(_BEGAN) or Mark(stamp=(0, max((at for _, at in stamps), default=0)))
        since = began.stamp[1] if marks and began.stamp else None
        for left in reversed(range(_TRIES)):
            stamps, files = self._stamps(), LogFiles.of(self.source, since)
            try:
                read = self._read_whole if layout else self._read
                look = read(watch, files, marks, progress)
                break
            except _Changed:
                time.sleep(_PAUSE)
                if stamps == self._stamps() or not left:
                    raise
        return replace(look, marks={**dict.fromkeys(layout, Mark()), **look.marks, _BEGAN: began})

    def _stamps(self) -> list[tuple[int, int]]:
        return [stamp_of(path.stat()) for path in LogFiles.of(self.source).paths.values()]

    def _read(
        self, watch: Watch, files: LogFiles, marks: Mapping[str, Mark], progress: Progress
    ) -> CaughtUp:
        paths = files.paths
        if gone := [name for name, mark in marks.items() if mark.rows and name not in paths]:
            self._allow(f"{gone[0] or 'The file that was watched'} is no longer in {self.source}")
        # Files that were seen before come first, whatever their names, unless they were rotated.
        order = dict.fromkeys([*files.rotated, *marks, *paths])
        marks = {name: marks.get(name, Mark()) for name in order if name in paths}
        changed = {n: mark for n, mark in marks.items() if mark.stamp != stamp_of(paths[n].stat())}
        with self._tails(files, changed, self._names) as tails:
            for name, tail in tails.items():
                if tail.empty and (tail.text or not tail.unfinished):
                    mark = self._recognized(tail, marks[name], np.zeros(0, np.uint64))[0]
                    marks[name] = replace(mark, stamp=None if tail.unfinished else tail.stamp)
            filled = {name: tail for name, tail in tails.items() if not tail.empty}
            tables, held, unlabelled = list[FileTable](), 0, None
            if (
                watch.state
                and files.format == "JSON Lines"
                and (bare := self._bare_records(filled))
            ):
                first = next(iter(filled.values()))
                filled, held, unlabelled = {}, bare, f"line {first.mark.lines + 1} of {first.path}"
            if table := _opened(
                self.source, self._names, filled, progress=progress, **self._reading
            ):
                tables, held, unlabelled = self._take(table, filled, marks, watch.settings.accept)
            decision, waiting = self._update(watch, tables), _unfinished(tails)
            if unlabelled:
                place = decision.first_waiting or unlabelled
                decision = replace(decision, waiting=decision.waiting + held, first_waiting=place)
            elif held:
                waiting.append(f"the last {held:,} rows, whose groups may still be growing")
        return CaughtUp(decision=decision, marks=marks, waiting=waiting)

    def _read_whole(
        self, watch: Watch, files: LogFiles, marks: Mapping[str, Mark], progress: Progress
    ) -> CaughtUp:
        """Where lines are not rows, the whole log is read, and its ids tell which rows are new."""
        names = [*self._names, *(self.layout.get(role, "") for role in ("model", "value"))]
        unread = dict.fromkeys(files.paths, Mark())
        with self._tails(files, unread, names) as tails:
            waiting, tables, group = _unfinished(tails), [], self.columns.group
            options: dict[str, Any] = {
                "id_column": self.id_column,
                "group": group,
                "growing": not self.complete,
            }
            options |= {"progress": progress, **self._reading, **self.layout}
            if table := _opened(self.source, self._names, tails, **options):
                if table.unpaired:
                    waiting.append(f"the rows from an unpaired item on ({table.unpaired.where})")
                key = [table.sources[0].position]
                spans = [counting.Span(piece, 0, len(piece.read(key))) for piece in table.pieces]
                if spans and group is not None and not self.complete:
                    closed = counting.closed_rows(table, group, sum(map(len, spans)) - 1)
                    spans = counting.split(spans, closed)[0]
                    waiting.append("the last rows, whose groups may still be growing")
                tables = [counting.part(table, spans)] if spans else []
            decision = self._update(watch, tables)
        marks = {name: Mark(stamp=tail.stamp) for name, tail in tails.items()}
        return CaughtUp(decision=decision, marks=marks, waiting=waiting)

    @contextmanager
    def _tails(
        self, files: LogFiles, marks: Mapping[str, Mark], names: Sequence[str]
    ) -> Iterator[dict[str, FileTail]]:
        """Copies of the whole records that these files hold beyond their marks."""
        with tempfile.TemporaryDirectory() as folder:
            copies = (Path(folder, str(number)) for number in range(len(marks)))
            yield {
                name: tail_of(files.paths[name], files.format, mark, copy, names, self.complete)
                for (name, mark), copy in zip(marks.items(), copies, strict=True)
            }

    def _bare_records(self, tails: Mapping[str, FileTail]) -> int:
        """The number of new JSON records if none has the target's key yet, and otherwise 0."""
        if self.columns.target is None or self.labels is not None:
            return 0
        key, count = self.columns.target.rpartition(".")[2].lower(), 0
        forms = f'"{key}"', f'.{key}"', json.dumps(key)
        for tail in tails.values():
            with tail.copy.open(encoding="utf-8", errors="replace") as lines:
                for line in filter(str.strip, lines):
                    if any(form in line.lower() for form in forms):
                        return 0
                    count += 1
        return count

    def _update(self, watch: Watch, tables: Sequence[FileTable]) -> WatchDecision:
        """With ids, rows that lack a label go to the watch, and wait there."""
        target, id_column, labels = self.columns.target, self.id_column, None
        if self.labels is not None:
            labels = self._late_labels(self.labels)
        elif id_column is not None and target is not None:
            gaps = (counting.first_gap(table, target) is not None for table in tables)
            if (watch.state and watch.state.waiting) or any(gaps):
                found = (late_labels_in(table, id_column, target).items() for table in tables)
                labels = {id: label for items in found for id, label in items}
        return watch.update_from(tables, self.columns, id_column, labels)

    def _late_labels(self, source: str) -> LateLabels:
        files, names = LogFiles.of(source, since=0), distinct(self.id_column, self.columns.target)
        with self._tails(files, dict.fromkeys(files.paths, Mark()), names) as tails:
            table = _opened(source, names, tails, optional=names[1:])
            return late_labels_in(table, *names) if table else {}

    @property
    def _names(self) -> tuple[str, ...]:
        columns = self.columns if self.labels is None else replace(self.columns, target=None)
        return distinct(*columns.names, self.id_column)

    @property
    def _reading(self) -> dict[str, Any]:
        return {"scores": self.scores, "optional": distinct(self.columns.target)}

    def _allow(self, event: str) -> None:
        if self.id_column is None:
            raise _Changed(
                f"{event}, so there is no telling which rows are new.",
                "Restore it, and add rows only after the old ones.",
                "For a log that is rotated, start a new watch with --id.",
            )

    def _recognized(self, tail: FileTail, mark: Mark, rows: Words) -> tuple[Mark, int]:
        """The mark that still holds for a file, and how many of its tail's `rows` were counted."""
        if tail.mark.size or not mark.rows:
            return mark, 0
        if rows.size >= mark.rows and int(counting.running(rows)[mark.rows]) == mark.values:
            return mark, mark.rows
        self._allow(f"{tail.path} no longer begins with the {mark.rows:,} rows that were counted")
        return Mark(), 0

    def _take(
        self,
        table: FileTable,
        tails: Mapping[str, FileTail],
        marks: dict[str, Mark],
        accept: Sequence[str],
    ) -> tuple[list[FileTable], int, str | None]:
        """The rows to count now, how many stay in the log for later, and the place of the first
        empty label if they wait for that. It moves the `marks` past the rows to count."""
        spans, rows = {}, {}
        for name, (pieces, digests) in zip(tails, counting.by_file(table), strict=True):
            marks[name], old = self._recognized(tails[name], marks[name], digests)
            spans[name], rows[name] = counting.split(pieces, old)[1], digests[old:]
        new = [span for each in spans.values() for span in each]
        left, gap = self._countable(table, new)
        runs = b""
        if self.id_column is None and "dependence" not in accept:
            repeats.refuse_copied_files(rows, marks, self.source)
            # Copies of a group's rows join that group, which counts once or is refused.
            counted = np.concatenate(list(rows.values()))[: 0 if self.columns.group else left]
            starts, digests = repeats.stretches(counted)
            if (first := repeats.first_repeat(digests, marks)) is not None:
                raise repeats.repeated_batch(counting.place_of(table, new, int(starts[first])))
            runs = repeats.to_keep(digests)
        unlabelled = None if gap is None else counting.place_of(table, new, gap)
        new, later = counting.split(new, left)
        for name, tail in tails.items():
            mark, taken = marks[name], rows[name][:left]
            rest, left = counting.split(spans[name], left)[1], left - taken.size
            marks[name] = replace(
                tail.counted(counting.line_of(table, rest[0]) if rest else None),
                rows=mark.rows + taken.size,
                values=int(counting.running(taken, mark.rows, mark.values)[-1]),
                runs=mark.runs + runs,
            )
            runs = b""
        batches = [[span] for span in new] if self.columns.group is None else [new]
        tables = [counting.part(table, batch) for batch in batches if batch]
        return tables, sum(map(len, later)), unlabelled

    def _countable(self, table: FileTable, new: Sequence[counting.Span]) -> tuple[int, int | None]:
        """How many new rows can be counted; and without ids, the first whose label is empty."""
        target, group, total = self.columns.target, self.columns.group, sum(map(len, new))
        if not new:
            return 0, None
        rows, gap = counting.part(table, new), None
        if self.id_column is None and target is not None:
            gap = counting.first_gap(rows, target)
        most = total if gap is None else gap
        if group is not None and (gap is not None or not self.complete):
            most = counting.closed_rows(rows, group, min(most, total - 1))
        return most, gap


def _unfinished(tails: Mapping[str, FileTail]) -> list[str]:
    return [f"the unfinished end of {tail.path}" for tail in tails.values() if tail.unfinished]


def _opened(
    source: str, names: Sequence[str], tails: Mapping[str, FileTail], **options: Any
) -> FileTable | None:
    """The rows of the tails, if there are any. Errors name the log's own files and lines."""
    copies = {tail.path: (tail.copy, tail.shift) for tail in tails.values() if not tail.empty}
    return open_table([source], names, copies=copies, **options) if copies else None
