"""Each AUC bound covers the truth on hostile laws, and a narrowed copy of it does not."""

import math

import numpy as np
import pytest
from auc_batches import batch_wealth
from coverage_checks import assert_caught, assert_covers
from scipy.special import logsumexp
from scipy.stats import norm

from riskcert.bounds import two_stage
from riskcert.bounds.auc import TWO_STAGE_FROM, AucSample
from riskcert.bounds.dirichlet import dirichlet_upper
from riskcert.bounds.dirichlet_tail import Exceedance
from riskcert.bounds.matchings import tuned_bets
from riskcert.bounds.summary import Summary


@pytest.fixture(autouse=True)
def _coarse_search(monkeypatch):
    """Saves time. The few per cent by which it widens a bound do not hide a narrowed one."""
    monkeypatch.setattr(two_stage, "_TOLERANCE", 0.08)


def labels(m, n):
    return np.arange(m + n) < m


def rare_harm(rng, m=100, n=2000, sunk=0.0056):
    """The candidate lifts almost every positive a little, and sinks the rest to the bottom."""
    y = labels(m, n)
    old = rng.normal(1.5 * y)
    new = np.where(y & (rng.random(y.size) < sunk), -99.0, old + 0.03 * y)
    truth = norm.cdf(1.5 / math.sqrt(2)) - (1 - sunk) * norm.cdf(1.53 / math.sqrt(2))
    return AucSample.of(y, old, new), truth


def test_rare_harm_fools_delong_but_not_the_bound():
    rng, trials = np.random.default_rng(0), 100
    misses = fooled = 0
    for _ in range(trials):
        sample, truth = rare_harm(rng)
        assert truth > 0
        fooled += -np.diff(sample.values)[0] + 1.645 * sample.standard_error(1, -1) < 0
        misses += sample.upper(1, -1, 0.05) < truth
    assert_covers(misses, trials, 0.05)
    assert_caught(fooled, trials, 0.05)


def flipped(rng, units, chance):
    """Units on which the incumbent is right and the candidate wrong; elsewhere they agree."""
    return rng.random(units) < chance


def few_bad_rows(rng, m, n, chance, side):
    """The incumbent is perfect, and the candidate misplaces a share of one class entirely."""
    y = labels(m, n)
    bad = flipped(rng, m + n, chance) & (y == side)
    return AucSample.of(y, 1.0 * y, np.where(bad, 2.0 - 3 * y, y)), chance


def few_bad_heavy_rows(rng, chance):
    y = labels(40, 60)
    bad = flipped(rng, y.size, chance) & y
    w = np.where(y & ~bad, 0.5, 1.0)
    return AucSample.of(y, 1.0 * y, np.where(bad, -1.0, y), w), 2 * chance / (1 + chance)


def noisy(rng, m, n):
    """Two equally good models whose scores are independent given the label."""
    y = labels(m, n)
    return AucSample.of(y, rng.normal(1.0 * y), rng.normal(1.0 * y)), 0.0


def copied_rows(rng, groups, copies):
    y = rng.random(groups) < 0.5
    y, old, new = (np.repeat(x, copies) for x in (y, rng.normal(1.0 * y), rng.normal(1.0 * y)))
    codes = np.arange(y.size) // copies
    return AucSample.of(y, old, new, np.full(y.size, 1 / copies), codes), 0.0


def few_bad_groups(rng, groups, chance):
    """Most groups hold both classes. A rare one holds only positives, which are ranked last."""
    bad = np.repeat(flipped(rng, groups, chance), 2)
    y = bad | (np.arange(bad.size) % 2 == 0)
    codes, w = np.arange(y.size) // 2, np.full(y.size, 0.5)
    return AucSample.of(y, 1.0 * y, np.where(bad, -1.0, y), w, codes), 2 * chance / (1 + chance)


LAWS = {
    # name: (law, alpha, trials, the share of the radius that is too little)
    "matchings, rare": (lambda rng: few_bad_rows(rng, 30, 40, 0.05, True), 0.1, 300, 0.55),
    "matchings, noisy": (lambda rng: noisy(rng, 60, 60), 0.1, 300, 0.3),
    "two stages, rare": (lambda rng: few_bad_rows(rng, 30, 1500, 0.045, True), 0.1, 150, 0.5),
    "two stages, columns": (lambda rng: few_bad_rows(rng, 1500, 1500, 0.1, False), 0.1, 150, 0.2),
    "two stages, noisy": (lambda rng: noisy(rng, 200, 1500), 0.1, 200, 0.3),
    "weights": (lambda rng: few_bad_heavy_rows(rng, 0.03), 0.1, 150, 0.35),
    "many groups": (lambda rng: copied_rows(rng, 1600, 2), 0.1, 150, 0.25),
    "few groups": (lambda rng: few_bad_groups(rng, 40, 0.03), 0.1, 150, 0.15),
}


