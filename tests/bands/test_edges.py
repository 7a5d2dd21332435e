"""Populations and losses on which a band has the least room. Each true change is exact."""

import numpy as np
import pytest
from band_populations import true_changes
from numpy.testing import assert_allclose
from scipy import stats

import riskcert as rc
from riskcert.metrics.losses.regression import Absolute


def assert_encloses(band, steps, truth):
    assert (band.lower(steps) <= truth).all()
    assert (truth <= band.upper(steps)).all()


@pytest.mark.parametrize(("k", "narrowing"), [(1, 0.7), (2, 0.5), (3, 0.3)])
@pytest.mark.parametrize("share", [0.02, 0.3])
@pytest.mark.parametrize("target", [-9.0, 0.0, 0.2], ids=["far", "on the kink", "crossing"])
def test_the_exact_miss_rate_on_two_rows_of_full_length(k, narrowing, share, target):
    """The sample is a binomial count, so the miss rate is a finite sum."""
    n, alpha, X = 150, 0.05, np.eye(1, k)[[0, 0]]
    rows = rc.LinearProblem(X, [target, 9.0], np.zeros(k), "absolute", norm_bound=1)
    steps = np.outer([-1, -0.2, -1e-6, 1e-6, 0.2, 0.21, 0.5, 1], X[0])
    truth, law = true_changes(rows, steps) @ [share, 1 - share], stats.binom(n, share)
    counts, covered = np.arange(law.ppf(1e-3), law.isf(1e-3) + 1), np.zeros(2)
    narrowing /= 1 if target < 0 else 5  # The linear term alone has the least slack.
    for count in counts:
        band = rc.band(rows.take(1 * (np.arange(n) >= count)), rc.Ball(1.0), alpha)
        estimate = band.estimate(steps)
        room = np.where(truth > estimate, band.upper(steps), band.lower(steps)) - estimate
        error = abs(truth - estimate) - 1e-14
        covered += [law.pmf(count) * (error <= c * abs(room)).all() for c in (1, narrowing)]
    assert covered[1] < 1 - alpha <= covered[0]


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


class Forgetful(Absolute):
    kinks = rc.Loss.kinks


@pytest.mark.parametrize("k", [1, 3])
def test_a_kink_that_the_loss_does_not_declare_is_refused(k):
    rows = rc.LinearProblem(np.eye(9, k), np.full(9, 0.2), np.zeros(k), Forgetful(), norm_bound=1)
    with pytest.raises(rc.AssumptionError, match="kinks"):
        rc.band(rows, rc.Ball(1.0))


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


def test_a_tie_is_broken_as_the_updated_model_breaks_it():
    """The scores of the incumbent and of the step cancel, but those of their sum do not."""
    X, theta, step = np.ones((200, 2)), np.array([0.1, 0.4]), np.array([-0.2, -0.3])
    assert X[0] @ theta + X[0] @ step <= 0 < X[0] @ (theta + step)
    band = rc.band(rc.LinearProblem(X, np.zeros(200), theta, "zero_one"), rc.Finite([step]))
    assert band.estimate(step) == 0
    assert_encloses(band, step, 0.0)


class Capped(rc.Loss):
    lipschitz = 1.0

    def value(self, y, prediction):
        return np.minimum(np.abs(prediction - y), 1.0)


def test_a_step_that_the_scores_cannot_show_is_covered_without_convexity():
    rows = rc.LinearProblem(np.ones((500, 1)), np.full(500, 1e12), [1e12], Capped(), norm_bound=1)
    assert_encloses(rc.band(rows, rc.Finite([[1e-5]])), [[1e-5]], 1e-5)
