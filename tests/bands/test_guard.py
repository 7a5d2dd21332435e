"""What a guarded band serves and records, and the seeds of bands. Coverage is tested elsewhere."""

import pickle

import numpy as np
import pandas as pd
import pytest
from band_populations import KINDS, plain_loss, population, steps_in
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

import riskcert as rc
from riskcert.bands.shuffle import Shuffle

REGIONS = {
    "plane": lambda d: rc.Ball(0.5, basis=np.eye(d, 2) + 0.3),
    "ball": lambda d: rc.Ball(0.5),
    "hull": lambda d: rc.Hull(0.2 * np.eye(3, d) - 0.05),
    "list": lambda d: rc.Finite(0.2 * np.eye(3, d) - 0.05),
}


def with_outliers(kind, **options):
    rows = population(kind, 4, size=1000)
    X = rows.X * np.where(np.arange(1000) % 40, 1, 30)[:, None]
    return rc.LinearProblem(
        X, rows.y, rows.theta, rows.loss, target_range=rows.target_range, **options
    )


def curves(band, steps):
    return np.array([band.lower(steps), band.estimate(steps), band.upper(steps)])


@pytest.mark.parametrize("shape", REGIONS)
@pytest.mark.parametrize("kind", KINDS)
def test_the_estimate_is_that_of_apply_on_the_rows_that_did_not_set_the_guard(kind, shape):
    rows = with_outliers(kind)
    region = REGIONS[shape](rows.d)
    band, steps = rc.band(rows, region, guard=True, rng=3), steps_in(region, rows.d, 6)
    rest = rows.take(Shuffle.of(3).generator().permutation(1000)[150:])
    served = band.serves(rest.X)
    assert band.fallback_share == np.mean(~served) > 0.01
    lower, estimate, upper = curves(band, steps)
    for step, found in zip(steps, estimate, strict=True):
        before, after = rest.X @ rest.theta, band.apply(rest.X, step)
        assert_array_equal(after[~served], before[~served])
        old, new = (plain_loss(rows.loss.name, rest.y[served], s[served]) for s in (before, after))
        assert found == pytest.approx((new - old).sum() / rest.n, abs=1e-12)
    assert (lower < estimate).all()
    assert (estimate < upper).all()
    assert_array_equal(curves(band, np.zeros(rows.d)), 0.0)


@pytest.mark.parametrize("shape", REGIONS)
def test_every_step_of_the_region_lies_in_the_region_that_is_bounded(shape):
    rows = with_outliers("log")
    rows = rc.LinearProblem(rows.X * [1e-3, 1, 1, 1e3], rows.y, rows.theta, "log")
    region = REGIONS[shape](4)
    band, steps = rc.band(rows, region, guard=True, rng=0), steps_in(region, 4, 2000)
    if isinstance(region, rc.Ball):
        steps *= region.radius / np.linalg.norm(steps, axis=1, keepdims=True)
    steps = np.vstack([steps, getattr(region, "vertices", steps)])
    whitened = band.guard.whiten_steps(steps)
    assert band._band.region.contains(whitened).all()
    assert np.linalg.norm(whitened, axis=1).max() > 0.9 * band._band.region.radius


def test_outliers_and_unlike_scales_cost_little_under_the_guard():
    rng, n, units = np.random.default_rng(0), 20_000, np.geomspace(1e-2, 1e2, 6)
    X = rng.standard_t(3, (n, 6))
    y, X = X[:, 0] + rng.logistic(size=n) > 0, X * units
    rows = rc.LinearProblem(X, y, np.zeros(6), "log", norm_bound=np.linalg.norm(X, axis=1).max())
    steps = 0.1 * np.diag(1 / units)
    limit = np.sqrt(stats.chi2.ppf(0.95, 6) / n) * rows.changes(steps).std(axis=1)
    guarded, plain = (rc.band(rows, rc.Ball(20.0), guard=guard, rng=0) for guard in (True, False))
    assert ((guarded.upper(steps) - guarded.lower(steps)) / 2 < 2.5 * limit).all()
    assert guarded.upper(steps[0]) < 0 < plain.upper(steps[0])
    assert guarded.fallback_share < 0.05


