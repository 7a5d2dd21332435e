"""How the tests judge a miss rate."""

from scipy.stats import binomtest

FALSE_ALARM = 1e-3
"""The chance that a check below fails on a procedure whose miss rate is exactly alpha."""


def exceeds(misses, trials, alpha):
    """Whether a binomial test shows that the miss rate is above alpha."""
    return binomtest(int(misses), trials, alpha, alternative="greater").pvalue < FALSE_ALARM


def assert_covers(misses, trials, alpha):
    assert not exceeds(misses, trials, alpha), f"{misses} misses in {trials} at alpha={alpha}"


def assert_caught(misses, trials, alpha):
    """For a bound narrowed on purpose: the same experiment must expose it."""
    assert exceeds(misses, trials, alpha), f"only {misses} misses in {trials} at alpha={alpha}"
