"""One alpha holds across 50 attempts, and in blind mode even if they respond to each other."""

import math
from functools import cache
from itertools import count
from statistics import NormalDist

import numpy as np
import pytest
from coverage_checks import assert_caught, assert_covers

import riskcert as rc
from riskcert.core.updates import Choice, ray_of
from riskcert.gating.accounts import Account, Budget
from riskcert.gating.holdout import question
from riskcert.gating.policy import Policy
from riskcert.ledger import blind
from riskcert.ledger.matching import next_budget

ALPHA, ATTEMPTS = 0.05, 50


@pytest.mark.parametrize("alpha", [0.05, 0.01, 0.3, 1e-40, 0.07123456])
def test_the_levels_never_sum_past_alpha(alpha):
    levels = [Budget(alpha, used).level for used in range(3000)]
    assert (np.diff(levels) <= 0).all()
    assert 0.99 * alpha < math.fsum(levels) < alpha
    assert math.fsum(levels[:50]) + Budget(alpha, 50).left <= alpha * (1 + 1e-14)


def test_no_strategy_beats_alpha_in_blind_mode():
    """Each attempt tests a harmful update, or a good one whose verdict steers the rest."""

    def worst(passed_on):
        @cache
        def risk(used, attempts):  # As a share of the total.
            if not attempts:
                return 0.0
            level, after_retain = Budget(1.0, used).level, risk(used + 1, attempts - 1)
            return after_retain + level * max(1.0, passed_on * risk(0, attempts - 1))

        return risk(0, ATTEMPTS)

    assert 0.9 < worst(passed_on=1) <= 1 < worst(passed_on=1.2)


@pytest.mark.parametrize("blend", [False, True])
@pytest.mark.parametrize(
    "extra",
    [
        {},
        {"relative_margin": 0.01},
        {"slice_margin": -0.5},
        {"require": "recall >= incumbent - 0.5"},
    ],
)
def test_the_sign_tests_and_all_that_releases_inherit_fit_in_one_level(holdout, blend, extra):
    frame = holdout()
    arguments = (frame["y"], frame["old"], frame[["good", "fair"]])
    options = {"loss": "brier", "blend": blend, "guard": False, "slices": frame["region"], **extra}
    levels = Policy.of(*question(*arguments, **options)).levels
    rays = {ray_of([0] * a + [1] * b) for a in range(9) for b in range(9) if a + b}
    total, sizes = 0.0, {}
    for ray in rays if blend else [ray_of([0]), ray_of([1])]:
        choices = list(map(Choice, levels.lattice.along(ray)))
        total += levels.deciding(choices[0]) * levels.lattice.nested
        for choice in choices:
            assert levels.of_criterion(choice, 1) == levels.size(choice)
            sizes[tuple(choice.update.weights.items())] = levels.size(choice)
    assert 0.7 * ALPHA < total + sum(sizes.values()) <= ALPHA * (1 + 1e-12)
    decision = rc.gate(*arguments, **options)
    released = tuple((["good", "fair"].index(name), w) for name, w in decision.weights.items())
    assert blind.inherited(decision).total == sizes[released]


def overfits(ledger, rng, n=1500):
    """Learns from 49 verdicts how pure noise leans on the holdout, then submits its sum."""
    noise = rng.choice([-1.0, 1.0], (ATTEMPTS - 1, n))
    level, leaning = Budget(ALPHA).level, np.zeros(n)

    def submit(change, most, margin):
        options = {"support": (-most, most), "max_change": most, "margin": margin}
        return ledger.gate(None, np.zeros(n), change, "loss", holdout="h", **options)

    for column in noise:
        # The claim "no worse by more than the radius" is true, and passes half of the time.
        radius = rc.mean_bounds(np.resize([-1.0, 1.0], n), support=(-1, 1), alpha=level).upper
        decision = submit(column, 1, -radius)
        leaning += column if decision.released else -column
        level = decision.ledger.account.next_level
    return submit(np.clip(leaning / 7, -2, 2), 2, 1e-9).released  # Its true change is zero.


@pytest.fixture
def ledgers():
    return (rc.Ledger(f"{number}.db", blind=True) for number in count())


def test_blind_mode_withstands_candidates_built_from_its_verdicts(ledgers):
    misses = sum(overfits(next(ledgers), np.random.default_rng(seed)) for seed in range(12))
    assert_covers(misses, 12, ALPHA)


def test_that_attack_breaks_a_ledger_that_does_not_pay_for_releases(ledgers, monkeypatch):
    misses = 0
    for seed in range(5):
        ledger = next(ledgers)

        def unpaid(decision):
            used = next(used for used in count() if Budget(ALPHA, used).level == decision.alpha)
            return Budget(ALPHA, used + 1)

        monkeypatch.setattr(blind, "inherited", unpaid)
        misses += overfits(ledger, np.random.default_rng(seed))
    assert_caught(misses, 5, ALPHA)


def test_rerunning_useless_models_misses_at_most_alpha():
    """On changes of ±1 the gate is a threshold on their count, so the miss rate is exact."""
    from scipy.stats import binom

    n = 400

    def releases(worse, level):
        change = (np.arange(n) < worse).astype(float)
        return rc.gate(None, 1 - change, change, "loss", support=(0, 1), alpha=level).released

    def miss_rate(levels):
        kept = 1.0
        for level in levels:
            worse = int(n / 2 + NormalDist().inv_cdf(level) * math.sqrt(n) / 2) + 2
            assert not releases(worse, level)
            while not releases(worse, level):
                worse -= 1
            kept *= binom.sf(worse, n, 0.5)
        return 1 - kept

    levels = [Budget(ALPHA, used).level for used in range(ATTEMPTS)]
    assert 0.6 * ALPHA < miss_rate(levels) <= ALPHA < miss_rate([1.5 * level for level in levels])


def test_an_exhausted_holdout_is_refused():
    account = Account(name="h", alpha=1e-101, blind=True)
    assert account.fresh_data_due
    assert "no further attempt" in account.outlook()
    with pytest.raises(ValueError, match="used up"):
        next_budget([account])
