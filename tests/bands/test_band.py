"""What the default band does, apart from covering."""

import pickle

import numpy as np
import pytest
from band_populations import KINDS, population, steps_in, true_changes
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

import riskcert as rc
from riskcert.bands import linear
from riskcert.bands.build import sharp_band
from riskcert.metrics.losses.margins import Hinge

REGIONS = {
    "line": lambda d: rc.Ball(0.5, basis=np.ones(d)),
    "plane": lambda d: rc.Ball(0.5, basis=np.eye(d, 2) + 0.3),
    "subspace": lambda d: rc.Ball(0.5, basis=np.eye(d, 3) + 0.3),
    "ball": lambda d: rc.Ball(0.5),
    "hull": lambda d: rc.Hull(0.2 * np.eye(3, d) - 0.05),
    "list": lambda d: rc.Finite(0.2 * np.eye(3, d) - 0.05),
}
EACH_METHOD = pytest.mark.parametrize("shape", ["plane", "ball", "list"])


def curves(band, steps):
    return np.array([band.lower(steps), band.estimate(steps), band.upper(steps)])


def setting(shape, kind="hinge", n=500):
    rows = population(kind, 4, size=n)
    region = REGIONS[shape](rows.d)
    return rows, region, steps_in(region, rows.d, 12)


def remade(rows, X=None, y=None, **options):
    X, y = (rows.X if X is None else X), (rows.y if y is None else y)
    return rc.LinearProblem(X, y, rows.theta, rows.loss, norm_bound=rows.norm_bound, **options)


@pytest.mark.parametrize("shape", REGIONS)
@pytest.mark.parametrize("kind", KINDS)
def test_the_estimate_is_exact_and_lies_between_the_limits(kind, shape):
    rows, region, steps = setting(shape, kind)
    band = rc.band(rows, region)
    lower, estimate, upper = curves(band, steps)
    assert_allclose(estimate, true_changes(rows, steps).mean(axis=1), atol=1e-13)
    assert (lower < estimate).all()
    assert (estimate < upper).all()
    assert_array_equal(curves(band, np.zeros(rows.d)), 0.0)
    assert sum(band.spending.values()) == pytest.approx(0.05)


@pytest.mark.parametrize(("k", "target"), [(2, 1.7), (10, 2.2), (50, 3.0)])
def test_the_width_is_near_the_limit_at_every_length(k, target):
    rng = np.random.default_rng(k)
    X, y = rng.normal(size=(10_000, k)), rng.choice([-1, 1], 10_000)
    X[:, 0] = (X[:, 0] + 0.85 * y * rng.choice([-1, 1, 1, 1], 10_000)) / np.hypot(1, 0.85)
    X /= np.maximum(np.linalg.norm(X, axis=1, keepdims=True) / (2 * np.sqrt(k)), 1)
    theta = np.append(0.7, np.full(k - 1, 0.35 / np.sqrt(k - 1)))
    problem = rc.LinearProblem(X, y, theta, norm_bound=2 * np.sqrt(k))
    band, units = rc.band(problem, rc.Ball(0.4)), stats.uniform_direction(k).rvs(24, rng)
    for length, slack in (1e-8, 1.0), (1e-3, 1.0), (0.1, 1.0), (0.4, 1.3):
        steps = length * units
        limit = np.sqrt(stats.chi2.ppf(0.95, k) / 10_000) * problem.changes(steps).std(axis=1)
        assert np.mean((band.upper(steps) - band.lower(steps)) / 2 / limit) < target * slack


@pytest.mark.parametrize(("k", "most"), [(2, 2.8), (8, 4.5)])
def test_the_width_follows_the_weakest_of_correlated_features(k, most):
    rng, n = np.random.default_rng(0), 200_000
    rotation = stats.ortho_group.rvs(k, random_state=rng)
    X = rng.uniform(-1, 1, (n, k)) * np.geomspace(1, 0.04, k) @ rotation
    problem = rc.LinearProblem(X, rng.integers(2, size=n), rotation[0], "log", norm_bound=1.4)
    band, step = rc.band(problem, rc.Ball(1.0)), 0.3 * rotation[-1:]
    limit = np.sqrt(stats.chi2.ppf(0.95, k) / n) * problem.changes(step).std()
    assert (band.upper(step) - band.lower(step)) / 2 < most * limit


