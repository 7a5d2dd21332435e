"""Gaffke's bound against exact answers: it may be a hair above them, never below."""

from fractions import Fraction
from functools import reduce
from math import prod
from operator import add

import numpy as np
import pytest
from scipy.special import betainccinv
from scipy.stats import binom

import riskcert as rc
from riskcert.bounds.dirichlet import dirichlet_upper
from riskcert.bounds.summary import Summary

LEVELS = [0.6, 0.05, 1e-4, 1e-12, 1e-100]

SHAPES = {
    "uniform": lambda rng, n: rng.uniform(-1, 1, n),
    "narrow": lambda rng, n: rng.normal(0, 1e-3, n),
    "heavy": lambda rng, n: np.tanh(rng.standard_cauchy(n) / 300),
    "rare harm": lambda rng, n: np.append(rng.normal(-3e-3, 1e-4, n - 1), 0.99),
    "rare gain": lambda rng, n: np.append(rng.normal(0, 1e-3, n - 1), -1e3),
    "near the top": lambda rng, n: 1 - rng.exponential(1e-6, n),
}


def exact_tail(x, high, threshold):
    """P(Σ Dᵢxᵢ > threshold) in rational arithmetic, for distinct values."""
    points = [Fraction(value) for value in [*x, high]]
    return sum(
        (point - Fraction(threshold)) ** len(x) / prod(point - p for p in points if p != point)
        for point in points
        if point > threshold
    )


def kept_exactly(x):
    values, counts = np.unique(x, return_counts=True)
    return Summary(values, counts.astype(float), None, np.inf)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("n", [1, 2, 3, 8, 40])
def test_agrees_with_rational_arithmetic(shape, n):
    x = SHAPES[shape](np.random.default_rng(n), n)
    for alpha in LEVELS:
        upper = dirichlet_upper(Summary.of(x, alpha), 1.0, alpha)
        assert exact_tail(x, 1.0, upper) <= Fraction(alpha)
        assert exact_tail(x, 1.0, upper - 1e-7 * (upper - x.min()) - 1e-11) > Fraction(alpha)


@pytest.mark.parametrize("alpha", [0.5, *LEVELS[1:]])
@pytest.mark.parametrize(
    ("n", "ones"), [(1, 0), (10, 3), (10, 9), (300, 1), (5000, 2500), (200_000, 2), (200_000, 9000)]
)
def test_is_clopper_pearson_on_zeros_and_ones(n, ones, alpha):
    upper = rc.mean_bounds(np.arange(n) < ones, (0, 1), alpha).upper
    exact = betainccinv(ones + 1, n - ones, alpha)
    assert exact * (1 - 1e-14) <= upper <= exact * (1 + 1e-6)


def test_works_on_a_trillion_rows():
    summary = Summary(np.array([0.0, 1.0]), np.array([7e11, 3e11]), None, np.inf)
    excess = dirichlet_upper(summary, 1.0, 1e-100) - 0.3
    assert 1 <= excess / (betainccinv(3e11 + 1, 7e11, 1e-100) - 0.3) < 1 + 1e-5


@pytest.mark.parametrize(("fixes", "breaks"), [(5, 0), (30, 18), (300, 260), (12, 12)])
def test_is_the_sign_test_on_paired_errors(fixes, breaks):
    x = np.repeat([-1.0, 0.0, 1.0], [fixes, 4000, breaks])
    p_value = binom.cdf(breaks, fixes + breaks, 0.5)
    summary = Summary.of(x, p_value)
    assert dirichlet_upper(summary, 1.0, p_value * (1 + 1e-5)) < 0
    assert dirichlet_upper(summary, 1.0, p_value * (1 - 1e-9)) > 0


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("alpha", [0.05, 1e-8, 1e-100])
def test_merged_power_sums_match_the_whole_sample(shape, alpha):
    x = np.sort(SHAPES[shape](np.random.default_rng(1), 150_000 if alpha < 1e-9 else 30_000))
    x = x.round(2 - int(np.log10(np.ptp(x[1:-1]))))  # Ties keep the exact reference quick.
    parts = np.split(x, [10, 700, 9000, 9001])
    merged = reduce(add, (Summary.of(part, alpha) for part in parts))
    assert merged.count == x.size
    assert merged.mean == pytest.approx(x.mean(), rel=1e-9)
    assert merged.variance == pytest.approx(x.var(), rel=1e-7)
    exact = dirichlet_upper(kept_exactly(x), 1.0, alpha)
    radius = abs(exact - x.mean())
    assert -1e-8 * radius <= dirichlet_upper(merged, 1.0, alpha) - exact <= 1e-5 * radius


def test_a_coarse_summary_only_loosens():
    x = np.random.default_rng(2).uniform(-1, 1, 3000)
    coarse = Summary.of(x, alpha=0.5)
    assert coarse.bulk is not None
    assert dirichlet_upper(coarse, 1.0, 1e-100) >= dirichlet_upper(kept_exactly(x), 1.0, 1e-100)


def test_many_small_parts_stay_small():
    rng = np.random.default_rng(3)
    merged = reduce(add, (Summary.of(rng.standard_t(2, 500), 0.05) for _ in range(200)))
    assert merged.count == 100_000
    assert merged.values.size < 3000


def test_removing_values_matches_leaving_them_out():
    x = np.sort(np.random.default_rng(4).uniform(-1, 1, 20_000))
    removed = dirichlet_upper(Summary.of(x).without(x[:3]), 1.0, 0.05)
    assert removed == pytest.approx(dirichlet_upper(Summary.of(x[3:]), 1.0, 0.05), abs=1e-9)


@pytest.mark.parametrize("scale", [1e-120, 1e-6, 1e9, 1e120])
def test_has_no_unit(scale):
    x = np.random.default_rng(5).uniform(-1, 1, 9000)
    scaled = rc.mean_bounds(x * scale, (-scale, scale)).upper
    assert scaled / scale == pytest.approx(rc.mean_bounds(x, (-1, 1)).upper, rel=1e-7)


@pytest.mark.parametrize("seed", range(40))
def test_random_mixtures_match_their_exact_counts(seed):
    rng = np.random.default_rng(seed)
    values = np.sort(rng.standard_cauchy(rng.integers(2, 12)))
    counts = np.ceil(10 ** rng.uniform(-1, 5, values.size))
    high, alpha = values[-1] + rng.choice([0, 1, 1e3]), 10 ** -rng.uniform(0.5, 20)
    x = np.repeat(values, counts.astype(int))
    exact = dirichlet_upper(kept_exactly(x), high, alpha)
    upper = rc.mean_bounds(x if seed % 2 else rng.permutation(x), (-np.inf, high), alpha).upper
    assert -1e-8 <= (upper - exact) / (exact - x.mean()) <= 1e-5
