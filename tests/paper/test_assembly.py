"""How a band is put together, what it shows, and what it refuses."""

import math

import numpy as np
import pytest
from paper.populations import LOSSES, METHODS, in_ball, population, region_and_steps, true_change
from scipy import sparse
from scipy.stats import chi2

import riskcert as rc
from riskcert.metrics.losses.regression import Absolute, Squared
from riskcert.paper import Limits, LocalProblem, Moment, ReluNetwork, paper_band


def sample(loss="hinge", n=500, **shape):
    return population(loss, **shape).sample(n, np.random.default_rng(0))


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("method", METHODS)
def test_each_name_works_with_nothing_else_given_and_is_reproducible(loss, method):
    problem = sample(loss, 60, d=3)
    for kind in ("ball", "subspace", "hull", "finite"):
        region, steps = region_and_steps(kind, 3, 5, np.random.default_rng(0))
        steps = np.vstack([np.zeros(3), steps])
        band = rc.band(problem, region, method=method)
        again = rc.band(problem, region, method=method, rng=band.seed)
        lower, estimate, upper = band.lower(steps), band.estimate(steps), band.upper(steps)
        np.testing.assert_array_equal(upper, again.upper(steps))
        np.testing.assert_allclose(estimate, true_change(problem, steps), atol=1e-12)
        assert lower[0] == upper[0] == 0
        assert np.isfinite(upper - lower).all()
        assert (lower[1:] < estimate[1:]).all()
        assert (estimate[1:] < upper[1:]).all()
        assert sum(band.spending.values()) == pytest.approx(0.05)


@pytest.mark.parametrize(
    ("loss", "options", "events"),
    [
        ("hinge", {}, "taylor lower, taylor upper, crossing lower, crossing upper"),
        ("log", {}, "taylor lower, taylor upper, remainder"),
        ("log", {"remainder": "envelope"}, "taylor lower, taylor upper"),
        ("squared", {"order": 2}, "taylor lower, taylor upper"),
        ("huber:0.5", {"side": "upper"}, "taylor upper, remainder, crossing upper"),
        ("hinge", {"expected": True}, ""),
    ],
)
def test_alpha_goes_only_to_events_that_can_fail(loss, options, events):
    assert ", ".join(paper_band(sample(loss), rc.Ball(0.4), **options).spending) == events


def test_a_one_sided_band_says_nothing_about_the_other_side():
    assert paper_band(sample(), rc.Ball(0.4), side="upper").lower([0.1, 0]) == -math.inf


def test_the_components_add_up_to_the_band():
    band = paper_band(
        sample("huber:0.5"), rc.Ball(0.4), taylor="local_rademacher", crossing="dirichlet"
    )
    steps = in_ball(6, 2, 0.4, np.random.default_rng(0))
    parts = band.components(steps)
    np.testing.assert_allclose(
        band.upper(steps), parts.taylor_upper + parts.remainder + parts.crossing_upper
    )
    np.testing.assert_allclose(
        band.lower(steps), parts.taylor_lower - parts.remainder + parts.crossing_lower
    )


