"""A watch looks for copied rows under metrics that are not means, too."""

import numpy as np
import polars as pl
import pytest

import riskcert as rc
from riskcert.data.columns import Columns
from riskcert.io.tables import open_table


def look(path, metric, copies):
    """Of 6,000 rows, each is there `copies` times, and an unused column says which."""
    rng, distinct = np.random.default_rng(0), 6000 // copies
    y = rng.integers(2, size=distinct)
    old, new = (1 / (1 + np.exp(-rng.normal(gap * (2 * y - 1), 1))) for gap in (0.5, 1.0))
    rows = pl.DataFrame({"y": y, "old": old, "new": new})[np.arange(6000) % distinct]
    rows = rows.with_columns(case_id=np.arange(6000) % 100)
    rows.sample(fraction=1, shuffle=True, seed=0).write_parquet(path)
    columns = Columns(target="y", incumbent="old", candidates={"new": "new"})
    return rc.Watch(metric).update_from([open_table([path], columns.names)], columns, None, None)


@pytest.mark.parametrize("metric", ["auc", "f1", "balanced_accuracy"])
def test_copied_rows_stop_a_release_and_independent_ones_do_not(metric, tmp_path):
    assert look(tmp_path / "independent.parquet", metric, copies=1).released
    with pytest.raises(rc.AssumptionError, match="case_id") as stop:
        look(tmp_path / "copied.parquet", metric, copies=60)
    assert stop.value.check == "dependence"
