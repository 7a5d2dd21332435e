"""The deterministic half: identity (1), the masks, the limits and the sandwich (51)."""

import math

import numpy as np
import pytest
from paper.populations import LOSSES, in_ball, population, true_change

import riskcert as rc
from riskcert.paper import Decomposition, LatticeCover

each_problem = pytest.mark.parametrize(
    ("loss", "model"), [(loss, model) for loss in LOSSES for model in ("linear", "relu")]
)
RADIUS = 0.6
ROUNDING = 1e-11


def cases(loss, model):
    rng = np.random.default_rng(0)
    for seed, (order, tube) in enumerate([(1, 0), (2, 0), (3, 0), (1, 0.1), (2, 0.3)]):
        problem = population(loss, model, size=150, seed=seed).whole
        split = Decomposition(problem, rc.Ball(RADIUS), order, tube)
        yield problem, split, in_ball(100, problem.d, RADIUS, rng)


@each_problem
def test_identity_and_the_three_cases_of_the_crossing_term(loss, model):
    for problem, split, steps in cases(loss, model):
        terms = split.terms(steps)
        total = terms.taylor + terms.remainder + terms.crossing
        np.testing.assert_allclose(total, terms.change, atol=ROUNDING)
        np.testing.assert_allclose(total.mean(axis=1), true_change(problem, steps), atol=ROUNDING)
        assert terms.touches[:, split.in_tube].all()
        assert not terms.taylor[:, split.in_tube].any()
        assert not terms.crossing[~terms.touches].any()
        assert not terms.remainder[terms.touches].any()


@each_problem
def test_each_term_obeys_its_limit(loss, model):
    for _, split, steps in cases(loss, model):
        terms, rows = split.terms(steps), split.row_limits
        lengths = np.linalg.norm(steps, axis=1, keepdims=True)
        envelope = split.remainder_scale(steps)[:, None] * rows.envelope
        assert (np.abs(terms.remainder) <= envelope + ROUNDING).all()
        assert (np.abs(terms.taylor) <= rows.jet_bound(lengths) + ROUNDING).all()
        low, high = split.crossing_range
        assert (terms.crossing >= low * lengths - ROUNDING).all()
        assert (terms.crossing <= high * lengths + ROUNDING).all()
        assert (split.limits.jets >= rows.jets.T).all()
        assert (rows.envelope <= split.limits.envelope).all()


@each_problem
def test_inflated_envelopes_sandwich_the_crossing_term(loss, model):
    for problem, split, steps in cases(loss, model):
        crossing = split.terms(steps).crossing
        for resolution, shells in (0.01, 4), (0.3, 1), (1, 2):
            cells = LatticeCover(split.region, problem.d, resolution, shells).cells(steps)
            assert (crossing <= split.crossing_envelope(cells, 1) + ROUNDING).all()
            assert (-crossing <= split.crossing_envelope(cells, -1) + ROUNDING).all()


@pytest.mark.parametrize("loss", ["hinge", "huber:0.5"])
@pytest.mark.parametrize("model", ["linear", "relu"])
def test_clearance_is_the_least_margin_along_the_whole_path(loss, model):
    problem = Decomposition(population(loss, model).whole, rc.Ball(3)).problem
    for step in in_ball(12, problem.d, 3, np.random.default_rng(0)):
        path = problem.theta + np.linspace(0, 1, 1001)[:, None] * step
        scores = np.array([problem.predict(problem.X, theta) for theta in path])
        margins = scores[..., None] - problem.loss.kinks(problem.y)
        if model == "relu":
            margins = np.concatenate([margins, problem.layers(path).inputs(problem.X)], axis=-1)
        crossed = (margins.min(axis=0) <= 0) & (margins.max(axis=0) >= 0)
        sampled = np.where(crossed.any(axis=-1), 0, np.abs(margins).min(axis=(0, 2)))
        np.testing.assert_allclose(problem.clearance(step[None])[0], sampled, atol=1e-5)


@pytest.mark.parametrize("model", ["linear", "relu"])
@pytest.mark.parametrize("order", [1, 2, 3])
def test_the_remainder_has_the_next_order(model, order):
    split = Decomposition(population("log", model).whole, rc.Ball(1), order)
    step = in_ball(1, split.problem.d, 0.02, np.random.default_rng(1))
    terms = split.terms(np.vstack([step, step / 2]))
    long, short = np.abs(terms.remainder[:, ~terms.touches[0]]).sum(axis=1)
    assert math.log2(long / short) == pytest.approx(order + 1, abs=0.05)


def test_the_networks_jet_bounds_are_frobenius_norms():
    """The net of directions needs the tensor's norm, not only its largest value on unit steps."""
    network = population("squared", "relu").whole
    axes = np.eye(network.d)

    def quadratic(steps):
        return network.jet(steps, 2) - network.jet(steps, 1)

    tensor = np.array([quadratic(axes + axis) - quadratic(axes - axis) for axis in axes]) / 4
    first, second = network.row_limits(2, 0.1).jets
    np.testing.assert_allclose(np.linalg.norm(network.jet(axes, 1), axis=0), first)
    assert (np.linalg.norm(tensor, axis=(0, 1)) <= second * (1 + 1e-12)).all()
    np.testing.assert_allclose(network.gradient(), network.jet(axes, 1).mean(axis=1))


def test_the_hinge_example_of_section_4_2():
    problem = population("hinge").whole
    steps = in_ball(50, 2, 0.6, np.random.default_rng(0))
    split = Decomposition(problem, rc.Ball(0.6))
    R, H = 1 - problem.y * problem.scores, steps @ problem.X.T * problem.y
    crossing = np.select([R == 0, R * (R - H) <= 0], [np.maximum(-H, 0), np.abs(H - R)])
    terms = split.terms(steps)
    assert split.in_tube.any()
    np.testing.assert_allclose(terms.taylor, -H * (R > 0), atol=1e-15)
    np.testing.assert_allclose(terms.crossing, crossing, atol=1e-15)
    assert split.crossing_range == pytest.approx((0, problem.norm_bound), rel=1e-5)