def test_the_constants_are_those_of_the_proofs():
    """Simulation cannot see a lost union bound inside so conservative a band; arithmetic can."""
    n, share, B = 5000, 0.05 / 5, 1.5
    problem, steps = sample("huber:0.5", n), np.array([[0.3, 0.0], [0.0, -0.1], [0.1, 0.1]])
    t, ball = np.linalg.norm(steps, axis=1), rc.Ball(0.4)
    listed = paper_band(problem, rc.Finite(steps))
    split = listed.decomposition
    J, C = split.terms(steps).taylor, split.terms(steps).crossing

    def bernstein(values, width, count, blur=0):
        L = math.log(2 * count / share) / (n - 1)
        spread = (values.std(axis=-1) + blur) * math.sqrt(2 * L)
        return values.mean(axis=-1) + spread + 7 * width * L / 3 + 2 * blur

    def rademacher(average, width, count):
        return 2 * average + 3 * width * math.sqrt(math.log(2 * count / share) / (2 * n))

    def same(actual, expected):
        np.testing.assert_allclose(actual, expected, rtol=1e-4)

    parts = listed.components(steps)
    same(parts.taylor_upper, bernstein(J, B * t, 3))
    same(parts.crossing_upper, bernstein(C, 1.5 * B * t, 3))
    same(parts.remainder, t**2 / 2 * bernstein(np.square(problem.X).sum(axis=1), B**2, 1))

    polar = paper_band(problem, ball)
    parts, scale = polar.components(steps), polar.taylor.scale
    same(parts.taylor_upper, bernstein(J, B * t, (2 / scale + 1) ** 2 + 1, scale * B * t / 2))
    cover = polar.crossing.cover
    cells, count = cover.cells(steps), 10 * math.pi / 2 * (1 / cover.resolution + 2) ** 2
    envelope = polar.decomposition.crossing_envelope(cells, 1).clip(max=B * cells.length[:, None])
    same(parts.crossing_upper, bernstein(envelope, 1.5 * B * cells.length, count))

    whole_jet = np.linalg.norm(split.taylor(np.eye(2))) / n
    parts = paper_band(problem, ball, method="rademacher", resolution=0.5).components(steps)
    same(parts.taylor_upper, J.mean(axis=1) + rademacher(0.4 * whole_jet, 0.4 * B, 1))
    parts = paper_band(problem, ball, method="local_rademacher", patch=0.01).components(steps)
    average = np.linalg.norm(J, axis=1) / n + 0.02 * whole_jet
    same(parts.taylor_upper, J.mean(axis=1) + rademacher(average, B * (t + 0.02), 81**2))


