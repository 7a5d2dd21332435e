"""What a caller leaves out declares nothing, and what the sample refutes is refused."""

import math
import pickle

import numpy as np
import pytest
from paper.populations import population

import riskcert as rc
from riskcert.metrics.losses.regression import Squared
from riskcert.paper import (
    SCALAR_BOUNDS,
    Decomposition,
    LatticeCover,
    Limits,
    LocalProblem,
    Moment,
    full_ball_step,
    paper_band,
    truncated_mean_bounds,
)


class Median(LocalProblem):
    """The loss |θ − z| at θ = 0."""

    def __init__(self, smooth=False, **declared):
        self.z, self.n, self.theta = np.linspace(-0.5, 1, 2000), 2000, np.zeros(1)
        self.smooth = smooth
        self.declared = {"jets": np.ones(1), "envelope": 0.0, "change_slope": 1.0} | declared

    def change(self, steps):
        return np.abs(steps - self.z) - np.abs(self.z)

    def jet(self, steps, order):
        return -steps * np.sign(self.z)

    def clearance(self, steps):
        return np.abs(self.z - self.z.clip(np.minimum(steps, 0), np.maximum(steps, 0)))

    def limits(self, order, radius):
        return Limits(**self.declared)


class LostClearance(Median):
    def clearance(self, steps):
        return np.full((len(steps), self.n), np.nan)


class LostRange(Squared):
    def derivative_range(self, order, predictions, targets):
        known = super().derivative_range(order, predictions, targets)
        return known if order == 1 else rc.Interval(0.0, math.nan)


@pytest.mark.parametrize("problem", [Median(), Median(margin_slope=1.0), LostClearance()])
def test_the_sandwich_holds_whatever_is_left_unsaid(problem):
    split, steps = Decomposition(problem, rc.Ball(0.4)), np.linspace(-0.4, 0.4, 41)[:, None]
    cells, terms = LatticeCover(split.region, 1, 0.3).cells(steps), split.terms(steps)
    assert np.abs(terms.remainder).max() < 1e-12
    assert (terms.crossing <= split.crossing_envelope(cells, 1) + 1e-12).all()


def rows(loss, **declared):
    rng = np.random.default_rng(0)
    return rc.LinearProblem(
        rng.uniform(-1, 1, (500, 2)), rng.random(500), [0.5, 0], loss, **declared
    )


@pytest.mark.parametrize(
    ("problem", "options", "cause"),
    [
        (Median(margin_slope=0.5), {}, "`margin_slope`"),
        (Median(residual_slope=0.5), {}, "`residual_slope`"),
        (Median(smooth=True), {}, "`smooth`"),
        (Median(jets=np.full(1, np.inf)), {"moment": Moment(1)}, "lacks `row_limits`"),
        (rows(LostRange(), norm_bound=2, target_range=(0, 1)), {}, "remainder has no known range"),
        (rows("squared", norm_bound=2), {"order": 2}, "moment of the whole jet's length"),
        (rows("squared", norm_bound=2), {"moment": Moment(0.01)}, "contradicts moment="),
        (
            rows("squared"),
            {"moment": Moment(10), "remainder_moment": Moment(0.01)},
            "contradicts remainder_moment=",
        ),
        (
            rows("absolute"),
            {"moment": Moment(10), "crossing_moment": Moment(1e-5)},
            "contradicts crossing_moment=",
        ),
    ],
)
def test_a_declaration_that_cannot_serve_is_refused(problem, options, cause):
    with pytest.raises(rc.AssumptionError, match=cause):
        paper_band(problem, rc.Ball(1), **options)


def test_a_moment_is_refused_only_if_the_sample_refutes_it():
    samples = np.random.default_rng(0).standard_t(3, (200, 1000))
    Moment(3.0).check(samples, "moment")
    with pytest.raises(rc.AssumptionError, match="contradicts moment="):
        truncated_mean_bounds(samples[0], Moment(0.3))


def test_a_scalar_bound_sees_one_function_for_all_lengths_of_a_direction():
    seen = []

    def watched(batch):
        seen.append(batch)
        return SCALAR_BOUNDS["bernstein"](batch)

    band = paper_band(rows("absolute", norm_bound=2), rc.Ball(1), taylor=watched)
    band.upper([[0.1, 0.2], [0.3, 0.6]])
    np.testing.assert_allclose(*seen[0].values)
    assert band.method == "bernstein, taylor=watched"


def test_a_saved_decision_holds_no_rows():
    people = population("log", "relu")
    network = people.sample(2000, np.random.default_rng(0))
    saved = pickle.dumps(full_ball_step(network, rc.Finite(np.eye(network.d) / 10)))
    assert len(saved) < 2000
    decision = pickle.loads(saved)
    np.testing.assert_array_equal(
        decision.apply(people.X), network.predict(people.X, decision.theta)
    )
    with pytest.raises(rc.InputError, match="3 features but the network has 2"):
        decision.apply(np.ones((4, 3)))


def test_nor_does_that_of_a_problem_of_ones_own():
    decision = full_ball_step(Median(margin_slope=1.0), rc.Ball(0.2))
    assert decision.released
    assert len(pickle.dumps(decision)) < 2000
    with pytest.raises(rc.AssumptionError, match="lacks `predictor`"):
        decision.apply(np.ones((4, 1)))
