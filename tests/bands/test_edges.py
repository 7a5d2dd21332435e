"""Populations and losses on which a band has the least room. Each true change is exact."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import riskcert as rc
from riskcert.losses.regression import Absolute


def assert_encloses(band, steps, truth):
    assert (band.lower(steps) <= truth).all()
    assert (truth <= band.upper(steps)).all()


class BySign(Absolute):
    """Its slope on the kink is 0, as np.sign and automatic differentiation have it."""

    def derivative(self, y, prediction, order):
        return np.sign(prediction - y) * (order == 1)


@pytest.mark.parametrize("k", [1, 2, 3])
@pytest.mark.parametrize("loss", [Absolute(), BySign()], ids=["one-sided", "between"])
def test_any_slope_on_a_kink_will_do(loss, k):
    """Most targets equal the prediction, so it is the median and every step is harmful."""
    y = np.tile([0.0, 0.0, 0.0, -1.0], 5000)
    X = np.eye(1, k)[np.zeros(len(y), int)]
    band = rc.band(rc.LinearProblem(X, y, np.zeros(k), loss, norm_bound=1), rc.Ball(0.5))
    steps, truth = np.outer([-0.4, 0.4], X[0]), np.array([0.2, 0.4])
    assert_allclose(band.estimate(steps), truth)
    assert_encloses(band, steps, truth)


class Tube(Absolute):
    """No loss within `half` of the target."""

    def __init__(self, half):
        self.half = half

    def value(self, y, prediction):
        return np.maximum(np.abs(prediction - y) - self.half, 0.0)

    def derivative(self, y, prediction, order):
        return np.sign(prediction - y) * (np.abs(prediction - y) > self.half) * (order == 1)

    def kinks(self, y):
        return y[:, None] + np.array([-self.half, self.half])


def test_kinks_too_close_to_tell_apart_count_on_both_sides():
    def room(unit):
        rows = rc.LinearProblem(np.ones((4096, 1)), np.zeros(4096), [0], Tube(unit), norm_bound=1)
        band, steps = rc.band(rows, rc.Ball(4 * unit)), unit * np.array([[-1.03], [1.03]])
        return (band.upper(steps) - band.estimate(steps)) / unit

    assert (room(2.0**-34) >= room(1.0) * (1 - 1e-9)).all()


@pytest.mark.parametrize("length", [1.0, 1e-200])
def test_listed_steps_whose_squares_underflow_are_told_apart(length):
    """Misclassification depends on a step's sign, however short it is."""
    X, y = np.repeat([[1.0], [-1.0]], 200, axis=0), np.repeat([1, 0], 200)
    steps = np.array([[length], [-length]])
    band = rc.band(rc.LinearProblem(X, y, [0.0], "zero_one"), rc.Finite(steps))
    assert_allclose(band.estimate(steps), [-0.5, 0.5])
    assert_encloses(band, steps, np.array([-0.5, 0.5]))


class Capped(rc.Loss):
    lipschitz = 1.0

    def value(self, y, prediction):
        return np.minimum(np.abs(prediction - y), 1.0)


def test_a_step_that_the_scores_cannot_show_is_covered_without_convexity():
    rows = rc.LinearProblem(np.ones((500, 1)), np.full(500, 1e12), [1e12], Capped(), norm_bound=1)
    assert_encloses(rc.band(rows, rc.Finite([[1e-5]])), [[1e-5]], 1e-5)
