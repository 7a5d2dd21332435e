"""The step-down procedure, on tests whose p-values are given."""

from itertools import combinations, product

import numpy as np
from coverage_checks import assert_caught, assert_covers
from scipy.stats import norm

from riskcert.bounds.ranking import most_ties, step_down


def ranked(risks, p_values, alpha=0.05):
    return step_down(risks, lambda winner, loser, level: p_values[winner, loser] <= level, alpha)


def z_tests(estimates):
    return norm.cdf((estimates[:, None] - estimates) / np.sqrt(2))


def test_no_true_order_has_more_ties_than_the_count_allows():
    rng = np.random.default_rng(0)
    orders = np.array(list(product(range(5), repeat=5)))
    ties = sum(orders[:, a] == orders[:, b] for a, b in combinations(range(5), 2))
    for _ in range(60):
        centres, radii = rng.normal(size=5), rng.exponential(0.4, 5)
        above = (centres + radii)[:, None] < centres - radii
        possible = ((orders[:, :, None] < orders[:, None, :]) | ~above).all(axis=(1, 2))
        assert ties[possible].max() <= most_ties(above) <= 10 - above.sum()


def test_it_proves_all_that_bonferroni_does_and_sometimes_more():
    rng, extra = np.random.default_rng(1), 0
    for _ in range(100):
        estimates = rng.normal(2.5 * np.arange(8))
        p_values = z_tests(estimates)
        above, _ = ranked(estimates, p_values)
        bonferroni = p_values <= 0.05 / (8 * 7)
        assert above[bonferroni].all()
        extra += above.sum() - bonferroni.sum()
    assert extra > 30


def test_the_logic_of_ties_raises_the_level_above_holms():
    # Once 0 is above 1, model 2 may tie with either of them, but not with both.
    above = np.zeros((3, 3), dtype=bool)
    above[0, 1] = True
    assert most_ties(above) == 1  # Holm's procedure would count two open pairs.


def test_all_claims_hold_together_where_each_test_misses_as_often_as_it_may():
    """Independent uniform p-values make the union bound nearly exact."""
    rng, trials, truth = np.random.default_rng(2), 2500, np.array([0, 0, 1, 1])
    false = truth[:, None] >= truth

    def misses(factor):
        count = 0
        for _ in range(trials):
            p_values = np.where(false, rng.random((4, 4)), 0.0)
            for a, b in [(0, 1), (2, 3)]:
                p_values[b, a] = 1 - p_values[a, b]
            risks = truth + 0.1 * p_values[range(4), [1, 0, 3, 2]]
            count += (ranked(risks, p_values, 0.2 * factor)[0] & false).any()
        return count

    assert_covers(misses(1), trials, 0.2)
    assert_caught(misses(3), trials, 0.2)


def test_pairs_that_follow_from_others_are_not_tested():
    calls = []
    above, level = step_down(np.arange(100.0), lambda *test: calls.append(test) or True, 0.05)
    assert above.sum() == 4950
    assert level == 0.05 / 4950
    assert len(calls) <= 2 * 99


def test_a_test_that_is_not_monotone_must_pass_at_every_higher_level_of_a_fixed_few():
    asked = set()

    def proves(winner, loser, level):
        asked.add(level)
        return (winner, loser) != (0, 1) or level in (0.05 / 28, 0.05 / 56)

    above, _ = step_down(np.arange(8.0), proves, 0.05, monotone=False)
    assert asked <= {0.05 / count for count in (28, 35, 42, 49, 56)}
    assert (above[0, 1], above.sum()) == (False, 27)
