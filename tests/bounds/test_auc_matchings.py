"""The ranks and the certified averages behind the AUC bounds, against brute force."""

import itertools
import json
import math

import numpy as np
import pytest
from auc_batches import batch_wealth
from scipy.special import gammaln, logsumexp
from sklearn.metrics import roc_auc_score

from riskcert.bounds import group_matchings, matchings
from riskcert.bounds.auc import AucSample
from riskcert.bounds.betting import BETS, Bets, Wealth
from riskcert.bounds.group_matchings import log_pairing_mean
from riskcert.bounds.matchings import log_matching_mean
from riskcert.bounds.two_stage import least_log_payoff

WEIGHTS = [(1, -1), (-1, 1), (0, -1), (0, 1), (0.9, -1), (1.1, -1)]


def draw(rng, m, n, levels=5):
    y = rng.permutation(np.arange(m + n) < m)
    old = rng.integers(levels, size=m + n).astype(float)
    return y, old, old + rng.integers(-2, 3, size=m + n) * rng.integers(2)


def dense(y, old, new, pair):
    """The matrix of pairs, formed in full. Its rows are the positives."""
    wins = [(1 + np.sign(np.subtract.outer(s[y], s[~y]))) / 2 for s in (old, new)]
    return pair[0] * wins[0] + pair[1] * wins[1]


def brute_log_mean(payoffs):
    m, n = payoffs.shape
    columns = np.array(list(itertools.permutations(range(n), m)))
    return math.log(payoffs[np.arange(m), columns].prod(axis=1).mean())


def brute_log_pairings(payoffs):
    def mean(left):
        if len(left) < 2:
            return 1.0
        if len(left) % 2:
            return np.mean([mean(left[:i] + left[i + 1 :]) for i in range(len(left))])
        first, *rest = left
        return np.mean([payoffs[first, j] * mean([k for k in rest if k != j]) for j in rest])

    return math.log(mean(list(range(len(payoffs)))))


def group_payoffs(y, old, new, w, codes, pair, stake, origin, high):
    member = np.eye(codes.max() + 1)[codes] * w[:, None]
    sums = member[y].T @ (dense(y, old, new, pair) - origin) @ member[~y]
    return 1 - stake * (sums + sums.T) / (high - origin)


@pytest.mark.parametrize("seed", range(12))
def test_aucs_equal_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    y, old, new = draw(rng, *rng.integers(1, 60, size=2), levels=rng.choice([2, 9, 10**6]))
    for w in (None, rng.random(y.size)):
        expected = [roc_auc_score(y, scores, sample_weight=w) for scores in (old, new)]
        assert AucSample.of(y, old, new, w).values == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("pair", WEIGHTS)
def test_products_and_norm_agree_with_the_full_matrix(pair):
    rng = np.random.default_rng(0)
    for levels in (2, 6, 40, 1000):
        y, old, new = draw(rng, 40, 70, levels)
        matrix, full = AucSample.of(y, old, new).matrix(*pair), dense(y, old, new, pair)
        u, v = rng.random(40), rng.random(70)
        assert matrix.row_means(v) == pytest.approx(full @ v / 70)
        assert matrix.column_means(u) == pytest.approx(u @ full / 40)
        centred = full - full.mean(0) - full.mean(1, keepdims=True) + full.mean()
        assert np.linalg.norm(centred, 2) / math.sqrt(full.size) <= matrix.interaction_norm()