@pytest.mark.parametrize("name", LAWS)
def test_covers_and_a_narrowed_bound_is_caught(name):
    law, alpha, trials, narrowing = LAWS[name]
    rng, misses, narrowed = np.random.default_rng(1), 0, 0
    for _ in range(trials):
        sample, truth = law(rng)
        estimate, upper = -np.diff(sample.values)[0], sample.upper(1, -1, alpha)
        misses += upper < truth
        narrowed += estimate + narrowing * (upper - estimate) < truth
    assert_covers(misses, trials, alpha)
    assert_caught(narrowed, trials, alpha)


@pytest.mark.parametrize(("n", "slack"), [(200, 1.08), (TWO_STAGE_FROM, 1.2)])
def test_is_close_to_the_least_valid_bound_when_no_harm_is_seen(n, slack):
    # Under few_bad_rows, a sample shows no harm with chance (1 - p)^m. Any valid bound is
    # therefore at least the p at which that chance is alpha.
    m, alpha = 30, 0.05
    y = labels(m, n)
    least = 1 - alpha ** (1 / m)
    assert least <= AucSample.of(y, 1.0 * y, 1.0 * y).upper(1, -1, alpha) <= slack * least


@pytest.mark.parametrize("pair", [(1, -1), (-1, 1), (0, -1), (1.1, -1)])
def test_two_stages_reject_only_what_the_test_that_knows_the_rows_law_rejects(pair, monkeypatch):
    """The rows take six pairs of scores, so each column's true mean is known."""
    rng, alpha, levels, made = np.random.default_rng(0), 0.05, [], []
    monkeypatch.setattr(
        two_stage, "tuned_bets", lambda *given: made.append(tuned_bets(*given)) or made[-1]
    )
    for m in (20, 200, 1500):
        kinds, columns = rng.integers(1, 7, (2, 6)), rng.integers(5, size=(2, 1500))
        wins = (1 + np.sign(kinds[:, :, None] - columns[:, None])) / 2
        entries, drawn = np.tensordot(pair, wins, 1), rng.integers(6, size=m)
        matrix = AucSample.of(labels(m, 1500), *np.hstack([kinds[:, drawn], columns])).matrix(*pair)
        limit, high = two_stage.two_stage_upper(matrix, alpha), matrix.support.high
        rows = Summary.of(entries[drawn].mean(axis=1))
        bets = made[-1]
        sizes = bets.stakes / (high - matrix.origin)
        spread = two_stage._spread_upper(matrix, 0.03 * alpha)
        farthest = dirichlet_upper(rows, high, 0.005 * alpha)
        for chances in rng.dirichlet(np.bincount(drawn, minlength=6) / 5 + 0.1, 30):
            truth = chances @ entries
            if truth.std() <= spread and rows.low < truth.mean() <= farthest:
                payoffs = np.log1p(np.outer(sizes, matrix.origin - truth)).sum(axis=1)
                payoffs -= 1500 * np.log1p(sizes * (matrix.origin - limit))
                wealth = logsumexp(payoffs + bets.log_prior)
                levels.append(min(Exceedance(rows, high, truth.mean()).tail().log, 0) - wealth)
    assert 0.3 * alpha < math.exp(max(levels)) <= 0.965 * alpha


def test_batches_cover_at_every_look():
    rng, trials, misses, narrowed = np.random.default_rng(2), 60, 0, 0
    for _ in range(trials):
        wealth, estimates, uppers = None, [], []
        for _ in range(3):
            sample, truth = few_bad_rows(rng, 8, 12, 0.1, True)
            batch = batch_wealth(sample.matrix(1, -1))
            wealth = wealth + batch if wealth else batch
            estimates.append(-np.diff(sample.values)[0])
            uppers.append(wealth.upper(0.1))
        means = np.cumsum(estimates) / np.arange(1, 4)
        misses += min(uppers) < truth
        narrowed += (means + 0.25 * (uppers - means)).min() < truth
    assert_covers(misses, trials, 0.1)
    assert_caught(narrowed, trials, 0.1)


@pytest.mark.parametrize("size", [300, 4000])
@pytest.mark.parametrize("kind", ["plain", "weights", "groups"])
def test_ignores_row_order_and_which_class_is_positive(size, kind):
    rng = np.random.default_rng(size)
    y = rng.random(size) < 0.3
    old, new = rng.normal(1.0 * y).round(1), rng.normal(2.0 * y).round(1)
    w = None if kind == "plain" else rng.uniform(0.3, 0.5, size)
    codes = np.arange(size) // 2 if kind == "groups" else None
    order = np.argsort(new - old)
    columns = [None if x is None else x[order] for x in (y, old, new, w, codes)]
    upper = AucSample.of(y, old, new, w, codes).upper(1, -1, 0.05)
    assert AucSample.of(*columns).upper(1, -1, 0.05) == pytest.approx(upper, abs=1e-7)
    assert AucSample.of(~y, -old, -new, w, codes).upper(1, -1, 0.05) == pytest.approx(upper)
    assert size == 300 or upper < 0
