"""Floating point must not move a bound inward, nor set off a false alarm."""

import numpy as np
import pytest

import riskcert as rc
from riskcert.paper import Shells, full_ball_step, paper_band, peel, proposal_gate


def on_one_feature(y, theta, loss):
    return rc.LinearProblem(np.ones((len(y), 1)), y, [theta], loss, norm_bound=1)


@pytest.mark.parametrize("length", [1e-3, 1e-100, 1e-170, 1e-300])
def test_a_step_whose_square_underflows_is_not_proved_by_noise(length):
    problem = on_one_feature(np.arange(101) < 51, 0.0, "log")
    assert not proposal_gate(problem, [length], 0.1).released


@pytest.mark.parametrize(("theta", "step"), [(1.0, 1e-17), (1e12, 1e-5), (1.0, 0.1)])
def test_a_rise_at_a_kink_counts_even_if_the_score_cannot_show_it(theta, step):
    """The incumbent is the median, so every step is harmful."""
    problem = on_one_feature(theta + (np.arange(5000) % 5 < 2), theta, "absolute")
    assert not full_ball_step(problem, rc.Finite([[step]])).released


def test_huber_rows_next_to_a_kink_get_the_jet_of_their_own_side():
    y = np.arange(-30, 31) / 10
    for theta in np.arange(1, 12) / 10:
        band = paper_band(on_one_feature(y, theta, "huber:0.5"), rc.Ball(0.04), order=2)
        assert np.abs(band.decomposition.terms([[0.04], [-0.04]]).remainder).max() < 1e-15


def test_a_huge_target_does_not_contradict_the_limits():
    y = np.append(np.linspace(1, 2, 2000), 1e13)
    assert paper_band(on_one_feature(y, 0.33, "absolute"), rc.Ball(0.4)).upper([0.3]) < 0


@pytest.mark.parametrize(
    "region", [rc.Finite([[1, 0]]), rc.Hull([[1, 0]]), rc.Ball(1, [[1], [0]])], ids=repr
)
def test_a_short_step_in_another_direction_lies_outside(region):
    steps = np.array([[0, 0], [1 + 1e-12, 1e-12], [0, 1e-10]])
    assert region.contains(steps).tolist() == [True, True, False]


def test_a_missing_mean_gets_no_peeled_bound():
    with pytest.raises(rc.InputError, match="finite"):
        peel(lambda radius, level: 0.1, Shells([1])).risk_bounds([0.5, np.nan])