def test_the_bernstein_band_is_within_ten_times_the_limit():
    rng, n = np.random.default_rng(0), 10_000
    y = rng.choice([-1.0, 1.0], n)
    X = (rng.standard_normal((n, 2)) + np.outer(y, [0.85, 0])) / [math.hypot(1, 0.85), 1]
    X *= math.sqrt(8) / np.maximum(np.linalg.norm(X, axis=1, keepdims=True), math.sqrt(8))
    y[: n // 4] *= -1
    problem = rc.LinearProblem(X, y, [0.7, 0.35], norm_bound=math.sqrt(8))
    steps = 0.1 * np.column_stack([np.cos(np.arange(12)), np.sin(np.arange(12))])
    band = paper_band(problem, rc.Ball(0.4))
    limit = np.sqrt(chi2.ppf(0.95, 2) * problem.changes(steps).var(axis=1) / n)
    assert ((band.upper(steps) - band.lower(steps)) / 2 <= 10 * limit).all()


@pytest.mark.parametrize("method", METHODS)
def test_a_thousand_dimensions_need_no_list(method):
    band = paper_band(sample(d=1000), rc.Ball(0.4), method=method, order=2)
    assert np.isfinite(band.upper(in_ball(3, 1000, 0.4, np.random.default_rng(0)))).all()


def test_sparse_and_single_precision_rows_give_the_same_band():
    dense, steps = sample("huber:0.5"), in_ball(5, 2, 0.4, np.random.default_rng(0))
    expected = paper_band(dense, rc.Ball(0.4), order=2).upper(steps)
    for X in sparse.csr_array(dense.X), dense.X.astype(np.float32):
        problem = rc.LinearProblem(X, dense.y, dense.theta, dense.loss, norm_bound=1.5)
        np.testing.assert_allclose(
            paper_band(problem, rc.Ball(0.4), order=2).upper(steps), expected, rtol=1e-4
        )


class Wave(LocalProblem):
    """The loss sin(θ + z), written against the protocol alone."""

    smooth = True

    def __init__(self, z, curvature=1.0):
        self.z, self.n, self.theta, self.curvature = z, len(z), np.zeros(1), curvature

    def change(self, steps):
        return np.sin(steps + self.z) - np.sin(self.z)

    def jet(self, steps, order):
        return steps * np.cos(self.z)

    def clearance(self, steps):
        return np.full((len(steps), self.n), np.inf)

    def limits(self, order, radius):
        return Limits(jets=np.ones(1), envelope=self.curvature, change_slope=1.0)


@pytest.mark.parametrize("method", METHODS)
def test_a_problem_of_ones_own(method):
    z, steps = np.random.default_rng(0).uniform(0, 1, 20_000), np.linspace(-0.3, 0.3, 7)
    band = rc.band(Wave(z), rc.Ball(0.3), method=method)
    truth = np.cos(steps) - np.cos(steps + 1) - 1 + np.cos(1)
    assert (band.lower(steps[:, None]) <= truth + 1e-15).all()
    assert (truth <= band.upper(steps[:, None]) + 1e-15).all()
    assert band.upper([-0.3]) < 0


class Flattered(Squared):
    def derivative_range(self, order, predictions, targets):
        return rc.Interval(-0.01, 0.01)


class MayJump(Absolute):
    convex, lipschitz = False, math.inf


def linear(loss="hinge", theta=(0.5, 0), **declared):
    X = np.random.default_rng(0).uniform(-1, 1, (40, 2))
    return rc.LinearProblem(X, np.arange(40) % 2, theta, loss, **{"norm_bound": 2} | declared)


@pytest.mark.parametrize(
    ("problem", "options", "cause"),
    [
        (linear(norm_bound=None), {}, "Declare norm_bound"),
        (linear(norm_bound=None), {"moment": Moment(1)}, "crossing_moment="),
        (linear("log", norm_bound=None), {"moment": Moment(1)}, "remainder_moment="),
        (linear("squared"), {}, "target_range.*moment="),
        (linear("poisson", (400, 0), target_range=(0, 1)), {}, "overflows"),
        (linear("zero_one"), {}, "'zero_one' lacks .*derivative"),
        (linear(MayJump()), {}, "rule out a jump"),
        (linear(Flattered()), {}, "contradicts the declared limit"),
        (Wave(np.ones(9), curvature=0.1), {}, "contradicts the declared limit `envelope`"),
        (Wave(np.ones(9)), {"order": 2}, "lacks a jet of order 2"),
        (linear("log", np.zeros((2, 2))), {}, "coefficient matrix"),
        (linear(groups=np.arange(40) // 2), {}, "groups"),
        (linear(sample_weight=np.ones(40), max_weight=1), {}, "sample_weight"),
        (linear().take(slice(1)), {}, "at least 2 rows"),
        ("rows", {}, "must be a LinearProblem"),
        (linear(), {"method": "bootstrap"}, "Unknown method 'bootstrap'"),
        (linear(), {"taylor": "envelope"}, "Unknown taylor"),
        (linear(), {"order": 0}, "order"),
        (linear(), {"tube": -1}, "tube"),
        (linear(), {"side": "left"}, "side"),
        (linear(), {"moment": 2.0}, "Moment"),
        (linear(), {"resolution": 0}, "resolution"),
        (linear(), {"method": "rademacher", "resolution": 1e-3}, "at most 50,000"),
    ],
)
def test_what_cannot_be_certified_is_refused_with_its_cause(problem, options, cause):
    with pytest.raises(rc.InputError, match=cause):
        paper_band(problem, rc.Ball(0.4), **options)


@pytest.mark.parametrize(
    ("region", "step", "cause"),
    [
        (rc.Ball(0.4), [0.5, 0], "outside the region"),
        (rc.Ball(0.4, [[1], [0]]), [0, 0.1], "outside the region"),
        (rc.Ball(0.4, feasible=lambda v: v[:, 0] >= 0), [-0.1, 0], "outside the region"),
        (rc.Hull([[0.2, 0], [0, 0.2]]), [0.15, 0.15], "outside the region"),
        (rc.Finite([[0.2, 0]]), [0.1, 0], "outside the region"),
        (rc.Ball(0.4), [0.1, 0, 0], r"shape \(m, 2\)"),
        (rc.Hull([[0.2, 0, 0]]), [0.1, 0], "3 entries but the model has 2"),
        (rc.Ball(0.4, np.eye(3)), [0.1, 0], "3 rows but the model has 2"),
    ],
)
def test_a_step_or_region_that_does_not_fit_is_refused(region, step, cause):
    with pytest.raises(rc.InputError, match=cause):
        paper_band(linear(), region).upper(step)


def test_the_network_checks_its_shapes_and_its_rows():
    X, y = np.ones((4, 2)), [0, 1, 0, 1]
    with pytest.raises(rc.InputError, match=r"hidden must have shape \(2, 3\)"):
        ReluNetwork(X, y, np.ones((3, 2)), np.ones(3))
    with pytest.raises(rc.AssumptionError, match="norm_bound"):
        ReluNetwork(X, y, np.ones((2, 3)), np.ones(3), norm_bound=1)
