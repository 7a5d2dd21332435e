"""Miss rates on populations whose true risk is exact. A miss anywhere, on either side, counts."""

import numpy as np
import pytest
from band_populations import KINDS, population, steps_in
from coverage_checks import assert_caught, assert_covers

import riskcert as rc

ALPHA = 0.2
"""High, so that few trials can tell."""

REGIONS = {
    "line": lambda d: rc.Ball(1.0, basis=np.ones(d)),
    "plane": lambda d: rc.Ball(1.0, basis=np.eye(d, 2)),
    "ball": lambda d: rc.Ball(1.0),
    "list": lambda d: rc.Finite(np.vstack([np.eye(d), -0.1 * np.eye(d)])),
}


def judge(draw, truth, region, steps, trials, narrowing):
    """The band must cover, and the same band narrowed about its estimate must not."""
    misses = np.zeros(2)
    for trial in range(trials):
        band = rc.band(draw(np.random.default_rng(trial)), region, ALPHA)
        estimate = band.estimate(steps)
        room = np.where(truth > estimate, band.upper(steps), band.lower(steps)) - estimate
        misses += [(abs(truth - estimate) > c * abs(room)).any() for c in (1, narrowing)]
    assert_covers(misses[0], trials, ALPHA)
    assert_caught(misses[1], trials, ALPHA)


def resampled(rows, n):
    return lambda rng: rows.take(rng.integers(rows.units, size=n))


@pytest.mark.parametrize("shape", ["plane", "ball"])
@pytest.mark.parametrize("kind", KINDS)
def test_every_loss_is_covered(kind, shape):
    rows = population(kind, 3)
    region = REGIONS[shape](rows.d)
    steps = steps_in(region, rows.d, 30)
    narrowing = {"plane": 0.2, "ball": 0.07}[shape] / (8 if np.isinf(rows.loss.lipschitz) else 1)
    judge(resampled(rows, 1000), rows.changes(steps).mean(axis=1), region, steps, 16, narrowing)


@pytest.mark.parametrize(("shape", "narrowing"), [("line", 0.4), ("plane", 0.4), ("ball", 0.15)])
def test_short_steps_are_covered_too(shape, narrowing):
    rows = population("log", 3)
    region = REGIONS[shape](3)
    steps = 1e-3 * steps_in(region, 3, 30)
    judge(resampled(rows, 3000), rows.changes(steps).mean(axis=1), region, steps, 50, narrowing)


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
    judge(resampled(rows, 150), rows.changes(steps).mean(axis=1), region, steps, 60, narrowing)


@pytest.mark.parametrize("shape", ["plane", "ball", "list"])
def test_weighted_groups_are_covered(shape):
    rng = np.random.default_rng(0)
    signs = population("hinge", 3).y
    groups = rng.integers(300, size=2000) + 300 * (signs > 0)
    weights = np.where(signs > 0, 2.0, rng.uniform(0, 1, 2000))
    rows = population("hinge", 3, groups=groups, sample_weight=weights, max_weight=2)
    region = REGIONS[shape](3)
    steps = steps_in(region, 3, 20)
    truth = rows.changes(steps).mean(axis=1) / rows.average(np.ones(2000)).mean()
    judge(resampled(rows, 600), truth, region, steps, 20, 0.05)


def test_a_list_is_covered_under_zero_one():
    rows, region = population("zero_one", 3), REGIONS["list"](3)
    steps = region.vertices
    judge(resampled(rows, 1000), rows.changes(steps).mean(axis=1), region, steps, 40, 0.4)


def test_the_step_that_best_fits_pure_noise_in_1000_dimensions_is_not_proved():
    rng = np.random.default_rng(0)
    X, y = rng.choice([-1.0, 1.0], (1500, 1000)), rng.choice([-1.0, 1.0], 1500)
    band = rc.band(rc.LinearProblem(X, y, np.zeros(1000), "log", norm_bound=32), rc.Ball(2.0))
    steps = np.geomspace(1e-4, 2, 12)[:, None] * (y @ X) / np.linalg.norm(y @ X)
    assert (band.estimate(steps) < 0).all()
    assert (band.upper(steps) > 0).all()
