"""Recall at a false-positive rate or at an alert budget: values, p-values and coverage."""

import itertools

import numpy as np
import pytest
from coverage_checks import assert_caught, assert_covers
from scipy.special import rel_entr
from sklearn.metrics import roc_curve

from riskcert.bounds import operating_point
from riskcert.bounds.dirichlet_tail import Exceedance
from riskcert.bounds.operating_point import OperatingPoint
from riskcert.bounds.summary import Summary
from riskcert.bounds.tallies import Tallies


def curve_recall(y, scores, rate, budget, weights=None):
    fpr, tpr, _ = roc_curve(y, scores, sample_weight=weights, drop_intermediate=False)
    share = np.average(y, weights=weights) if budget else 0.0
    return np.interp(rate, share * tpr + (1 - share) * fpr, tpr)


@pytest.mark.parametrize("budget", [False, True])
@pytest.mark.parametrize("decimals", [0, 1, 9])
def test_recalls_lie_on_scikit_learns_curve(budget, decimals):
    rng = np.random.default_rng(decimals)
    y = rng.random(500) < 0.3
    old, new = rng.normal([1.0 * y, 2.0 * y]).round(decimals)
    for rate in (0.001, 0.0513, 0.7):
        expected = [curve_recall(y, scores, rate, budget) for scores in (old, new)]
        assert OperatingPoint.of(y, old, new, rate, budget=budget).values == pytest.approx(expected)


def test_quick_p_value_is_above_gaffkes_and_close_to_it():
    rng, ratios = np.random.default_rng(0), []
    for _ in range(300):
        values = np.array([-1, -rng.random(), 0, rng.random(), 1])
        counts = rng.poisson(rng.choice([0.5, 5, 50, 500]) * rng.random(5))
        x = np.repeat(values, counts + (values == 0))
        mean = min(x.mean() + rng.uniform(-1, 4) * (x.std() + 1 / x.size) / np.sqrt(x.size), 0.99)
        exact = Exceedance(Summary.of(x), 1.0, mean).tail().log if mean > x.min() else 0.0
        sample = Tallies(values[None], (counts + (values == 0))[None].astype(float))
        quick = sample.log_p_value(1.0, np.array([[mean]]))[0, 0]
        assert quick >= min(exact, 0.0) - 1e-7
        if x.size > 200 and exact < -2.5:
            ratios.append(np.exp(quick - exact))
    assert np.median(ratios) < 1.15


def flags_of_top(scores, depth):
    """The rule that flags the top `depth` rows, of which tied ones share equally."""
    above = (scores > scores[:, None]).sum(axis=1)
    return np.clip((depth - above) / (scores == scores[:, None]).sum(axis=1), 0, 1)


@pytest.mark.parametrize("budget", [False, True])
@pytest.mark.parametrize("pair", [(1, -1), (-1, 1), (0, -1), (1.1, -1)])
def test_the_exact_test_rejects_the_limit_at_every_plausible_pair_of_rules(pair, budget):
    rng, alpha, n, largest = np.random.default_rng(0), 0.1, 300, 0.0
    low, high = np.minimum(pair, 0).sum(), np.maximum(pair, 0).sum()

    def plausible(share, mean, count, level):
        divergence = rel_entr(share, mean) + rel_entr(1 - share, 1 - mean)
        return count * divergence <= np.log(2 / level)

    def p_value(x, high, mean):
        return min(np.exp(Exceedance(Summary.of(x), high, mean).tail().log), 1.0)

    for scale, rate in [(0.7, 0.1), (3, 0.4), (1e9, 0.2)]:
        y = rng.random(n) < 0.4
        models = (scale * rng.normal([1.0 * y, 1.5 * y])).round()
        limit = OperatingPoint.of(y, *models, rate, budget=budget).upper(*pair, alpha)
        reference, rules = ~y | budget, []
        for scores in models:
            flags = flags_of_top(scores, np.arange(0, n, 0.37)[:, None])
            kept = plausible(flags[:, reference].mean(axis=1), rate, reference.sum(), 0.05 * alpha)
            rules.append(flags[kept][np.linspace(0, kept.sum() - 1, 7).astype(int)])
        shares = np.linspace(0.001, 0.999, 999)
        shares = shares[plausible(y.mean(), shares, n, 0.02 * alpha)][[0, -1]] * budget
        among_negatives = ((sum(pair) * rate - shares * limit) / (1 - shares)).max()
        for old, new in itertools.product(*rules):
            change = pair[0] * old + pair[1] * new
            p = p_value(change[y], high, limit) * p_value(-change[~y], -low, -among_negatives)
            largest = max(largest, p * (1 - np.log(p)))
    assert 0.3 * alpha < largest <= (0.88 if budget else 0.9) * alpha


