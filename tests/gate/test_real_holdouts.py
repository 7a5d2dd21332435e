"""Groups, slices, weights and relative margins."""

import numpy as np
import pytest
from populations import classification

import riskcert as rc

Y, OLD, NEW = classification()
BETTER = NEW["better"]


def test_repeated_rows_in_groups_give_the_band_of_single_rows():
    rows = np.random.default_rng(0).permutation(np.repeat(np.arange(500), 10))
    grouped = rc.gate(Y[rows], OLD[rows], BETTER[rows], "brier", groups=[f"u{r}" for r in rows])
    single = rc.gate(Y[:500], OLD[:500], BETTER[:500], "brier")
    assert (grouped.lower, grouped.upper) == pytest.approx((single.lower, single.upper))
    assert (grouped.n, grouped.units) == (5000, 500)
    assert "per group" in str(grouped)
    assert "Rows are independent" in str(single)


def test_groups_weigh_equally():
    groups = np.append(np.zeros(90), np.arange(1, 11))
    new = np.where(groups == 0, 1.0, 0.0)
    options = {"support": (0, 1), "groups": groups, "average": "groups"}
    decision = rc.gate(None, np.full(100, 0.5), new, "loss", **options)
    assert decision.estimate == pytest.approx((0.5 - 10 * 0.5) / 11)


def harmed_minority():
    minority = np.arange(len(Y)) % 10 == 0
    new = np.where(minority, 0.5, Y * 0.5 + 0.5 * BETTER)
    return new, {"who": np.where(minority, "few", "many")}


def test_a_slice_proved_worse_blocks_the_release():
    new, slices = harmed_minority()
    assert rc.gate(Y, OLD, new, "brier").released
    decision = rc.gate(Y, OLD, new, "brier", slices=slices, alpha=0.2)
    assert not decision.released
    assert [(s.value, s.n, s.proved_worse) for s in decision.slices] == [
        ("few", 400, True),
        ("many", 3600, False),
    ]
    assert "proved worse on who = few" in " ".join(str(decision).split())


def test_the_next_best_is_released_when_a_slice_blocks_the_best():
    new, slices = harmed_minority()
    decision = rc.gate(Y, OLD, {"unfair": new, "fair": BETTER}, "brier", slices=slices, alpha=0.4)
    assert decision.weights == {"fair": 1}
    assert "certifies no slice" in str(decision)


def test_a_slice_margin_must_be_met_by_every_slice():
    halves = np.arange(len(Y)) % 2
    assert rc.gate(Y, OLD, BETTER, "brier", slices=halves, slice_margin=0.005).released
    assert not rc.gate(Y, OLD, BETTER, "brier", slices=halves, slice_margin=0.05).released


@pytest.mark.parametrize(
    "options", [{}, {"blend": True}, {"guard": True, "groups": np.arange(4000) // 2}]
)
def test_a_one_row_slice_is_shown_and_never_proved(options):
    slices = np.arange(len(Y)) == 7
    decision = rc.gate(Y, OLD, BETTER, "brier", slices=slices, **options)
    assert decision.released
    assert [s.n for s in decision.slices] == [3999, 1]
    assert not rc.gate(Y, OLD, BETTER, "brier", slices=slices, slice_margin=0, **options).released


def test_weights_change_the_quantity():
    new, slices = harmed_minority()
    weights = np.where(slices["who"] == "few", 50.0, 0.1)
    decision = rc.gate(Y, OLD, new, "brier", sample_weight=weights, max_weight=50)
    change = np.average((new - Y) ** 2 - (OLD - Y) ** 2, weights=weights)
    assert decision.lower < decision.estimate == pytest.approx(change)
    assert not decision.released


def test_the_unit_of_weight_does_not_matter():
    weights = np.random.default_rng(1).random(len(Y))
    uppers = [
        rc.gate(Y, OLD, BETTER, "brier", sample_weight=weights * unit, max_weight=unit).upper
        for unit in (1.0, 1e6)
    ]
    assert uppers[0] == pytest.approx(uppers[1])


def test_undeclared_weights_go_under_the_guard():
    weights = np.random.default_rng(2).lognormal(size=len(Y))
    decision = rc.gate(Y, OLD, BETTER, "log", blend=True, sample_weight=weights)
    assert decision.released
    assert decision.upper == 0  # No bound on the mean weight, so only the sign is proved.
    assert decision.apply([0.5, 0.5], [0.6, 0.6], [1.0, 1e6])[1] == 0.5
    with pytest.raises(ValueError, match="needs `sample_weight`"):
        decision.apply(OLD, BETTER)


def test_a_relative_margin_scales_with_the_incumbents_risk():
    nudged = np.clip(OLD + 0.01, 0, 1)
    decision = rc.gate(Y, OLD, nudged, "brier", relative_margin=-0.01)
    assert decision.released
    assert decision.margin == pytest.approx(-0.01 * decision.incumbent_risk)
    assert "at most 1%" in str(decision)
    assert not rc.gate(Y, OLD, nudged, "brier", relative_margin=-0.001).released
    assert rc.gate(Y, OLD, BETTER, "brier", relative_margin=0.05).released
    assert not rc.gate(Y, OLD, BETTER, "brier", relative_margin=0.3).released
