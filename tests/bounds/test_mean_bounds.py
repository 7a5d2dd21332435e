import numpy as np
import pytest
from coverage_checks import assert_caught, assert_covers
from scipy.stats import binom

import riskcert as rc
from riskcert.bounds.betting import Wealth

METHODS = ["dirichlet", "betting", "bernstein", "hoeffding"]


@pytest.mark.parametrize("method", METHODS)
def test_exact_coverage_on_two_point_laws(method):
    n, means = 200, np.linspace(0.001, 0.999, 999)
    ones = np.arange(n + 1)
    uppers = np.array([rc.mean_bounds(ones[:n] < k, (0, 1), method=method).upper for k in ones])
    chances = binom.pmf(ones[:, None], n, means)

    def worst_miss_rate(bounds):
        return (chances * (bounds[:, None] < means)).sum(axis=0).max()

    assert worst_miss_rate(uppers) <= 0.05
    narrowing = {"dirichlet": 0.99, "hoeffding": 0.6}.get(method, 0.4)
    assert worst_miss_rate(ones / n + narrowing * (uppers - ones / n)) > 0.05


def test_rare_large_harm_is_covered_only_with_the_true_range():
    rng = np.random.default_rng(0)
    samples = np.where(rng.random((300, 300)) < 0.004, 1.0, -0.004 / 0.996)
    assert_covers(sum(rc.mean_bounds(x, (-1, 1)).upper < 0 for x in samples), 300, 0.05)
    trusting = sum(rc.mean_bounds(x, (-1, x.max())).upper < 0 for x in samples)
    assert_caught(trusting, 300, 0.05)


def test_two_sides_cover_together():
    rng = np.random.default_rng(1)
    results = [rc.mean_bounds(x, (0, 1), 0.2, "both") for x in rng.beta(0.5, 1.5, (500, 150))]
    assert_covers(sum(not r.lower <= 0.25 <= r.upper for r in results), 500, 0.2)
    halved = (not r.lower + r.estimate <= 0.5 <= r.upper + r.estimate for r in results)
    assert_caught(sum(halved), 500, 0.2)


@pytest.mark.parametrize("method", METHODS)
def test_row_order_and_mirroring_change_nothing(method):
    x = np.random.default_rng(2).uniform(-0.5, 1, 5000)
    bounds = rc.mean_bounds(x, (-1, 1), side="both", method=method)
    mirrored = rc.mean_bounds(-np.sort(x), (-1, 1), side="both", method=method)
    assert (-mirrored.upper, -mirrored.lower) == pytest.approx((bounds.lower, bounds.upper))
    assert bounds.lower < x.mean() < bounds.upper


def test_an_unasked_side_is_the_support():
    assert rc.mean_bounds([0.5], (0, 1)).lower == 0
    assert rc.mean_bounds([2.0] * 50, (0, np.inf), side="lower").upper == np.inf


def test_wealth_merges():
    x = np.random.default_rng(3).uniform(-1, 1, 1000)
    merged = Wealth.of(x[:10], 1.0) + Wealth.of(x[10:], 1.0)
    assert merged.upper(0.05) == pytest.approx(Wealth.of(x, 1.0).upper(0.05))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": []}, "non-empty"),
        ({"x": [0.1, np.nan]}, r"x\[1\] is nan"),
        ({"x": [0.1, 2.0]}, "2 at index 1"),
        ({"x": ["a"]}, "must hold numbers"),
        ({"support": (1, 0)}, "low < high"),
        ({"support": (0, np.inf)}, "unbounded"),
        ({"alpha": 95}, "at most 0.5"),
        ({"side": "two"}, "side must be"),
        ({"method": "t"}, "Unknown method"),
    ],
)
def test_bad_input_names_the_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        rc.mean_bounds(**{"x": [0.5], "support": (0, 1), **arguments})
