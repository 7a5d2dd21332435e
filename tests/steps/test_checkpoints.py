import numpy as np
import pandas as pd
import pytest
from coverage_checks import assert_caught, assert_covers

import riskcert as rc

Y = np.random.default_rng(0).uniform(-1, 1, 3000)
OPTIONS = {"loss": "absolute", "target_range": (-1, 1)}


def constant(*values):
    """Checkpoints whose risk grows with the size of the value they predict."""
    return [np.full(len(Y), value) for value in values]


def test_training_stops_at_the_first_checkpoint_that_is_not_proved():
    made = []

    def train():
        buffer = np.empty(len(Y))  # Written over each time.
        for value in (0.7, 0.4, 0.1, 0.3, 0.0):
            made.append(value)
            buffer[:] = value
            yield buffer

    decision = rc.safe_stop(Y, *constant(1.0), train(), margin=0.01, **OPTIONS)
    assert (decision.best, decision.passed, decision.tested) == (2, (0, 1, 2), 4)
    assert made == [0.7, 0.4, 0.1, 0.3]
    assert decision.lower < (0.1**2 - 1) / 2 < decision.upper == -0.03
    assert decision.estimate == pytest.approx(np.mean(np.abs(Y - 0.1) - np.abs(Y - 1)))
    assert "RELEASE checkpoint 2" in str(decision)


@pytest.mark.parametrize("kind", [dict, pd.DataFrame])
def test_patience_outlasts_a_poor_start_and_the_best_estimate_wins(kind):
    checkpoints = kind(dict(zip("abcdef", constant(1.0, 0.5, 0.0, 0.4, 0.9, 0.0), strict=True)))
    arguments = Y, *constant(0.7), checkpoints
    hasty = rc.safe_stop(*arguments, against="incumbent", **OPTIONS)
    assert (hasty.released, hasty.best, hasty.tested) == (False, None, 1)
    assert hasty.lower > 0
    assert str(hasty).startswith("RETAIN")
    patient = rc.safe_stop(*arguments, against="incumbent", patience=1, **OPTIONS)
    assert (patient.best, patient.passed, patient.tested) == ("c", tuple("bcd"), 5)


@pytest.mark.parametrize("options", [{}, {"against": "incumbent", "patience": 3}])
def test_checkpoints_that_are_no_better_pass_at_most_at_alpha(options):
    careful = heedless = 0
    for seed in range(100):
        incumbent, *checkpoints = np.random.default_rng(seed).integers(2, size=(9, 200))
        common = {"loss": "loss", "support": (0, 1), "alpha": 0.2}
        careful += rc.safe_stop(None, incumbent, checkpoints, **common, **options).released
        heedless += any(rc.gate(None, incumbent, one, **common).released for one in checkpoints)
    assert_covers(careful, 100, 0.2)
    assert_caught(heedless, 100, 0.2)


def test_frames_of_class_probabilities_keep_the_order_that_they_name():
    y = np.where(Y > -0.6, "a", "b")
    old, *new = (pd.DataFrame({"b": np.full(len(y), p), "a": 1 - p}) for p in (0.7, 0.45, 0.2, 0.6))
    decision = rc.safe_stop(y, old, new, "brier", accept="no-skill")
    assert decision.passed == (0, 1)
    assert decision.estimate == pytest.approx(0.16 - 0.41, abs=0.02)


def test_an_incumbent_indexed_in_another_order_is_refused():
    y = pd.Series(Y)
    with pytest.raises(rc.InputError, match="different order"):
        rc.safe_stop(y, y[::-1], constant(0.0), **OPTIONS)


def test_an_error_names_the_checkpoint_and_only_remedies_that_exist():
    with pytest.raises(rc.AssumptionError, match=r"(?s)checkpoint 'first'.*max_change") as caught:
        rc.safe_stop(Y, Y, {"first": -Y}, "absolute")
    assert "guard" not in str(caught.value)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "empty"),
        ({"patience": 2}, "against='incumbent'"),
        ({"margin": -0.1}, "add up"),
        ({"against": "best"}, "'previous' or 'incumbent'"),
        ({"patience": -1}, "whole number"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(rc.InputError, match=message):
        rc.safe_stop(Y, Y, [], **OPTIONS, **options)
