"""On a large holdout, the search is steered by a subsample, and its choice is guessed early."""

import operator
from functools import reduce

import numpy as np
import polars as pl
import pytest

from riskcert.core.errors import InputError
from riskcert.data.columns import Columns
from riskcert.gating import blend_search, subsample
from riskcert.gating.gate_table import gate_table
from riskcert.gating.settings import Settings
from riskcert.gating.subsample import Subsample
from riskcert.io.tables import open_table, parquet
from riskcert.io.tables.table import FileTable


@pytest.mark.parametrize("distinct", [1, 40, 100, 5000])
def test_the_subsample_is_the_rows_with_the_smallest_hashes(distinct, monkeypatch):
    monkeypatch.setattr(subsample, "SIZE", 64)
    rng = np.random.default_rng(distinct)
    values, weights = rng.integers(distinct, size=6000) / 8, rng.random(6000)
    ((hashes, *_),) = Subsample.of(weights, 0 * values, [values]).parts
    smallest, first, place = np.unique(hashes, return_index=True, return_inverse=True)
    for chunks in (1, 7, 300):
        parts = [
            Subsample.of(weights[rows], np.zeros(rows.size), [values[rows]])
            for rows in np.array_split(rng.permutation(6000), chunks)
        ]
        pieces = [reduce(operator.add, parts[at : at + 3]) for at in range(0, chunks, 3)]
        kept, totals, _, predictions = reduce(operator.add, pieces).rows()
        assert np.array_equal(kept, smallest[:64])
        assert np.array_equal(predictions, values[first[:64]])
        assert totals == pytest.approx(np.bincount(place, weights)[:64])


@pytest.fixture
def frame(monkeypatch):
    """Predictions that tie, as those of trees do, in files of 16 pieces."""
    monkeypatch.setattr(blend_search, "_EFFORT", 1)
    monkeypatch.setattr(parquet, "PIECE_ROWS", 1 << 11)
    rng, rows = np.random.default_rng(0), 1 << 15
    truth = rng.uniform(0.2, 0.8, rows)
    old, new = (np.round(truth + rng.uniform(-0.14, 0.14, rows), 1) for _ in range(2))
    y, region = 1 * (rng.random(rows) < truth), rng.integers(3, size=rows)
    return pl.DataFrame({"y": y, "old": old, "new": new, "region": region})


def gated(frame, path, slices=()):
    """The decision's figures, and how many times each stage read the whole file."""
    frame.write_parquet(path)
    columns = Columns(
        target="y", incumbent="old", candidates={"new": "new"}, slices={s: s for s in slices}
    )
    table, stages = open_table([str(path)], columns.names), []
    table.progress = lambda stage, done, total: done == total and stages.append(stage)
    decision = gate_table(table, columns, Settings(metric="log", blend=True))
    band = decision.bands[None]
    figures = [decision.weights["new"], decision.lower, decision.upper, *band.weights, *band.upper]
    return [*figures, *(each.upper for each in decision.slices)], stages


@pytest.mark.parametrize("slices", [(), ("region",)])
def test_a_guess_changes_only_the_number_of_passes(frame, slices, tmp_path, monkeypatch):
    better = (pl.col("new") - pl.col("y")).abs() - (pl.col("old") - pl.col("y")).abs()
    right, right_stages = gated(frame, tmp_path / "shuffled.parquet", slices)
    wrong, wrong_stages = gated(frame.sort(better), tmp_path / "sorted.parquet", slices)
    monkeypatch.delattr(FileTable, "excerpt")
    unguessed, _ = gated(frame, tmp_path / "shuffled.parquet", slices)
    assert right == pytest.approx(unguessed, rel=1e-7)
    assert wrong == pytest.approx(unguessed, rel=1e-7)
    assert "Measuring the updates" not in right_stages
    assert wrong_stages.count("Measuring the updates") == 1


def test_a_guess_does_not_change_which_bad_row_is_named(frame, tmp_path):
    spoiled = frame.with_columns(new=pl.when(pl.int_range(pl.len()) % 999 != 5).then("new"))
    with pytest.raises(InputError) as error:
        gated(spoiled, tmp_path / "holdout.parquet")
    assert error.value.where.startswith("row 6 ")