@EACH_METHOD
def test_the_same_rows_give_the_same_band(shape, monkeypatch):
    rows, region, steps = setting(shape, n=1500)
    expected = curves(rc.band(rows, region), steps)
    one_by_one = np.hstack([curves(rc.band(rows, region), step) for step in steps[:3]])
    assert_allclose(one_by_one, expected[:, :3], rtol=1e-9)
    assert_array_equal(curves(pickle.loads(pickle.dumps(rc.band(rows, region))), steps), expected)
    monkeypatch.setattr(linear, "CHUNK_VALUES", 1)
    for same in rows.take(np.argsort(rows.y)), remade(rows, sparse.csr_array(rows.X)):
        assert_allclose(curves(rc.band(same, region), steps), expected, rtol=1e-6)


@EACH_METHOD
@pytest.mark.parametrize("kind", ["hinge", "multiclass"])
def test_repeated_rows_in_groups_count_once(shape, kind):
    rows, region, steps = setting(shape, kind)
    copies = np.random.default_rng(0).permutation(np.repeat(np.arange(500), 10))
    grouped = remade(rows, rows.X[copies], rows.y[copies], groups=copies)
    expected = curves(rc.band(rows, region), steps)
    assert_allclose(curves(rc.band(grouped, region), steps), expected, rtol=1e-6)


@EACH_METHOD
def test_weights_give_the_weighted_mean_in_any_unit(shape):
    rows, region, steps = setting(shape)
    weights = np.where(rows.y > 0, 1.0, 0.25)
    one, other = (
        curves(rc.band(remade(rows, sample_weight=c * weights, max_weight=c), region), steps)
        for c in (1, 64)
    )
    assert_allclose(one[1], np.average(rows.changes(steps), axis=1, weights=weights))
    assert_allclose(one, other)


@EACH_METHOD
@pytest.mark.parametrize("factor", [2.0**-40, 2.0**40])
def test_the_unit_of_the_features_does_not_matter(shape, factor):
    rows, region, steps = setting(shape)
    scaled = rc.LinearProblem(
        rows.X * factor, rows.y, rows.theta / factor, norm_bound=rows.norm_bound * factor
    )
    like = rc.Finite(steps / factor) if shape == "list" else rc.Ball(0.5 / factor, region.basis)
    expected = curves(rc.band(rows, region), steps)
    assert_allclose(curves(rc.band(scaled, like), steps / factor), expected, rtol=1e-6)


@EACH_METHOD
def test_one_side_is_tighter_than_two(shape):
    rows, region, steps = setting(shape)
    one, two = (sharp_band(rows, region, 0.05, side) for side in ("upper", "both"))
    ratios = (one.upper(steps) - one.estimate(steps)) / (two.upper(steps) - two.estimate(steps))
    assert ratios.mean() < 0.99  # Each picks its posteriors by a guess, so a single step may lose.
    assert (one.lower(steps) < one.estimate(steps)).all()


@EACH_METHOD
@pytest.mark.parametrize("case", ["one row", "no features", "on the kink", "no slope"])
def test_degenerate_samples_give_finite_limits(shape, case):
    X = {"one row": np.ones((1, 4)), "no features": np.zeros((50, 4))}.get(case, np.ones((50, 4)))
    theta = np.full(4, 9.0 if case == "no slope" else 0.25)
    problem, region = rc.LinearProblem(X, np.ones(len(X)), theta, norm_bound=2), REGIONS[shape](4)
    steps = steps_in(region, 4, 12)
    lower, estimate, upper = curves(rc.band(problem, region), steps)
    assert_allclose(estimate, problem.changes(steps).mean(axis=1), atol=1e-14)
    assert (lower <= estimate).all()
    assert (estimate <= upper).all()
    assert (upper - lower <= 4.001 * np.linalg.norm(steps, axis=1)).all()


@pytest.mark.parametrize("shape", ["plane", "ball"])
@pytest.mark.parametrize("factor", [1e-13, 1e-40, 1e-200])
def test_steps_lost_in_rounding_prove_nothing_false(shape, factor):
    rows, region, steps = setting(shape, "log")
    slopes = rows.changes(1e-7 * steps).mean(axis=1) / 1e-7
    lower, _, upper = curves(rc.band(rows, region), factor * steps) / factor
    assert (lower < slopes).all()
    assert (slopes < upper).all()


