"""Miss rates on populations whose true risk is exact. A miss anywhere, on either side, counts.

The truth comes from the losses' definitions in `band_populations`, not from riskcert.
"""

import numpy as np
import pytest
from band_populations import KINDS, population, steps_in, tight_population, true_changes
from coverage_checks import assert_caught, assert_covers
from scipy import stats

import riskcert as rc

ALPHA = 0.2
"""High, so that few trials can tell."""

REGIONS = {
    "line": lambda d: rc.Ball(1.0, basis=np.ones(d)),
    "plane": lambda d, radius=1.0: rc.Ball(radius, basis=np.eye(d, 2)),
    "ball": lambda d, radius=1.0: rc.Ball(radius),
    "list": lambda d: rc.Finite(np.vstack([np.eye(d), -0.1 * np.eye(d)])),
}


def room_used(band, steps, truth):
    """The largest error at any step, as a share of the distance to the limit on its side."""
    estimate = band.estimate(steps)
    room = np.where(truth > estimate, band.upper(steps), band.lower(steps)) - estimate
    return np.max(abs(truth - estimate) / abs(room))


def judge(used, narrowing):
    """The band must cover, and the same band narrowed about its estimate must not."""
    assert_covers(np.sum(~(np.array(used) <= 1)), len(used), ALPHA)
    assert_caught(np.sum(np.array(used) > narrowing), len(used), ALPHA)


def bands(rows, n, region, trials, **options):
    for trial in range(trials):
        sample = rows.take(np.random.default_rng(trial).integers(rows.units, size=n))
        yield rc.band(sample, region, ALPHA, rng=trial, **options)


def judge_at(steps, truth, rows, n, region, trials, narrowing):
    judge([room_used(band, steps, truth) for band in bands(rows, n, region, trials)], narrowing)


def aimed_steps(band, true_change, lengths):
    """Steps both ways along the direction in which this sample's gradient errs most."""
    span = band.region.span(band.d)
    axes = np.eye(band.d) if span is None else span.T
    error = (band.estimate(1e-6 * axes) - true_change(1e-6 * axes)) @ axes
    return np.outer([*lengths, *np.negative(lengths)], error / np.linalg.norm(error))


