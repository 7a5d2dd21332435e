"""Dask collections as a `Table`: each partition is summarized where it is computed."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial, reduce
from itertools import accumulate
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.delayed import delayed

from riskcert.core.errors import InputError
from riskcert.core.types import Floats
from riskcert.dask.blocks import Aligned, UnevenPartitionsError, split
from riskcert.data.arrays import ArrayTable, as_numbers
from riskcert.data.frames import column_names, in_class_order
from riskcert.data.labels import FILL_IN, factorize
from riskcert.data.table import Chunk, Request, T, Table

_PLACE = "\x1fplace"
_PARTITION = 1 << 32
"""Where partitions have unknown lengths, a place is this times the partition, plus the row."""

_FAN_IN = 8

Block = dict[str, Any]


def dask_table(columns: Mapping[str, Any]) -> Table:
    """Dask arrays, series and data frames, and any columns in memory beside them, as a table.

    Its passes run on the current Dask scheduler, and each computes the collections again.
    """
    return DaskTable(columns)


class DaskTable:
    def __init__(self, columns: Mapping[str, Any]) -> None:
        self._given, columns = columns, in_class_order(columns)
        self._aligned = Aligned.of(columns)
        self._headers = {name: column_names(values) for name, values in columns.items()}
        self._forms: dict[str, tuple[bool, int | None]] = {}

    @property
    def rows(self) -> int | None:
        return None if self._aligned.lengths is None else sum(self._aligned.lengths)

    def is_numeric(self, column: str) -> bool:
        return self._form(column)[0]

    def width(self, column: str) -> int | None:
        return self._form(column)[1]

    def class_names(self, column: str) -> tuple[str, ...] | None:
        return self._headers.get(column) if self.width(column) else None

    def origin(self, column: str) -> object:
        return id(self._given[column])

    def fold(
        self, request: Request, summarize: Callable[[Chunk], T], merge: Callable[[T, T], T]
    ) -> T:
        try:
            return self._fold(request, summarize, merge)
        except UnevenPartitionsError:
            self._aligned = Aligned.by_counting(self._aligned.columns)
            return self._fold(request, summarize, merge)

    def _fold(
        self, request: Request, summarize: Callable[[Chunk], T], merge: Callable[[T, T], T]
    ) -> T:
        labels = [*request.labels, *([] if request.group is None else [request.group])]
        names = list(dict.fromkeys([*request.numbers, *labels]))
        blocks, lengths = self._aligned.blocks(names), self._aligned.lengths
        starts = accumulate(lengths or [_PARTITION] * len(blocks), initial=0)
        describe = partial(_describe, lengths is None)
        blocks = [
            delayed(partial(_placed, start, labels, describe))(block)
            for block, start in zip(blocks, starts, strict=False)
        ]
        if request.group is not None:
            blocks = self._by_group(blocks, names, labels, request.group, describe)
        work = delayed(partial(_summary, request, summarize, merge, describe))
        return _merged([work(block) for block in blocks], merge)

    def _form(self, column: str) -> tuple[bool, int | None]:
        """Whether a column holds numbers, and how many a row. Only objects have to be looked at."""
        if column not in self._forms:
            values = self._aligned.columns[column]
            dtypes = list(values.dtypes) if isinstance(values, dd.DataFrame) else [values.dtype]
            count = 1 if values.ndim == 1 else values.shape[1]
            if all(dtype.kind in "biuf" for dtype in dtypes):
                self._forms[column] = True, count if count > 1 else None
            else:
                look = delayed(partial(_form, column))
                forms = _merged([look(b) for b in self._aligned.blocks([column])], operator.add)
                self._forms[column] = all(numeric for numeric, _ in forms), forms[0][1]
        return self._forms[column]

    def _by_group(
        self,
        blocks: list[Any],
        names: list[str],
        labels: list[str],
        group: str,
        describe: Callable[[int], str],
    ) -> list[Any]:
        """The same rows shuffled so that each group lies in one block."""
        layout, dtypes = {_PLACE: [_PLACE]}, dict[str, Any]({_PLACE: float})
        for index, name in enumerate(names):
            layout[name] = [f"{index}:{k}" for k in range(self.width(name) or 1)]
            dtype = getattr(self._aligned.columns[name], "dtype", None)
            plain = isinstance(dtype, np.dtype) and dtype.kind in "biuf"
            kind = float if name not in labels else dtype if plain else "string"
            dtypes |= dict.fromkeys(layout[name], kind)
        meta = pd.DataFrame({key: pd.Series(dtype=dtype) for key, dtype in dtypes.items()})
        flatten = delayed(partial(_flattened, layout, dtypes, describe))
        frame = dd.from_delayed([flatten(block) for block in blocks], meta, verify_meta=False)
        restore = delayed(partial(_restored, layout))
        return [restore(part) for part in frame.shuffle(layout[group][0]).to_delayed()]


def _describe(by_partition: bool, place: int) -> str:
    if by_partition:
        return f"row {place % _PARTITION} of partition {place // _PARTITION}"
    return f"row {place}"


def _locate(describe: Callable[[int], str], places: Floats, row: int) -> str:
    return describe(int(places[row]))


def _form(name: str, block: Block) -> list[list[tuple[bool, int | None]]]:
    table = ArrayTable(block)
    return [[(table.is_numeric(name), table.width(name))]] if len(block[name]) else []


def _placed(start: int, labels: list[str], describe: Callable[[int], str], block: Block) -> Block:
    """The block with the place of each row, once its labels are known to be complete."""
    for name in labels:
        missing = pd.isna(block[name])
        if block[name].dtype.kind in "OU":
            missing[~missing] = block[name][~missing] == ""
        if missing.any():
            place = describe(start + int(np.argwhere(missing)[0, 0]))
            raise InputError(f"{name} is missing at {place}.", FILL_IN, where=place)
    rows = len(next(iter(block.values())))
    return block | {_PLACE: np.arange(start, start + rows, dtype=float)}


def _flattened(
    layout: dict[str, list[str]],
    dtypes: dict[str, Any],
    describe: Callable[[int], str],
    block: Block,
) -> Any:
    columns: dict[str, Any] = {}
    for name, keys in layout.items():
        values = block[name]
        if dtypes[keys[0]] is float:
            values = as_numbers(values, name, partial(_locate, describe, block[_PLACE]))
        elif isinstance(dtypes[keys[0]], str):
            # Value by value: pandas would write a time as briefly as its partition allows.
            codes, levels = factorize(values, name)
            values = np.array(levels, dtype=object)[codes]
        columns |= dict(zip(keys, values.reshape(len(values), len(keys)).T, strict=True))
    return pd.DataFrame(columns).astype(dtypes)


def _restored(layout: dict[str, list[str]], frame: Any) -> Block:
    """A shuffle delivers rows in any order; sorting them makes every run add them alike."""
    return split(layout, frame.sort_values(_PLACE))


def _summary(
    request: Request,
    summarize: Callable[[Chunk], T],
    merge: Callable[[T, T], T],
    describe: Callable[[int], str],
    block: Block,
) -> list[T]:
    """The block's summary, or nothing if it has no rows."""
    if not len(block[_PLACE]):
        return []
    for name in request.numbers:
        if block[name].dtype.kind not in "biuf" and name not in (*request.labels, request.group):
            locate = partial(_locate, describe, block[_PLACE])
            block = block | {name: as_numbers(block[name], name, locate)}

    def placed(chunk: Chunk) -> T:
        numbers = {name: chunk.numbers[name] for name in request.numbers}
        locate = partial(_locate, describe, chunk.numbers[_PLACE])
        return summarize(replace(chunk, numbers=numbers, locate=locate))

    with_places = replace(request, numbers=(*request.numbers, _PLACE))
    return [ArrayTable(block).fold(with_places, placed, merge)]


def _merged(parts: list[Any], merge: Callable[[T, T], T]) -> T:
    """Merge delayed lists of at most one summary, in order and a few at a time."""
    step = delayed(partial(_merge_some, merge))
    while len(parts) > 1:
        parts = [step(*parts[at : at + _FAN_IN]) for at in range(0, len(parts), _FAN_IN)]
    if not (result := parts[0].compute()):
        raise InputError("The holdout has no rows.")
    return result[0]


def _merge_some(merge: Callable[[T, T], T], *parts: list[T]) -> list[T]:
    summaries = [summary for part in parts for summary in part]
    return [reduce(merge, summaries)] if summaries else []