def population(name):
    """Labels and two models' scores, which a sample draws from with replacement."""
    rng = np.random.default_rng(0)
    y = np.arange(20_000) < 8000
    old, new = rng.normal([1.0 * y, 1.0 * y])
    if name == "ties":  # Flagging all of a tied level, or none of it, would favour the candidate.
        new = 1.0 * (new > 0.5)
    elif name == "rare harm":
        old, new = 1.0 * y, np.where(np.arange(y.size) % 80 == 0, -1.0, y)
    return y, old, new


@pytest.mark.parametrize(
    ("name", "rate", "budget", "pair", "narrowing"),
    [
        ("smooth", 0.1, False, (1, -1), 0.15),
        ("smooth", 0.2, True, (1, -1), 0.15),
        ("ties", 0.1, False, (1, -1), 0.15),
        ("ties", 0.2, True, (-1, 1), 0.1),
        ("smooth", 0.1, False, (0, -1), 0.15),
        ("rare harm", 0.1, False, (1, -1), 0.15),
    ],
)
def test_covers_and_a_narrowed_bound_is_caught(name, rate, budget, pair, narrowing, monkeypatch):
    monkeypatch.setattr(operating_point, "_MOST_PIECES", 32)  # Saves time.
    y, old, new = population(name)
    truth = np.dot(pair, [curve_recall(y, scores, rate, budget) for scores in (old, new)])
    rng, trials, misses, narrowed = np.random.default_rng(1), 100, 0, 0
    for _ in range(trials):
        rows = rng.integers(y.size, size=200 if name == "rare harm" else 1000)
        point = OperatingPoint.of(y[rows], old[rows], new[rows], rate, budget=budget)
        estimate, upper = np.dot(pair, point.values), point.upper(*pair, 0.1)
        misses += upper < truth
        narrowed += estimate + narrowing * (upper - estimate) < truth
    assert_covers(misses, trials, 0.1)
    assert_caught(narrowed, trials, 0.1)


@pytest.mark.parametrize("budget", [False, True])
def test_heavy_ties_still_allow_a_gain_to_be_proved_in_any_row_order(budget):
    rng = np.random.default_rng(0)
    y = rng.random(6000) < 0.3
    old, new = rng.normal([0.7 * y, 1.3 * y]).round()
    upper = OperatingPoint.of(y, old, new, 0.1, budget=budget).upper(1, -1, 0.05)
    order = np.lexsort((y, new))
    assert upper < 0
    sorted_point = OperatingPoint.of(y[order], old[order], new[order], 0.1, budget=budget)
    assert sorted_point.upper(1, -1, 0.05) == upper


@pytest.mark.parametrize("budget", [False, True])
@pytest.mark.parametrize("rate", [1e-6, 0.5, 1 - 1e-6])
def test_tiny_and_constant_samples_give_ordered_bounds(budget, rate):
    rng = np.random.default_rng(0)
    for n in (2, 3, 10):
        y = np.arange(n) % 2 == 0
        for old in (np.zeros(n), rng.random(n), np.where(y, np.inf, -np.inf)):
            point = OperatingPoint.of(y, old, rng.random(n), rate, budget=budget)
            change = np.dot((1, -1), point.values)
            assert -1 <= -point.upper(-1, 1, 0.05) <= change <= point.upper(1, -1, 0.05) <= 1
