"""The bound on an average of the means of strata."""

import itertools
import math

import numpy as np
import pytest
from coverage_checks import assert_caught, assert_covers
from scipy.optimize import brentq, minimize_scalar
from scipy.stats import binom

import riskcert as rc
from riskcert.bounds.strata import strata_mean, strata_upper
from riskcert.bounds.summary import Summary
from riskcert.core.types import Interval


def coin_strata(ones, sizes):
    return [Summary.of(1.0 * (np.arange(n) < k)) for k, n in zip(ones, sizes, strict=True)]


def worst_miss_rate(sizes, alpha, narrow=1.0):
    """The exact miss rate for two coins, at its worst over a grid of their chances."""
    outcomes = list(itertools.product(*(range(n + 1) for n in sizes)))
    samples = [coin_strata(ones, sizes) for ones in outcomes]
    means = np.array([strata_mean(sample) for sample in samples])
    uppers = means + narrow * (np.array([strata_upper(s, 1.0, alpha) for s in samples]) - means)
    chances = np.linspace(0, 1, 201)
    first, second = (binom.pmf(np.arange(n + 1), n, chances[:, None]) for n in sizes)
    truth = (chances[:, None] + chances) / 2
    rates = np.zeros_like(truth)
    for (i, j), upper in zip(outcomes, uppers, strict=True):
        rates += np.outer(first[:, i], second[:, j]) * (upper < truth)
    return rates.max()


@pytest.mark.parametrize("sizes", [(10, 10), (3, 25)])
def test_two_coins_are_covered_exactly_whatever_their_chances(sizes):
    assert 0.06 < worst_miss_rate(sizes, 0.1) <= 0.1


def test_a_narrowed_bound_is_caught():
    assert worst_miss_rate((10, 10), 0.1, narrow=0.95) > 0.1


def test_rare_harm_in_the_smallest_of_many_strata_is_covered():
    sizes, chances = np.array([5, *[60] * 19]), np.array([0.2, *[0.0] * 19])
    draws = np.random.default_rng(0).binomial(sizes, chances, (2_000, 20))
    samples, repeats = np.unique(draws, axis=0, return_counts=True)
    stratified = [strata_upper(coin_strata(ones, sizes), 1.0, 0.05) for ones in samples]
    pooled = [rc.mean_bounds(np.arange(sizes.sum()) < s.sum(), (0, 1)).upper for s in samples]
    assert_covers(repeats @ (np.array(stratified) < chances.mean()), 2_000, 0.05)
    assert_caught(repeats @ (np.array(pooled) < chances.mean()), 2_000, 0.05)


@pytest.mark.parametrize("sizes", [(7, 40, 13), (6_000, 30, 9_000)])
def test_the_bound_is_the_limit_of_the_best_bet(sizes):
    rng = np.random.default_rng(1)
    samples = [rng.uniform(-1, 0.5, n) + 0.2 * place for place, n in enumerate(sizes)]
    x, weight = np.concatenate(samples), np.repeat(min(sizes) / np.array(sizes), sizes)

    def surplus(limit):
        def loss(stake):
            return -np.log1p(stake * weight * (limit - x) / (1 - limit)).sum()

        return -minimize_scalar(loss, bounds=(0, 1), method="bounded").fun + math.log(0.05)

    strata = [Summary.of(sample, 0.05) for sample in samples]
    mean = strata_mean(strata)
    exact = brentq(surplus, mean, 0.99) - mean
    assert exact * (1 - 1e-5) <= strata_upper(strata, 1.0, 0.05) - mean <= exact * 1.002


def test_the_bound_moves_and_scales_with_the_values():
    samples = [np.random.default_rng(n).uniform(size=n) for n in (20, 50)]
    plain = strata_upper([Summary.of(x) for x in samples], 1.0, 0.05)
    moved = strata_upper([Summary.of(300 * x - 1e3) for x in samples], -700.0, 0.05)
    assert moved == pytest.approx(300 * plain - 1e3)


def test_scales_are_taken_at_their_worst():
    rng = np.random.default_rng(2)
    strata = [Summary.of(rng.uniform(low, low + 1, 80)) for low in (-1.0, -0.5, 0.0)]
    scales = [Interval(0.8, 1.3), Interval(0.5, 2.0), Interval(1.0, 1.1)]
    within = [
        strata_upper([each * k for each, k in zip(strata, ks, strict=True)], max(ks), 0.05)
        for ks in itertools.product(*(np.linspace(*scale, 3) for scale in scales))
    ]
    assert max(within) - 1e-7 <= strata_upper(strata, 1.0, 0.05, scales) < max(within) + 0.01


def test_edges():
    one = Summary.of(np.array([0.0, 0.5, 0.25]))
    assert strata_upper([one], 1.0, 0.05) == rc.mean_bounds([0, 0.5, 0.25], (0, 1)).upper
    assert strata_upper([one, one], math.inf, 0.05) == math.inf
    assert strata_upper([one, Summary.of(np.empty(0))], 1.0, 0.05) == 1.0
    assert strata_upper([Summary.of(np.ones(5))] * 2, 1.0, 0.05) == 1.0
    with pytest.raises(rc.AssumptionError):
        strata_upper([one, one], 0.4, 0.05)
