"""Inputs that could be paired wrongly give the right answer, or an error that says why not."""

import numpy as np
import pandas as pd
import pytest
from populations import classification

import riskcert as rc

Y, OLD, NEW = classification()


def multiclass(count, n=1500):
    """Class indices, a good model and a poor one."""
    rng = np.random.default_rng(0)
    y = rng.integers(count, size=n)
    good, poor = (
        s * np.eye(count)[y] + (1 - s) * rng.dirichlet(np.ones(count), n) for s in (0.6, 0.1)
    )
    return y, good, poor


def test_numerals_that_were_sorted_as_text():
    y, good, poor = multiclass(12)
    classes = sorted(map(str, range(12)))
    with pytest.raises(ValueError, match="Give `classes`"):
        rc.gate(np.array(classes)[y], good, poor, "log")
    assert rc.gate(np.array(classes)[y], good, poor, "log", classes=classes).lower > 0


def test_labels_from_one_with_the_last_class_absent():
    y, good, poor = multiclass(3)
    with pytest.raises(ValueError, match="no-skill"):
        rc.gate(y[y < 2] + 1, good[y < 2], poor[y < 2], "log")
    assert rc.gate(y[y > 0], good[y > 0], poor[y > 0], "log").lower > 0


def test_a_frames_columns_name_the_classes_in_any_letter_case():
    y, good, poor = multiclass(3)
    names = ["low", "mid", "high"]
    old, new = (pd.DataFrame(p, columns=[name.title() for name in names]) for p in (good, poor))
    decision = rc.gate(np.array(names)[y], old, {"new": new}, "log")
    assert decision.estimate == pytest.approx(rc.gate(y, good, poor, "log").estimate)
    assert (
        rc.gate(np.array(names)[y], old, {"new": new.iloc[:, ::-1]}, "log").upper == decision.upper
    )


@pytest.mark.parametrize("spelling", [[0, 1], ["no", "yes"]])
def test_predicted_labels_in_another_spelling(spelling):
    signs = 2 * Y - 1
    with pytest.raises(ValueError, match="Spell the labels alike"):
        rc.gate(signs, np.array(spelling)[Y], np.where(OLD > 0.5, 1, -1), "zero_one")


def test_a_shuffled_index_is_refused():
    shuffled = pd.Series(OLD).sample(frac=1, random_state=0)
    with pytest.raises(ValueError, match="same index in a different order"):
        rc.gate(pd.Series(Y), shuffled, NEW, "log")
    with pytest.raises(ValueError, match="same index in a different order"):
        rc.gate(Y, OLD, NEW, "log", blend=True).apply(shuffled, pd.DataFrame(NEW))
    assert rc.gate(pd.Series(Y, index=np.arange(len(Y)) + 9), pd.Series(OLD), NEW, "log").released


def test_durations_are_not_stripped_of_their_units():
    seconds = np.arange(5).astype("m8[s]")
    with pytest.raises(ValueError, match="in one unit"):
        rc.gate(seconds, seconds.astype("m8[ms]"), seconds, "absolute", guard=True)


def test_a_plain_release_is_served_as_it_was_scored():
    y, good, poor = multiclass(3)
    decision = rc.gate(y, poor, 0.985 * good, "brier")
    assert decision.apply(poor, 0.985 * good) == pytest.approx(good)


def test_a_blend_of_votes_has_no_ties_to_break():
    rng = np.random.default_rng(1)
    y = (rng.random(4000) < 0.1).astype(int)
    old, new = np.maximum(y, rng.random((2, 4000)) < 0.15)
    decision = rc.gate(y, old, new, "zero_one", blend=True)
    served = decision.apply(old, new)
    assert decision.weights == {"candidate": 0.5}
    assert ((served >= 0.5) != y).mean() - (old != y).mean() == pytest.approx(decision.estimate)


@pytest.mark.parametrize("seed", range(3))
def test_blends_of_certain_predictions_stay_in_range(seed):
    old, *new = Y ^ (np.random.default_rng(seed).random((7, len(Y))) < 0.3)
    decision = rc.gate(Y, old, dict(enumerate(new)), "log", blend=True, accept="no-skill")
    assert decision.released
    assert decision.lower < decision.estimate < decision.upper < 0


def test_a_large_offset_changes_nothing():
    y, old, new = np.random.default_rng(2).normal(0, 100, (3, 2000)).round()
    moved = rc.gate(y + 1.7e12, old + 1.7e12, new + 1.7e12, "absolute", blend=True)
    assert moved.upper == pytest.approx(rc.gate(y, old, new, "absolute", blend=True).upper, 1e-4)


def test_slice_values_that_print_alike_are_one_slice():
    slices = np.array([1, "1", 2, 2] * 1000, dtype=object)
    assert [s.n for s in rc.gate(Y, OLD, NEW, "brier", slices=slices).slices] == [2000, 2000]


def test_extreme_scales():
    with pytest.raises(ValueError, match="Rescale"):
        rc.mean_bounds(np.tile([-1e306, 1e306], 1000), (-1e306, 1e306))
    x = np.tile([-1.0, 1.0], 1000)
    tiny = rc.mean_bounds(x * 1e-200, (-1e-200, 1e-200), method="bernstein").upper
    assert tiny * 1e200 == pytest.approx(rc.mean_bounds(x, (-1, 1), method="bernstein").upper)


def test_labels_beyond_double_precision_stay_distinct():
    y, good, poor = multiclass(5)
    for old, new in [(good, poor), (good.argmax(axis=1), poor.argmax(axis=1))]:
        offset = 2**60 * (old.ndim == 1)
        found = rc.gate(2**60 + y, offset + old, offset + new, "zero_one")
        assert found.estimate == rc.gate(y, old, new, "zero_one").estimate > 0


def test_a_list_of_unsigned_ids_keeps_its_groups():
    groups = [row % 50 + 2**63 * (row % 50 > 0) for row in range(len(Y))]
    assert rc.gate(Y, OLD, NEW, "brier", groups=groups).units == 50
