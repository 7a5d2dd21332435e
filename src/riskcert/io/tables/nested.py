"""Fields of records, named by dotted paths such as `scores.match.value`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from riskcert.core.errors import InputError
from riskcert.io.tables.base import PLACE, Piece, Schema

Steps = tuple[str, ...]

_SPARK_VECTOR = ["type", "size", "indices", "values"]


class Field(NamedTuple):
    """`steps` lead to the field, and `within` to the last list of records on the way."""

    steps: Steps
    dtype: pl.DataType
    within: Steps


def fields(schema: Schema, above: Steps = (), within: Steps = ()) -> dict[str, Field]:
    """Each column that holds no records, and each such field of the others, by its dotted name."""
    found: dict[str, Field] = {}
    for name, dtype in schema.items():
        inner, steps = dtype.inner if isinstance(dtype, pl.List) else dtype, (*above, name)
        if not isinstance(inner, pl.Struct):
            found[".".join(steps)] = Field(steps, dtype, within)
        elif _is_spark_vector(dtype):
            found[".".join(steps)] = Field((*steps, "values"), pl.List(pl.Float64), within)
        else:
            own = dict(pl.Schema(inner.to_schema()))
            for key, field in fields(own, steps, within if inner is dtype else steps).items():
                found.setdefault(key, field)
    return found


def _is_spark_vector(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.Struct) and [field.name for field in dtype.fields] == _SPARK_VECTOR


@dataclass(frozen=True)
class Unnested:
    """A piece with a column for each of `paths`. A list on the way gives a row for each entry."""

    piece: Piece
    paths: Mapping[str, Steps]

    def read(self, columns: Sequence[str]) -> pl.DataFrame:
        paths = {PLACE: (PLACE,), **self.paths}
        frame = self.piece.read(list({steps[0]: None for steps in paths.values()}))
        cells: dict[Steps, pl.Series] = {(column.name,): column for column in frame}
        opened: Steps = ()
        inner = {steps[:end] for steps in paths.values() for end in range(2, len(steps) + 1)}
        for steps in sorted(inner, key=lambda steps: (len(steps), steps)):
            parent = steps[:-1]
            if cells[parent].dtype == pl.List:
                if parent[: len(opened)] != opened:
                    raise InputError(
                        f"{'.'.join(opened)!r} and {'.'.join(parent)!r} are separate lists, whose "
                        f"entries cannot be paired.",
                        "Name fields of only one of them.",
                    )
                named = pl.DataFrame({repr(key): column for key, column in cells.items()})
                named = named.explode(repr(parent), empty_as_null=True)
                cells, opened = dict(zip(cells, named, strict=True)), parent
            records = cells[parent].struct.unnest()
            if _is_spark_vector(cells[parent].dtype):  # A sparse vector counts as missing.
                records = records.select(pl.when(pl.col("type") == 1).then("values").name.keep())
            cells[steps] = records[steps[-1]]
        return pl.DataFrame({name: cells[paths[name]] for name in columns})
