"""The table of what goes with what in docs/metrics.md, checked by running every cell of it."""

import re
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit

import riskcert as rc
from riskcert.metrics.as_metric import known_names
from riskcert.metrics.base import NAMED

PAGE = (Path(__file__).parents[2] / "docs" / "metrics.md").read_text("utf-8")
HEADER, _, *LINES = (
    [cell.strip(" `") for cell in line.strip("|").split("|")]
    for line in re.findall(r"^\|.*", PAGE.split("## What goes with what")[1], re.MULTILINE)
)
TABLE = {line[0].split("`")[0]: dict(zip(HEADER[1:], line[1:], strict=True)) for line in LINES}
RNG, ROW = np.random.default_rng(0), np.arange(600)
LABELS = RNG.integers(2, size=600)
CHANCES = [expit(RNG.normal(skill * (2 * LABELS - 1))) for skill in (0.5, 1.5)]
PASSED = [1.0 * (RNG.random(600) < rate) for rate in (0.3, 0.8)]
OPTIONS = {
    "blend": {"blend": True},
    "slices": {"slices": ROW // 300},
    "groups": {"groups": ROW // 4},
    "weights": {"sample_weight": 1 + ROW // 4 % 2, "max_weight": 2},
    "strata": {"strata": ROW // 200},
    "trim": {"trim": True},
}


def question(metric):
    """Columns and settings on which the candidate is clearly better."""
    options = {"groups": ROW // 4} if metric.startswith(("ndcg", "mrr", "pass")) else {}
    if metric in ("score", "pass@2", "perplexity"):
        models = PASSED[::-1] if metric == "perplexity" else PASSED
        return (None, *models), options | ({} if metric == "pass@2" else {"support": (0, 1)})
    if metric == "win_rate":
        return (None, 1 - PASSED[1], PASSED[1]), options
    if metric in ("mae", "rmse", "wape"):
        return (LABELS + 1, *(1 + p for p in CHANCES)), {"target_range": (1, 2)}
    return (LABELS, *CHANCES), options


def run(metric, column):
    columns, options = question(metric)
    if column == "watch":
        groups = options.pop("groups", None)
        return rc.Watch(metric, **options).update(*columns, groups=groups)
    if column == "guard":  # A guard limits a loss, so a metric that has none is gated beside one.
        beside = ["brier <= incumbent"] * (rc.as_metric(metric).needs.target == "class")
        decision = rc.gate(*columns, metric, guard=True, require=beside, **options)
        if decision.fallback_share is None:
            raise rc.InputError("There is no loss to guard.")
        return decision
    return rc.gate(*columns, metric, **options | OPTIONS[column])


@pytest.mark.parametrize("metric", TABLE)
def test_a_combination_works_or_is_refused_as_the_table_says(metric):
    for column, cell in TABLE[metric].items():
        if cell == "yes":
            result = run(metric, column).criteria[0]
            assert result.lower <= result.change <= result.upper, column
            assert (result.change > 0) == result.higher_is_better, column
        else:
            with pytest.raises(rc.InputError):
                run(metric, column)


@pytest.mark.parametrize("metric", TABLE)
def test_every_metric_is_planned_entered_in_a_ledger_and_read_from_dask(metric, tmp_path):
    columns, options = question(metric)
    decision = rc.gate(*columns, metric, **options)
    assert decision.released
    assert rc.plan(*columns, metric, **options).rows < 2000
    entered = rc.Ledger(tmp_path / "ledger.db").gate(*columns, metric, holdout="h", **options)
    assert entered.estimate == decision.estimate
    if find_spec("dask"):
        from dask.array import from_array

        lazy = [None if each is None else from_array(each, 200) for each in columns]
        assert rc.gate(*lazy, metric, **options).upper == pytest.approx(decision.upper, abs=1e-6)


def test_the_table_has_every_kind_of_certified_metric():
    listed = {NAMED[name].supports for name in known_names() if not NAMED[name].certified_by}
    assert listed == {rc.as_metric(metric).supports for metric in TABLE}
