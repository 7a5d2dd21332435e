"""JSON: one object a line, or an array of objects. Their keys are the columns."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from riskcert.core.errors import InputError
from riskcert.io.tables.base import PLACE, File, Schema, reason
from riskcert.io.tables.blocks import TextBlock, TextFile
from riskcert.io.tables.names import HEADER_ROWS

_DEPTH = 8
"""Objects that are nested more deeply than this are read as text."""

_loads = partial(json.loads, parse_constant=lambda _: None)


@dataclass(frozen=True)
class JsonPiece:
    block: TextBlock
    schema: Schema

    def read(self, columns: Sequence[str]) -> pl.DataFrame:
        frame, places = self.parse({name: self.schema.get(name, pl.String()) for name in columns})
        return frame.with_columns(pl.Series(PLACE, places, pl.Int64))[list(columns)]

    def parse(self, schema: Schema | None) -> tuple[pl.DataFrame, list[int]]:
        """The records and their lines. Without `schema`, every record has a say in the types."""
        lines = enumerate(self.block.load().split(b"\n"), self.block.line)
        records = {number: line for number, line in lines if line.strip()}
        if not records:
            return pl.DataFrame(schema=schema), []
        read = partial(pl.read_ndjson, schema=schema, infer_schema_length=None)
        with suppress(pl.exceptions.PolarsError):
            if len(frame := read(b"\n".join(records.values()))) == len(records):
                return frame, list(records)
        # Python also reads the NaN and Infinity that it writes, and finds the faulty line.
        try:
            return read(_lines(_objects(records.items(), self.block.path))), list(records)
        except pl.exceptions.PolarsError as error:
            problem = f"Cannot read {self.block.path}: {reason(error)}."
            raise InputError(problem, "Give each key values of one kind.") from None


def open_json(path: Path, text: TextFile) -> File:
    blocks, unit = list(text.blocks(0)), "line "
    head = [(number, line) for number, line in enumerate(text.head, 1 + text.shift) if line.strip()]
    if head[0][1].lstrip().startswith(b"[") or head[0][1].strip() == b"{":
        document = _parsed(b"".join(block.load() for block in blocks), str(path))
        records = document if isinstance(document, list) else [document]
        if not records or not all(isinstance(record, dict) for record in records):
            raise InputError(f"{path} holds no array of objects.", "Write an object for each row.")
        data = _lines(records)
        blocks, unit = [TextBlock(path, data, 0, len(data), 1, len(records))], "record "
    else:
        records = _objects(head[:HEADER_ROWS], path)
    schema = _fields(records[:HEADER_ROWS], _DEPTH)
    return File(
        path=path,
        schema=schema,
        pieces=[JsonPiece(block, schema) for block in blocks],
        rows=sum(block.lines for block in blocks),
        where=(unit, f" of {path}"),
        typed=partial(_typed, blocks),
    )


def _fields(records: Iterable[dict[str, Any]], depth: int) -> Schema:
    """The shape of these objects, with every value that holds no object as text."""
    values: dict[str, list[Any]] = {}
    for record in records:
        for key, value in record.items():
            values.setdefault(key, []).extend([] if value is None else [value])
    schema: Schema = {}
    for key, found in values.items():
        lists = all(isinstance(value, list) for value in found)
        entries = [entry for value in found for entry in value] if lists else found
        nested = depth and all(isinstance(entry, dict) for entry in entries) and any(entries)
        record_type = pl.Struct(_fields(entries, depth - 1)) if nested else None
        schema[key] = pl.List(record_type) if record_type and lists else record_type or pl.String()
    return schema


def _typed(blocks: list[TextBlock]) -> tuple[Schema, list[JsonPiece]]:
    empty = [JsonPiece(block, {}).parse(None)[0].clear() for block in blocks]
    schema = dict(pl.concat(empty, how="diagonal_relaxed").schema)
    return schema, [JsonPiece(block, schema) for block in blocks]


def _lines(records: Iterable[dict[str, Any]]) -> bytes:
    return "\n".join(map(json.dumps, records)).encode()


def _objects(lines: Iterable[tuple[int, bytes]], path: Path) -> list[dict[str, Any]]:
    records = []
    for number, line in lines:
        records.append(_parsed(line, where := f"line {number} of {path}"))
        if not isinstance(records[-1], dict):
            problem = f"The JSON in {where} is not an object."
            raise InputError(problem, "Write one object on each line.", where=where)
    return records


def _parsed(data: bytes, where: str) -> Any:
    try:
        return _loads(data)
    except (ValueError, RecursionError) as error:
        problem = "it is nested too deeply" if isinstance(error, RecursionError) else error
        raise InputError(
            f"Cannot read the JSON in {where}: {problem}.",
            "Write one array of objects, or one whole object on each line.",
            where=where,
        ) from None