def test_a_list_under_zero_one_is_the_exact_binomial_bound():
    X, y = np.ones((200, 1)), np.ones(200)
    X[:12] = -1
    y[:12] = 0
    X[12:] = 0
    problem = rc.LinearProblem(X, y, [1.0], "zero_one")
    assert rc.band(problem, rc.Finite([[-2.0]])).upper([-2.0]) == pytest.approx(
        stats.binomtest(12, 200).proportion_ci(0.95).high
    )


class Wavy(rc.Loss):
    def value(self, y, prediction):
        return np.sin(prediction - y)

    def derivative(self, y, prediction, order):
        return np.sin(prediction - y + order * np.pi / 2)

    def derivative_range(self, order, predictions, targets):
        return rc.Interval(-1.0, 1.0)


def test_a_smooth_loss_that_is_not_convex_goes_to_the_papers_method():
    rows, region, _ = setting("plane")
    problem = rc.LinearProblem(rows.X, rows.y, rows.theta, Wavy(), norm_bound=2)
    assert rc.band(problem, region).method == "bernstein"


class Boastful(Hinge):
    lipschitz = 0.01


@EACH_METHOD
def test_a_false_declaration_is_caught(shape):
    rows, region, steps = setting(shape)
    problem = rc.LinearProblem(rows.X, rows.y, rows.theta, Boastful(), norm_bound=rows.norm_bound)
    with pytest.raises(rc.AssumptionError, match="lipschitz"):
        rc.band(problem, region).upper(steps)


@EACH_METHOD
@pytest.mark.parametrize(
    ("options", "words"),
    [({}, "(?s)norm_bound.*guard"), ({"loss": "squared", "norm_bound": 9}, "target_range")],
)
def test_a_missing_bound_is_asked_for(shape, options, words):
    rows, region, _ = setting(shape)
    with pytest.raises(rc.AssumptionError, match=words):
        rc.band(rc.LinearProblem(rows.X, rows.y, rows.theta, **options), region)


def test_what_no_band_covers_is_refused():
    rows, ball, _ = setting("ball")
    with pytest.raises(rc.AssumptionError, match="Finite"):
        rc.band(rc.LinearProblem(rows.X, rows.y, rows.theta, "zero_one", norm_bound=9), ball)
    with pytest.raises(rc.InputError, match="outside"):
        rc.band(rows, ball).upper(np.ones(4))
    with pytest.raises(rc.InputError, match="Ball, Hull or Finite"):
        rc.band(rows, 0.5)
    with pytest.raises(rc.InputError, match="groups"):
        rc.band(remade(rows, groups=np.arange(500)), ball, method="bernstein")
    steep = rc.LinearProblem(
        rows.X, rows.y > 0, rows.theta, "poisson", norm_bound=50, target_range=(0, 1)
    )
    with pytest.raises(rc.InputError, match="Rescale"):
        rc.band(steep, ball)
    wide = rc.LinearProblem(sparse.eye(3, 5000), [0, 1, 1], np.zeros(5000), norm_bound=1)
    with pytest.raises(rc.InputError, match="4,096"):
        rc.band(wide, ball)


@pytest.mark.parametrize("shape", REGIONS)
def test_every_region_is_drawn(shape, tmp_path):
    rows, region, _ = setting(shape, n=3000)
    figure = rc.band(rows, region).plot()
    figure.savefig(tmp_path / "band.png", dpi=30)
    assert len(figure.axes) == (2 if shape == "plane" else 1)


def test_the_curve_shows_the_band():
    rows, region, _ = setting("ball")
    band, unit = rc.band(rows, region), np.eye(4)[1]
    lengths, drawn = band.plot(7 * unit).axes[0].lines[0].get_data()
    assert_allclose(drawn, band.estimate(np.outer(lengths, unit)))
    assert (lengths[0], lengths[-1]) == (-0.5, 0.5)
    with pytest.raises(rc.InputError, match="leaves"):
        rc.band(rows, REGIONS["line"](4)).plot(unit)