@pytest.mark.parametrize("steps", [1, 2, 50])
def test_matching_mean_never_exceeds_brute_force_wherever_the_iteration_stops(steps, monkeypatch):
    monkeypatch.setattr(matchings, "_MOST_STEPS", steps)
    rng, gaps = np.random.default_rng(steps), []
    for _ in range(200):
        m = rng.integers(1, 5)
        y, old, new = draw(rng, m, rng.integers(m, 7))
        pair, stake = WEIGHTS[rng.integers(6)], rng.choice([0.1, 0.5, 0.9, 0.99])
        w = rng.random(y.size) if rng.random() < 0.5 else np.ones(y.size)
        sample = AucSample.of(y, old, new, w)
        matrix = sample.matrix(*pair)
        origin = rng.uniform(*matrix.support)
        change = np.outer(w[y], w[~y]) * (dense(y, old, new, pair) - origin)
        exact = brute_log_mean(1 - stake * change / (matrix.support.high - origin))
        gaps.append(exact - log_matching_mean(matrix, stake, origin, sample.weights))
    assert min(gaps) >= 0
    assert steps < 50 or np.median(gaps) < 0.01


@pytest.mark.parametrize("tabulated", [0, 100])
def test_pairing_mean_never_exceeds_brute_force(tabulated, monkeypatch):
    monkeypatch.setattr(group_matchings, "_MOST_TABULATED", tabulated)
    rng, gaps = np.random.default_rng(0), []
    for _ in range(120):
        count = rng.integers(4, 9)
        y, old, new = draw(rng, 2 * count, 2 * count)
        codes, w = np.arange(y.size) % count, rng.uniform(0.1, 0.25, y.size)
        pair, stake = WEIGHTS[rng.integers(6)], rng.choice([0.02, 0.1, 0.3, 0.8])
        sample = AucSample.of(y, old, new, w, codes)
        matrix = sample.matrix(*pair)
        origin = rng.uniform(matrix.support.low, matrix.support.high - 0.3)
        payoffs = group_payoffs(y, old, new, w, codes, pair, stake, origin, matrix.support.high)
        gap = brute_log_pairings(payoffs) - log_pairing_mean(matrix, sample.groups, stake, origin)
        gaps.append(gap / stake)
    assert min(gaps) >= 0
    assert np.quantile(gaps, 0.25) < 0.1