@pytest.mark.parametrize(("shape", "narrowing"), [("line", 0.35), ("plane", 0.4), ("ball", 0.25)])
@pytest.mark.parametrize("kind", KINDS)
def test_every_loss_is_covered_where_the_sample_errs_most(kind, shape, narrowing):
    rows = tight_population(kind, 3)
    axes = np.eye(rows.d)[:, :: rows.d // 3]  # Of one class, if there are two.
    region = rc.Ball(0.1, {"line": axes[:, :1], "plane": axes[:, :2], "ball": None}[shape])

    def truth(steps):
        return true_changes(rows, steps).mean(axis=1)

    used = []
    for band in bands(rows, 3000, region, 24):
        steps = aimed_steps(band, truth, [1e-4, 0.01, 0.1])
        used.append(room_used(band, steps, truth(steps)))
    judge(used, narrowing)


@pytest.mark.parametrize("shape", ["plane", "ball"])
@pytest.mark.parametrize("kind", KINDS)
def test_smoke_long_steps_on_correlated_features_stay_inside_the_band(kind, shape):
    """The declared bounds are loose here, so only a gross error would show."""
    rows = population(kind, 3)
    region = REGIONS[shape](rows.d)
    steps = steps_in(region, rows.d, 30)
    truth = true_changes(rows, steps).mean(axis=1)
    assert max(room_used(band, steps, truth) for band in bands(rows, 1000, region, 4)) < 1


@pytest.mark.parametrize(("k", "narrowing"), [(1, 0.4), (2, 0.4), (3, 0.28)])
def test_steps_that_cross_many_kinks_are_covered(k, narrowing):
    """With normal targets, the risk at the score s is 2φ(s) + s(2Φ(s) − 1)."""
    rng, steps = np.random.default_rng(0), steps_in(rc.Ball(1.0), k, 60)
    risks = 2 * stats.norm.pdf(steps) + steps * (2 * stats.norm.cdf(steps) - 1)
    truth, used = risks.mean(axis=1) - np.sqrt(2 / np.pi), []
    for _ in range(30):
        X = np.eye(k)[rng.integers(k, size=3000)]
        rows = rc.LinearProblem(X, rng.normal(size=3000), np.zeros(k), "absolute", norm_bound=1)
        used.append(room_used(rc.band(rows, rc.Ball(1.0), ALPHA), steps, truth))
    judge(used, narrowing)


def test_a_ball_in_many_dimensions_is_covered_with_little_to_spare():
    """Every step leaves the risk as it is, and the sample's gradient is pure noise."""
    rng, used = np.random.default_rng(0), []
    for _ in range(12):
        X = rng.choice([-1.0, 1.0], (6000, 40))
        rows = rc.LinearProblem(X, np.ones(6000), np.zeros(40), "hinge", norm_bound=40**0.5)
        steps = np.outer([-0.1, -0.01, 0.01, 0.1], X.sum(axis=0) / np.linalg.norm(X.sum(axis=0)))
        used.append(room_used(rc.band(rows, rc.Ball(0.1), ALPHA), steps, 0.0))
    judge(used, 0.55)


@pytest.mark.parametrize(
    ("shape", "kind", "narrowing"),
    [
        ("plane", "log", 0.3),
        ("ball", "log", 0.22),
        ("ball", "absolute", 0.2),
        ("ball", "multiclass", 0.2),
        ("list", "squared", 0.4),
    ],
)
def test_a_guarded_band_covers_what_it_serves_on_sorted_rows(shape, kind, narrowing):
    """One row in 50 is 1,000 times as long as the rest, and one in 6,000 a million times."""
    tight = tight_population(kind, 3)
    sizes = np.repeat([1.0, 1e3, 1e6], [490, 10, 1])
    X, y = np.kron(sizes[:, None], tight.X), np.tile(tight.y, len(sizes))
    keep = slice(len(X) - tight.n + 1)
    rows = rc.LinearProblem(X[keep], y[keep], tight.theta, tight.loss, target_range=(-1, 1))
    region = rc.Finite(0.1 * np.eye(3)) if shape == "list" else REGIONS[shape](rows.d, 0.1)
    used = []
    for trial in range(24):
        sample = rows.take(np.sort(np.random.default_rng(trial).integers(rows.n, size=4000)))
        band = rc.band(sample, region, ALPHA, guard=True)
        served = band.serves(rows.X)
        assert 0.97 < served.mean() < 0.99

        def truth(steps, served=served):
            return true_changes(rows.take(served), steps).sum(axis=1) / rows.n

        steps = region.vertices if shape == "list" else aimed_steps(band, truth, [1e-3, 0.1])
        used.append(room_used(band, steps, truth(steps)))
    judge(used, narrowing)


@pytest.mark.parametrize(
    ("shape", "narrowing"), [("line", 0.08), ("plane", 0.04), ("ball", 0.05), ("list", 0.06)]
)
@pytest.mark.parametrize("target", [0.0, 1e-3])
def test_rare_long_rows_that_the_sample_may_lack_are_covered(shape, narrowing, target):
    """One row in 250 is 300 times as long as the rest, and loses under every step."""
    X, y = np.full((250, 3), 0.002), np.ones(250)
    X[0], y[0] = np.sqrt(1 / 3), target
    rows = rc.LinearProblem(X, y, np.zeros(3), "absolute", norm_bound=1)
    region = REGIONS[shape](3)
    steps = steps_in(region, 3, 20)
    judge_at(steps, true_changes(rows, steps).mean(axis=1), rows, 150, region, 60, narrowing)


@pytest.mark.parametrize(("shape", "narrowing"), [("plane", 0.2), ("ball", 0.1), ("list", 0.25)])
def test_weighted_groups_are_covered(shape, narrowing):
    rng = np.random.default_rng(0)
    signs = population("hinge", 3).y
    groups = rng.integers(300, size=2000) + 300 * (signs > 0)
    weights = np.where(signs > 0, 2.0, rng.uniform(0, 1, 2000))
    rows = population("hinge", 3, groups=groups, sample_weight=weights, max_weight=2)
    region = REGIONS[shape](3)
    steps = steps_in(region, 3, 20)
    shares = weights / np.bincount(groups)[groups]
    truth = np.average(true_changes(rows, steps), axis=1, weights=shares)
    judge_at(steps, truth, rows, 3000, region, 20, narrowing)


def test_a_list_is_covered_under_zero_one():
    rows, region = population("zero_one", 3), REGIONS["list"](3)
    steps = region.vertices
    judge_at(steps, true_changes(rows, steps).mean(axis=1), rows, 1000, region, 40, 0.4)


def test_the_step_that_best_fits_pure_noise_in_1000_dimensions_is_not_proved():
    rng = np.random.default_rng(0)
    X, y = rng.choice([-1.0, 1.0], (1500, 1000)), rng.choice([-1.0, 1.0], 1500)
    band = rc.band(rc.LinearProblem(X, y, np.zeros(1000), "log", norm_bound=32), rc.Ball(2.0))
    steps = np.geomspace(1e-4, 2, 12)[:, None] * (y @ X) / np.linalg.norm(y @ X)
    assert (band.estimate(steps) < 0).all()
    assert (band.upper(steps) > 0).all()