@pytest.mark.parametrize("options", [{"guard": True}, {"method": "rademacher", "resolution": 0.5}])
def test_randomness_is_fresh_and_recorded(options):
    rows, region = population("hinge", 2, size=300), REGIONS["hull"](2)
    first, second = (rc.band(rows, region, **options) for _ in range(2))
    again, steps = rc.band(rows, region, rng=first.seed, **options), region.vertices
    assert_array_equal(curves(again, steps), curves(first, steps))
    assert first.seed != second.seed
    assert (curves(first, steps) != curves(second, steps)).any()
    assert rc.band(rows, region).seed is rc.band(rows, region, method="bernstein").seed is None


@pytest.mark.parametrize("features", [4, 300])
def test_sparse_rows_and_a_pickle_give_the_same_band(features):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(800, features)) * (rng.random((800, features)) < 0.3)
    steps, units = 0.1 * np.eye(3, features), {"groups": np.arange(800) // 2}
    one, other = (
        rc.band(
            rc.LinearProblem(rows, X[:, 0] > 0, np.zeros(features), **units),
            rc.Ball(1.0),
            guard=True,
            rng=0,
        )
        for rows in (X, sparse.csr_array(X))
    )
    assert_allclose(curves(pickle.loads(pickle.dumps(other)), steps), curves(one, steps), rtol=1e-6)


def test_apply_matches_columns_by_name_and_refuses_a_step_outside_the_region():
    rows = with_outliers("log")
    X = pd.DataFrame(rows.X, columns=list("abcd"))
    band = rc.band(rc.LinearProblem(X, rows.y, rows.theta, "log"), rc.Ball(0.5), guard=True)
    step = [0.3, 0, 0, 0]
    assert_allclose(band.apply(X[list("dcba")], step), band.apply(rows.X, step))
    assert band.plot().axes
    with pytest.raises(rc.InputError, match="outside"):
        band.apply(X, [1, 0, 0, 0])


def test_a_guard_is_refused_where_it_cannot_work_and_skipped_where_it_is_not_needed():
    rows, listed = with_outliers("log"), REGIONS["list"](4)
    with pytest.raises(rc.InputError, match="guard"):
        rc.band(rows, listed, method="bernstein", guard=True)
    with pytest.raises(rc.InputError, match="at least 2"):
        rc.band(rows.take(slice(1)), listed, guard=True)
    assert np.isfinite(
        rc.band(rows.take(slice(2)), listed, guard=True).upper(listed.vertices)
    ).all()
    assert rc.band(with_outliers("zero_one"), listed, guard=True).fallback_share is None


class GentleQuartic(rc.Loss):
    """Not convex, and with no bound on its slope."""

    def value(self, y, prediction):
        return ((prediction - y) ** 2 - 1) ** 2

    def derivative_range(self, order, predictions, targets):
        error = predictions.magnitude + targets.magnitude
        return rc.Interval(-4 * error * (error**2 + 1), 4 * error * (error**2 + 1))


def test_rows_outside_the_guard_change_nothing_under_a_loss_that_is_not_convex():
    X = np.column_stack([np.ones(1000), np.where(np.arange(1000) % 40, 0.1, 50)])
    rows = rc.LinearProblem(X, np.zeros(1000), [2.0, 0.0], GentleQuartic(), target_range=(0, 1))
    band = rc.band(rows, rc.Finite([[0.1, 0.0]]), guard=True, rng=0)
    assert band.fallback_share > 0.01
    change = (2.1**2 - 1) ** 2 - 9
    assert band.estimate([0.1, 0.0]) == pytest.approx(change * (1 - band.fallback_share))
