"""JSON Lines: one object a line, whose keys are the columns."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from riskcert.core.errors import InputError
from riskcert.io.tables.base import PLACE, File, reason
from riskcert.io.tables.blocks import Block, TextFile
from riskcert.io.tables.names import HEADER_ROWS


@dataclass(frozen=True)
class JsonPiece:
    """Columns that `schema` does not list are read as text."""

    block: Block
    schema: dict[str, pl.DataType]

    def read(self, columns: Sequence[str]) -> pl.DataFrame:
        schema = {column: self.schema.get(column, pl.String()) for column in columns}
        frame, places = self.parse(schema)
        return frame.with_columns(pl.Series(PLACE, places, pl.Int64))[list(columns)]

    def parse(self, schema: dict[str, pl.DataType] | None) -> tuple[pl.DataFrame, list[int]]:
        """The records and their lines. Without `schema`, every record has a say in the types."""
        lines = enumerate(self.block.load().split(b"\n"), self.block.line)
        records = {number: line for number, line in lines if line.strip()}
        if not records:
            return pl.DataFrame(schema=schema), []
        try:
            data = b"\n".join(records.values())
            frame = pl.read_ndjson(data, schema=schema, infer_schema_length=None)
            if len(frame) == len(records):
                return frame, list(records)
            problem = "its lines are not one record each"
        except pl.exceptions.PolarsError as error:
            problem = reason(error)
        # Python also reads the NaN and Infinity that it writes, and finds the faulty line.
        objects = _objects(records.items(), self.block.path)
        data = "\n".join(map(json.dumps, objects)).encode()
        try:
            return pl.read_ndjson(data, schema=schema, infer_schema_length=None), list(records)
        except pl.exceptions.PolarsError:
            raise InputError(
                f"Cannot read {self.block.path}: {problem}. Give each key values of one kind."
            ) from None


def open_json_lines(path: Path, wanted: Sequence[str]) -> File:
    text = TextFile.open(path)
    blocks = list(text.blocks(0))
    head = [(number, line) for number, line in enumerate(text.head, 1) if line.strip()]
    keys = (key for record in _objects(head[:HEADER_ROWS], path) for key in record)
    return File(
        path=path,
        schema=dict.fromkeys(keys, pl.String()),
        pieces=[JsonPiece(block, {}) for block in blocks],
        rows=sum(block.lines for block in blocks),
        where=("line ", f" of {path}"),
        typed=partial(_typed, blocks),
    )


def _typed(blocks: list[Block]) -> tuple[dict[str, pl.DataType], list[JsonPiece]]:
    empty = [JsonPiece(block, {}).parse(None)[0].clear() for block in blocks]
    schema = dict(pl.concat(empty, how="diagonal_relaxed").schema)
    return schema, [JsonPiece(block, schema) for block in blocks]


def _objects(lines: Iterable[tuple[int, bytes]], path: Path) -> list[dict[str, Any]]:
    records = []
    for number, line in lines:
        try:
            record = json.loads(line, parse_constant=lambda _: None)
        except ValueError:
            record = None
        if not isinstance(record, dict):
            shown = line.decode(errors="replace").strip()[:60]
            raise InputError(
                f"Line {number} of {path} is not a JSON object: {shown!r}. Write one whole "
                f"object on each line, with no brackets, commas or comments around them."
            )
        records.append(record)
    return records
