"""The files of labelling: the rows that go out to be labelled, and the labels that come back."""

import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from riskcert.core.errors import InputError
from riskcert.core.types import Ints
from riskcert.data.chunks import collected, joined
from riskcert.data.columns import DRAW_COLUMN, distinct
from riskcert.data.table import Request
from riskcert.gating.selection.pool import target_kind
from riskcert.gating.selection.selection import Selection
from riskcert.io.tables import FileTable, open_table, take_rows, write_frame


class PoolFile:
    """A pool in files. It keeps the rows that were last asked for, to write them out."""

    def __init__(self, table: FileTable, id_column: str, group: str | None) -> None:
        self.table, self.id_column, self.group = table, id_column, group
        self._frame = pl.DataFrame()

    def keys(self, positions: Ints) -> tuple[list[str], dict[str, list[str]]]:
        """Some rows' ids, groups and clusters, spelled as they will be when labels are read."""
        self._frame = take_rows(self.table, positions)
        with tempfile.TemporaryDirectory() as folder:
            self._frame.write_parquet(path := str(Path(folder, "rows.parquet")))
            names = distinct(self.id_column, self.group)
            found = _read(drawn := open_table([path], names), labels=names)
            ids = _ids(found[self.id_column])
            for name in set(drawn.cluster_columns()) - set(self.table.columns):
                if (sample := drawn.sampled_by(name)).rows == len(ids):
                    found |= _read(sample, labels=[name])
        kept = (name for name in found if name != self.id_column or name == self.group)
        return ids, {name: found[name].tolist() for name in sorted(kept)}

    def write(
        self, selection: Selection, path: Path, to_fill: Sequence[str], hidden: Sequence[str]
    ) -> None:
        """Write the latest round's rows, without the `hidden` columns and with empty ones."""
        frame, first = self._frame.tail(len(selection.new_rows)), self.table.sources[0]
        used = (self.table.columns[name] for name in hidden if name in self.table.columns)
        stored = [key for column in used if column.source is first for key in column.keys]
        stored = [key.removeprefix(first.prefix) for key in stored]
        stored += filter(None, map(first.find, hidden))
        # A stored name may be a dotted path, whose whole record is then left out.
        kept = (c for c in frame if not any(f"{s}.".startswith(f"{c.name}.") for s in stored))
        frame = pl.DataFrame(list(kept))
        present = {name.casefold() for name in frame.columns}
        empty = [name for name in to_fill if name.casefold() not in present]
        frame = frame.with_columns(
            pl.lit(selection.name).alias(DRAW_COLUMN),
            *(pl.lit(None, pl.String).alias(name) for name in empty),
        )
        write_frame(frame, path, self.table)


def read_labels(
    files: Sequence[str],
    selection: Selection,
    id_column: str,
    names: Sequence[str],
    scores: bool,
) -> tuple[list[str], list[NDArray[Any]]]:
    """The ids in some files, one file after another, and their cells in the named columns.

    With `scores`, PASS is 1 and FAIL is 0.
    """
    parts, classes = [], target_kind(selection.settings) == "class"
    for file in files:
        table = open_table([file], names, id_column=id_column, optional=names, scores=scores)
        if table.sources[0].find(DRAW_COLUMN):
            marked = open_table([file], [DRAW_COLUMN], optional=[DRAW_COLUMN])
            draws = set(_read(marked, labels=[DRAW_COLUMN])[DRAW_COLUMN])
            if others := sorted(draws - {"", selection.name}):
                raise InputError(
                    f"The rows of {file} come from {others[0]}, but this selection is "
                    f"{selection.name}.",
                    "Give the state file that was written together with these rows.",
                    where=file,
                )
        text = [name for name in names if classes and not table.is_numeric(name)]
        numbers = [name for name in names if name not in text]
        parts.append(_read(table, numbers, [id_column, *text]))
    ids, *cells = (np.concatenate([part[name] for part in parts]) for name in (id_column, *names))
    return _ids(ids), cells


def _read(
    table: FileTable, numbers: Sequence[str] = (), labels: Sequence[str] = ()
) -> dict[str, NDArray[Any]]:
    chunk = joined(collected(table, Request(tuple(numbers), tuple(labels))))
    text = {name: column.texts() for name, column in chunk.labels.items()}
    return text | dict(chunk.numbers)


def _ids(cells: NDArray[Any]) -> list[str]:
    """Without the apostrophe that keeps a spreadsheet from running an id as a formula."""
    return [re.sub(r"^'(?=\s*[-+=@])", "", cell) for cell in cells]
