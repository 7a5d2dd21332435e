"""Questions whose verdict could say more than its proof."""

import numpy as np
import pytest
from scipy.special import expit

import riskcert as rc
from riskcert.metrics import mean_evidence

RNG = np.random.default_rng(0)
Y = RNG.integers(2, size=2000)
OLD, NEW = (expit(RNG.normal(skill * (2 * Y - 1))) for skill in (0.5, 1.5))


def test_a_relative_margin_never_turns_into_harm_where_values_are_negative():
    old = -1 - RNG.random(2000)
    with pytest.raises(rc.InputError, match="wrong way"):
        rc.gate(None, old, 1.02 * old, "score", relative_margin=0.05, trim=True)
    options = {"relative_margin": 0.05, "trim": True, "support": (-np.inf, 0)}
    assert not rc.gate(None, old, 1.02 * old, "score", **options).released
    assert rc.gate(None, old, 0.9 * old, "score", **options).released
    with pytest.raises(rc.InputError, match="one sign"):
        rc.gate(Y, NEW, OLD, "cost:-9,1/1,-9", relative_margin=0.5)
    assert not rc.gate(Y, NEW, OLD, "cost:-9,0/0,-9", relative_margin=0.5).released


@pytest.mark.parametrize("metric", ["auc", "f1"])
def test_a_guard_is_refused_by_name_where_the_metric_has_none(metric):
    with pytest.raises(rc.InputError, match="guard=True"):
        rc.gate(Y, OLD, NEW, metric, guard=True)
    assert rc.gate(Y, OLD, NEW, "zero_one", guard=True).guard is None


def test_a_margin_on_weights_without_a_maximum_is_refused_since_nothing_could_prove_it():
    options = {"guard": True, "sample_weight": 1.0 + Y}
    assert rc.gate(Y, OLD, NEW, "brier", margin=-0.001, **options).released
    with pytest.raises(rc.InputError, match="max_weight"):
        rc.gate(Y, OLD, NEW, "brier", margin=0.001, **options)


def test_the_share_that_falls_back_is_of_all_rows_when_the_metric_counts_one_class():
    for require in ("brier <= incumbent", "brier <= incumbent for each slice"):
        decision = rc.gate(Y, OLD, NEW, "recall", require=require, guard=True, slices=Y * 0)
        assert decision.fallback_share == decision.release.serve(OLD, {"candidate": NEW})[1].mean()


def test_a_perplexity_that_overflows_asks_for_the_lengths():
    totals = RNG.uniform(1000, 2000, 500)
    with pytest.raises(rc.InputError, match="`per`"):
        rc.gate(None, totals, totals - 50, "perplexity", support=(0, 2000))


def test_a_metric_of_ones_own_is_held_to_its_declared_range():
    class Closeness(rc.MeanMetric):
        name = title = "closeness"
        value_range = rc.Interval(0, 0.5)
        needs = rc.Needs(title=title, target="number")

        def row_values(self, rows, prediction):
            return np.abs(prediction.values - rows.y)

    with pytest.raises(rc.InputError, match="value_range"):
        rc.gate(Y, OLD, NEW, Closeness())


def test_a_class_too_small_to_trim_is_bounded_as_if_nothing_were_trimmed():
    y = (np.arange(1000) < 80).astype(int)
    old, options = 0.1 + 0.8 * (np.arange(1000) < 20), {"sample_weight": y + 1.0, "max_weight": 3}
    trimmed, plain = (rc.gate(y, old, 0.1 + 0.8 * y, "recall", trim=t, **options) for t in (1, 0))
    assert trimmed.criteria[0].left_out == 0
    assert trimmed.upper == plain.upper < 0


def test_the_verdict_says_that_the_overall_change_is_trimmed_though_no_slice_is():
    options = {"require": "brier <= incumbent + 0.3 for each slice", "trim": True}
    decision = rc.gate(Y, OLD, NEW, slices=np.arange(2000) % 25, **options)
    assert decision.released
    assert not any(each.left_out for each in decision.criteria[0].slices)
    assert decision.criteria[0].left_out > 0


def test_under_a_guard_the_bounds_that_are_not_conditional_on_it_share_one_sliver(monkeypatch):
    levels = {}

    def noting(name, sides):
        real = getattr(mean_evidence, name)

        def noted(*args):
            key = name, id(args[0]) if sides == 2 else 0
            levels[key] = max(levels.get(key, 0), sides * args[-1])
            return real(*args)

        monkeypatch.setattr(mean_evidence, name, noted)

    monkeypatch.setattr(mean_evidence.MeanEvidence, "find_lower", lambda *_: -np.inf)
    noting("mean_interval", 2)
    noting("uncovered_share", 1)
    options = {"sample_weight": 1.0 + Y, "max_weight": 2, "target_range": (0, 1)}
    decision = rc.gate(Y, OLD, NEW, "rmse", guard=True, **options)
    assert len(levels) == 3
    assert sum(levels.values()) <= 0.01 * decision.level * (1 + 1e-9)
