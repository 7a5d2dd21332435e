"""Miss rates on populations whose true risks are exact. Every sample is sorted by label."""

import numpy as np
import pytest
from coverage_checks import assert_caught, assert_covers

import riskcert as rc
from riskcert.steps import progressive
from riskcert.steps import safe_path as path
from riskcert.steps.problem import StepProblem

ALPHA = 0.2  # A high level makes few trials telling.
BALL = rc.Ball(0.5)
LIST = rc.Finite([[0.2], [-0.2]])


def misses(population, decide, trials):
    """How often the upper and the lower bound fail for the step that they describe."""
    counts = np.zeros(2, dtype=int)
    for seed in range(trials):
        decision = decide(seed)
        change = population.change_at(decision.candidate)
        counts += change > decision.upper + 1e-12, change < decision.lower - 1e-12
    return counts


@pytest.mark.parametrize(("region", "method"), [(BALL, "auto"), (BALL, "split"), (LIST, "auto")])
def test_both_bounds_cover_where_every_change_is_zero(coin, region, method, monkeypatch):
    def decide(seed):
        return rc.safe_step(coin.draw(150, seed), region, ALPHA, method=method)

    for count in misses(coin, decide, 150):
        assert_covers(count, 150, ALPHA)
    monkeypatch.setattr(StepProblem, "level", 1.0)
    assert_caught(misses(coin, decide, 150)[0], 150, ALPHA)


def test_sorted_rows_with_few_values_need_the_fresh_seed():
    """Rows are ±(1, -1) with equal chance, so no step gains. A sample is just a count."""
    X = np.array([[-1.0, 1.0], [1.0, -1.0]])
    counts = np.random.default_rng(0).binomial(661, 0.5, 100)

    def releases(counts, alpha, rng=None):
        rows = (X[(np.arange(661) >= count) * 1] for count in counts)
        problems = (rc.LinearProblem(r, np.ones(661), [0, 0], "log", norm_bound=1.5) for r in rows)
        return sum(rc.safe_step(p, rc.Ball(1), alpha, rng=rng).released for p in problems)

    assert_covers(releases(counts, 0.05), 100, 0.05)
    unlucky = next(seed for seed in range(200) if releases([330], ALPHA, seed))
    assert_caught(releases(counts[:60], ALPHA, unlucky), 60, ALPHA)


def test_the_progressive_lower_bound_would_be_caught_if_narrowed(coin, monkeypatch):
    monkeypatch.setattr(progressive, "round_up", lambda value, scale: value - 2.5)
    counts = misses(coin, lambda seed: rc.safe_step(coin.draw(150, seed), BALL, ALPHA), 100)
    assert_caught(counts.min(), 100, ALPHA)


@pytest.mark.parametrize("method", ["progressive", "split"])
def test_rare_harm_is_not_released_unless_the_range_is_understated(rare_harm, method, monkeypatch):
    def releases():
        samples = (rare_harm.draw(300, seed) for seed in range(100))
        return sum(rc.safe_step(s, BALL, method=method).step[0] > 0 for s in samples)

    assert rare_harm.change_at(np.array([0.1])) > 0
    assert_covers(releases(), 100, 0.05)
    # The range that a sample without the rare row suggests.
    monkeypatch.setattr(
        StepProblem, "gap", lambda trial, a, b: abs(b - a)[0] * trial.sample.X.max()
    )
    assert_caught(releases(), 100, 0.05)


def test_under_rare_harm_the_guard_certifies_what_apply_serves(rare_harm):
    decisions = [
        rc.safe_step(rare_harm.draw(300, seed, norm_bound=None), BALL, guard=True)
        for seed in range(60)
    ]
    released = [decision for decision in decisions if decision.released]
    assert len(released) > 30
    assert_covers(sum(rare_harm.change(d.apply(rare_harm.X)) > d.upper for d in released), 60, 0.05)
    assert_caught(sum(rare_harm.change_at(d.step) > d.upper for d in released), 60, 0.05)


@pytest.mark.parametrize("decide", [rc.safe_step, rc.safe_path])
def test_noise_in_a_thousand_dimensions_is_not_released(decide):
    released = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X, y = rng.choice([-1.0, 1.0], (300, 1000)), np.sort(rng.integers(2, size=300))
        problem = rc.LinearProblem(X, y, np.zeros(1000), "log", norm_bound=1000**0.5)
        released += decide(problem, rc.Ball(1.0)).released
    assert_covers(released, 20, 0.05)


def test_repeated_rows_count_once_in_their_group(coin):
    def releases(grouped):
        problems = [coin.repeated(40, 25, seed) for seed in range(60)]
        for problem in problems:
            problem.groups = problem.groups if grouped else None
        return sum(rc.safe_step(problem, BALL).released for problem in problems)

    assert_covers(releases(grouped=True), 60, 0.05)
    assert_caught(releases(grouped=False), 60, 0.05)


@pytest.mark.parametrize("method", ["progressive", "split"])
@pytest.mark.parametrize("margin", [0.0, 0.05])
def test_bounds_are_on_the_weighted_risk(population, method, margin):
    """Weighting reverses which way is better."""
    X, y, weights = np.ones((2, 1)), np.array([-1, 1]), np.array([0.1, 3.0])
    drawn = population(X, y, np.zeros(1), "hinge", np.array([0.7, 0.3]))
    weighted = population(X, y, np.zeros(1), "hinge", drawn.chances * weights)
    estimates = []

    def decide(seed):
        options = {"sample_weight": weights[drawn.rows(400, seed)], "max_weight": 4}
        decision = rc.safe_step(
            drawn.draw(400, seed, **options), BALL, ALPHA, margin, method=method
        )
        assert decision.step[0] > 0.3
        estimates.append(decision.estimate / weighted.change_at(decision.step))
        return decision

    for count in misses(weighted, decide, 30):
        assert_covers(count, 30, ALPHA)
    assert np.mean(estimates) == pytest.approx(1, abs=0.1)


def test_a_margin_is_not_met_by_a_gain_just_below_it(population):
    biased = population(
        np.ones((2, 1)), np.array([-1, 1]), np.zeros(1), "hinge", np.array([0.3, 0.7])
    )
    gain = -biased.change_at(np.array([BALL.radius]))

    def releases(margin):
        samples = (biased.draw(400, seed) for seed in range(60))
        return sum(rc.safe_step(sample, BALL, ALPHA, margin).released for sample in samples)

    assert_covers(releases(1.001 * gain), 60, ALPHA)
    assert releases(0.4 * gain) >= 54


def test_no_step_of_a_path_climbs(population, monkeypatch):
    """Proposal rows from elsewhere put the destination past the optimum, yet below the start."""
    y = np.linspace(0, 2, 101)
    spread = population(np.ones((101, 1)), y, np.zeros(1), "absolute")
    elsewhere = np.ones((400, 1)), np.linspace(1.1, 1.3, 400)

    def climbs():
        count = 0
        for seed in range(60):
            found = rc.safe_path(spread.draw(300, seed), rc.Ball(2.0), ALPHA, proposal=elsewhere)
            count += (np.diff([spread.change_at(theta) for theta in found.thetas]) > 0).any()
            assert len(found.thetas) > 5
        return count

    assert_covers(climbs(), 60, ALPHA)
    monkeypatch.setattr(
        path, "dirichlet_upper", lambda s, *_: s.mean - (s.variance / s.count) ** 0.5
    )
    assert_caught(climbs(), 60, ALPHA)