def test_pairing_mean_of_many_single_rows_matches_the_exact_sum_over_matchings():
    # With constant wins and single rows, a pairing's product depends on its mixed pairs alone.
    m, n, stake = 600, 1400, 0.3
    y = np.arange(m + n) < m
    sample = AucSample.of(y, np.zeros(m + n), 1.0 * y, np.ones(m + n), np.arange(m + n))
    mixed = np.arange(0, m + 1, 2)
    sizes = np.array([mixed, (m - mixed) // 2, (n - mixed) // 2])
    ways = mixed * math.log(2) - np.vectorize(math.lgamma)(sizes + 1).sum(axis=0)
    payoffs = mixed * math.log1p(stake / 2)
    exact = np.logaddexp.reduce(ways + payoffs) - np.logaddexp.reduce(ways)
    assert exact - 0.2 < log_pairing_mean(sample.matrix(1, -1), sample.groups, stake, 0.0) <= exact


def exact_log_pairings(payoffs, counts):
    """For groups of three kinds: a sum over how many pairs join each two different kinds."""
    ab, ac, bc = np.indices(np.minimum(counts[[0, 0, 1]], counts[[1, 2, 2]]) + 1).reshape(3, -1)
    left = counts[:, None] - [ab + ac, ab + bc, ac + bc]
    pairs = np.vstack([left // 2, ab, ac, bc])[:, ((left >= 0) & (left % 2 == 0)).all(axis=0)]
    ways = pairs[3:].sum(axis=0) * math.log(2) - gammaln(pairs + 1).sum(axis=0)
    logs = np.log(payoffs[[0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]]) @ pairs
    return logsumexp(ways + logs) - logsumexp(ways)


def test_pairing_mean_of_many_tied_and_weighted_groups_never_exceeds_the_exact_sum(monkeypatch):
    monkeypatch.setattr(group_matchings, "_MOST_TABULATED", 0)
    rng, gaps = np.random.default_rng(0), []
    for _ in range(60):
        kinds = (*draw(rng, 3, 3, levels=3), rng.uniform(0.2, 0.5, 6))
        counts = rng.permutation([2 * rng.integers(1, 6), 2 * rng.integers(5, 50), 1000])
        rows = (2 * np.repeat(range(3), counts)[:, None] + [0, 1]).ravel()
        sample = AucSample.of(*(column[rows] for column in kinds), np.arange(rows.size) // 2)
        pair, stake = WEIGHTS[rng.integers(6)], rng.choice([0.05, 0.3, 0.6])
        matrix = sample.matrix(*pair)
        origin = rng.uniform(matrix.support.low, matrix.support.high - 0.3)
        payoffs = group_payoffs(*kinds, np.arange(6) // 2, pair, stake, origin, matrix.support.high)
        found = log_pairing_mean(matrix, sample.groups, stake, origin)
        gaps.append(exact_log_pairings(payoffs, counts) - found)
    assert min(gaps) >= 0
    assert np.median(gaps) < 0.1


@pytest.mark.parametrize("kind", ["plain", "two stages", "weights", "groups"])
def test_the_stakes_do_not_depend_on_alpha(kind, monkeypatch):
    """A ranking chooses its levels from the rows, which is valid only for one nested test."""
    y, old, new = draw(np.random.default_rng(0), 300, 6000 if kind != "plain" else 400)
    w = np.full(y.size, 1.0) if kind in ("weights", "groups") else None
    sample = AucSample.of(y, old, new, w, np.arange(y.size) if kind == "groups" else None)
    made, start = [], Bets.__init__

    def recorded(bets, stakes, log_prior):
        made.append(stakes.tolist())
        start(bets, stakes, log_prior)

    monkeypatch.setattr(Bets, "__init__", recorded)
    assert sample.upper(1, -1, 0.2) < sample.upper(1, -1, 0.001)
    assert made[: len(made) // 2] == made[len(made) // 2 :] != []


def test_moments_over_pairs_of_groups_agree_with_the_full_table():
    rng = np.random.default_rng(0)
    y, old, new = draw(rng, 20, 30)
    codes, w = rng.permutation(np.arange(50) % 17), rng.uniform(0, 0.3, 50)
    means, covariances = AucSample.of(y, old, new, w, codes).groups.moments
    sums = (
        1 - group_payoffs(y, old, new, w, codes, (0.9, -1), 1.0, 0.2, 1.2)[np.triu_indices(17, 1)]
    )
    terms = np.array([0.9, -1, -0.2])
    assert (terms @ means, terms @ covariances @ terms) == pytest.approx((sums.mean(), sums.var()))


def test_least_log_payoff_is_a_lower_bound_that_two_points_attain():
    rng, stakes = np.random.default_rng(0), np.array([0.05, 0.5, 0.95])
    for _ in range(200):
        x = 1 - rng.gamma(rng.uniform(0.1, 3), size=8)
        least = least_log_payoff(stakes, x.mean() + rng.random() * (1 - x.mean()), x.var(), 1, 0)
        assert (least <= np.log1p(-np.outer(stakes, x)).mean(axis=1)).all()
    x = np.array([1.0, -0.2, -0.2, -0.2])
    exact = np.log1p(-np.outer(stakes, x)).mean(axis=1)
    assert least_log_payoff(stakes, x.mean(), x.var(), 1, 0) == pytest.approx(exact)


def test_wealth_of_batches_survives_json():
    rng = np.random.default_rng(0)
    first, second = (batch_wealth(AucSample.of(*draw(rng, 30, 50)).matrix(1, -1)) for _ in range(2))
    stored = json.loads(json.dumps([first.origin, first.high, first.count, first.logs.tolist()]))
    restored = Wealth(*stored[:3], np.array(stored[3]))
    assert restored.logs.shape == BETS.stakes.shape
    assert (restored + second).upper(0.05) == (first + second).upper(0.05)
