import math

import numpy as np
import pytest
from coverage_checks import assert_caught, assert_covers

import riskcert as rc
from riskcert.paper import FiniteClass, Shells, allocate, peel

ALPHA = 0.1


def test_dyadic_shells_are_those_of_the_note():
    shells = Shells.dyadic(0.1, 0.5)
    np.testing.assert_allclose(shells.radii, [0.1, 0.2, 0.4, 0.8])
    np.testing.assert_allclose(shells.levels(0.05), math.log(20) + np.arange(1, 5) * math.log(2))
    assert shells.index([0, 0.1, 0.11, 0.8]).tolist() == [0, 0, 1, 3]


@pytest.mark.parametrize("rule", ["dyadic", "harmonic", "uniform"])
@pytest.mark.parametrize("count", [1, 7, 500])
def test_no_allocation_overspends(rule, count):
    assert 0.5 <= allocate(count, rule).sum() <= 1 + 1e-12


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: allocate(2, [1, 1]), "sum to at most 1"),
        (lambda: allocate(2, [1, 0]), "positive"),
        (lambda: allocate(2, "cubic"), "Unknown allocation"),
        (lambda: Shells([2, 1]), "increasing"),
        (lambda: Shells([1, 2]).index(3), "shells cover"),
        (lambda: peel(lambda r, t: math.nan, Shells([1])), "non-negative"),
        (lambda: FiniteClass(n=9, bound=1, variance_factor=1).peel([2.0]), "contradicts bound"),
        (
            lambda: FiniteClass(n=9, bound=1, variance_factor=1).peel([0], 0.1, Shells(0.5)),
            "may reach",
        ),
    ],
)
def test_bad_input_is_refused(make, cause):
    with pytest.raises(rc.InputError, match=cause):
        make()


def test_relative_conclusions_stop_at_the_first_shell():
    peeled = peel(lambda radius, level: radius / 10, Shells.dyadic(0.1, 0.8))
    assert peeled.absolute(0.0) == pytest.approx(0.01)
    assert peeled.relative(0.15) == pytest.approx(0.2)
    with pytest.raises(rc.InputError, match="only the absolute bound"):
        peeled.relative(0.1)


def test_one_local_bound_is_not_a_uniform_one():
    """Each shell's deviation is exponential, so b(r, t) = r·t is exact."""
    shells = Shells.dyadic(0.01, 1)
    deviations = np.random.default_rng(0).exponential(shells.radii, (4000, len(shells)))
    peeled = peel(lambda radius, level: radius * level, shells, ALPHA).deviations
    assert_covers((deviations > peeled).any(axis=1).sum(), 4000, ALPHA)
    assert_caught((deviations > -shells.radii * math.log(ALPHA)).any(axis=1).sum(), 4000, ALPHA)


RISKS = np.append(np.geomspace(0.002, 0.1, 60), np.linspace(0.2, 0.9, 2000))
LOSSES = FiniteClass(n=3000, bound=1, variance_factor=1)


def test_counts_from_data_never_undercut_the_true_ones():
    means = np.random.default_rng(0).binomial(LOSSES.n, RISKS) / LOSSES.n
    found = LOSSES.peel(means, ALPHA)

    def known(size):
        return peel(lambda r, t: LOSSES.deviation(r, t, size(r)), found.shells, ALPHA).deviations

    assert (known(lambda r: (r >= RISKS).sum()) <= found.deviations).all()
    assert found.deviations[0] < 0.8 * known(lambda r: len(RISKS))[0]
    x = 2 + math.log(2 * 5)
    assert LOSSES.deviation(0.1, 2, 5) == pytest.approx(math.sqrt(0.2 * x / 3000) + x / 4500)


@pytest.mark.parametrize("bounds", ["peeled", "plain", "own variance"])
def test_risk_bounds_cover_every_function(bounds):
    rng, misses, narrowed = np.random.default_rng(0), 0, 0
    for means in rng.binomial(LOSSES.n, RISKS, (100, len(RISKS))) / LOSSES.n:
        if bounds == "peeled":
            lower, upper = LOSSES.risk_bounds(means, ALPHA)
        else:
            lower, upper = LOSSES.union_bounds(means, ALPHA, own_variance=bounds != "plain")
        misses += ((lower > RISKS) | (upper < RISKS)).any()
        narrowed += (RISKS - means > 0.3 * (upper - means)).any()
    assert_covers(misses, 100, ALPHA)
    assert_caught(narrowed, 100, ALPHA)


def test_excess_risk_bounds_cover_without_knowing_the_best_model():
    """Thresholds on a uniform feature with a fifth of the labels flipped: Var g <= Pg / 0.6."""
    rng, n, cuts = np.random.default_rng(0), 2000, np.linspace(0, 1, 501)
    excess, models = 0.6 * np.abs(cuts - 0.5), FiniteClass(n=n, bound=1, variance_factor=1 / 0.6)
    misses = narrowed = 0
    for _ in range(100):
        x = np.sort(rng.random(n))
        y = (x > 0.5) ^ (rng.random(n) < 0.2)
        errors = (~y).sum() + np.append(0, np.cumsum(2 * y - 1))[np.searchsorted(x, cuts)]
        upper, gaps = models.excess_risk_bounds(errors / n, ALPHA), (errors - errors.min()) / n
        misses += (excess > upper).any()
        narrowed += (excess - gaps > 0.1 * (upper - gaps)).any()
        assert upper.min() < 0.5 * models.union_bounds(gaps, ALPHA).upper.min()
    assert_covers(misses, 100, ALPHA)
    assert_caught(narrowed, 100, ALPHA)
