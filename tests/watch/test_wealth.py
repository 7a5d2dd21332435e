import numpy as np
import pytest
from scipy.special import logsumexp

from riskcert.bounds.betting import BETS
from riskcert.bounds.summary import Summary


def exact_logs(x, high):
    return np.log1p(-np.outer(BETS.stakes / high, x)).sum(axis=1)


def test_the_prior_sums_to_at_most_one():
    assert -1e-9 < logsumexp(BETS.log_prior) <= 0


@pytest.mark.parametrize("seed", range(8))
def test_summaries_never_overstate_the_wealth_and_lose_almost_nothing(seed):
    rng = np.random.default_rng(seed)
    draws = [rng.uniform(-1, 1, 20_000), 1 - rng.exponential(1, 20_000), rng.standard_t(2, 20_000)]
    x = np.minimum(draws[seed % 3] * 10.0 ** -(seed % 2) - 0.01, 1.0)
    logs, exact = BETS.logs(Summary.of(x, 0.05), 1.0), exact_logs(x, 1.0)
    assert (logs <= exact).all()
    rough, best = (float(BETS.upper(each, x.size, 1.0, 0.0, 0.05)) for each in (logs, exact))
    assert best <= rough <= best + 1e-4 * (best - x.mean())


@pytest.mark.parametrize("n", [1, 7, 400, 100_000])
def test_the_bound_is_where_the_mixture_reaches_one_over_alpha(n):
    logs = exact_logs(np.random.default_rng(n).uniform(-2, 1, n), 2.0)
    levels = np.array([0.5, 0.05, 1e-9])
    for level, upper in zip(levels, BETS.upper(logs, n, 2.0, 0.0, levels), strict=True):
        wealth = logsumexp(BETS.log_prior + logs - n * np.log1p(-BETS.stakes * upper / 2))
        assert upper == 2.0 or 0 <= wealth + np.log(level) < 1e-5


@pytest.mark.parametrize("mean", [0.02, 0.5, 0.97])
def test_exact_chance_of_ever_missing_on_two_point_laws(mean):
    def ever_missed(alpha):
        alive = np.ones(1)
        one, zero = (exact_logs(np.array([value]), 0.5) for value in (0.5, -0.5))
        for n in range(1, 301):
            alive = np.convolve(alive, [1 - mean, mean])
            ones = np.arange(n + 1)[:, None]
            alive[BETS.upper(ones * one + (n - ones) * zero, n, 1.0, 0.5, alpha) < mean] = 0
        return 1 - alive.sum()

    assert ever_missed(0.05) <= 0.05 < ever_missed(0.4)
