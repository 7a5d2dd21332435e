"""The steps of docs/proofs/select.md, checked exactly, so that a slightly narrowed bound fails."""

import numpy as np
import pytest
from scipy.stats import beta, binom, binomtest

import riskcert as rc
from riskcert.bounds import proxy, two_means
from riskcert.bounds.summary import Summary
from riskcert.core.types import Interval
from riskcert.gating.selection import draw, sample
from riskcert.gating.selection.reading import PRIORITY
from riskcert.gating.selection.sampling import Sampling
from riskcert.gating.selection.terms import Combination, terms_of
from riskcert.metrics.setup import Mixture

SIZE = 1500
_rng = np.random.default_rng(0)
_GRID = np.array([0.0, 0.001, 0.1, 0.3, 0.5, 0.6, 0.999, 1.0])
OLD, NEW, OTHER = _rng.choice(_GRID, (3, SIZE))
Y = _rng.integers(2, size=SIZE)
GROUPS, WEIGHTS = _rng.integers(SIZE, size=SIZE), _rng.choice([0.0, 0.1, 3.0], SIZE)
ANY = {"accept": ["no-skill", "dependence"]}
POLICIES = [
    {"metric": "brier"},
    {"metric": "log", "blend": True, "guard": False},
    {"metric": "accuracy", "threshold": 0.3, "blend": True},
    {"metric": "brier", "relative_margin": 0.3},
    {"metric": "brier", "margin": 0.2, "sample_weight": WEIGHTS, "max_weight": 3},
    {"metric": "rmse", "target_range": (0, 1), "margin": -0.05},
    {"metric": "wape", "target_range": (0, 1), "margin": 0.1},
    {"metric": "cost:1,4", "groups": GROUPS, "average": "rows", "max_group_size": 8},
    {"metric": "recall", "groups": GROUPS, "average": "groups", "margin": 0.1},
    {"metric": "precision", "relative_margin": -0.2},
    {"metric": "f2", "margin": -0.6, "sample_weight": WEIGHTS, "max_weight": 3},
    {"metric": "log", "require": ["precision >= 0.2", "accuracy >= incumbent * 0.8"]},
    {"metric": "brier", "slices": np.arange(SIZE) % 3, "slice_margin": -0.1},
    {"metric": "brier", "slices": np.arange(SIZE) % 2, "groups": GROUPS, "average": "groups"},
]


def name(options):
    return " ".join(value if isinstance(value, str) else key for key, value in options.items())


def figures(decision):
    found = [each.change for each in decision.criteria] + [s.estimate for s in decision.slices]
    return found + [each.estimate for each in decision.candidates.values()]


@pytest.mark.parametrize("options", POLICIES, ids=name)
def test_no_value_is_lost_with_the_rows_that_cannot_be_drawn(options, monkeypatch):
    monkeypatch.setattr(draw, "SET_ASIDE", 0.0)
    options = options | ANY | {"blend": False}
    selection = rc.select(OLD, NEW, budget=2 * SIZE, rng=0, **options)
    whole = rc.gate(Y, OLD, NEW, **options)
    assert figures(selection.gate(Y[selection.rows])) == pytest.approx(figures(whole))


@pytest.fixture
def reached(monkeypatch):
    """Checks each bound's values against its limit, and lists how much of it they reach.

    The bound itself would raise its limit to fit them, and so hide a fault.
    """
    reached, upper = [], sample.LabelledSample._upper

    def checked(own, combinations, level):
        for each in (*combinations, -combinations[0]):
            most = (own.values(each) / own.chances).max()
            assert most <= own.most(each) + 1e-9 * abs(most)
            reached.append(most / (own.most(each) or np.inf))
        return upper(own, combinations, level)

    monkeypatch.setattr(sample.LabelledSample, "_upper", checked)
    return reached


@pytest.mark.parametrize("options", [*POLICIES, {"metric": "mae", "blend": True}], ids=name)
def test_no_value_over_its_chance_exceeds_the_limit(options, reached):
    selection = rc.select(OLD, {"a": NEW, "b": OTHER}, budget=300, rng=0, **options | ANY)
    selection.gate(Y[selection.rows])
    assert max(reached) > 0.2


def test_a_slice_may_hold_only_the_worst_row_of_each_group(reached):
    first = np.arange(SIZE) % 10 == 0
    columns = {"groups": np.arange(SIZE) // 10, "slices": first, "average": "groups"}
    selection = rc.select(Y, Y ^ first, "accuracy", budget=20, rng=0, **columns | ANY)
    selection.gate(Y[selection.rows])
    assert max(reached) > 0.2


@pytest.mark.parametrize("metric", ["precision", "f1", "f2"])
@pytest.mark.parametrize("ratio", [-0.7, 0.0, 0.4, 1.0, 1.6])
def test_a_demand_may_ask_for_a_share_outside_0_and_1(metric, ratio):
    terms, change = terms_of(rc.as_metric(metric), ""), Combination(1.0, ratio)
    by_label = np.tensordot(change[:2], np.diff(terms._cells), 1)
    assert np.abs(by_label).max() <= terms.most(change, Mixture({0: 1.0})) + 1e-12


def test_a_precision_is_tested_across_the_incumbents_exact_interval(monkeypatch):
    """Every row that can be drawn is, so the interval is about Clopper and Pearson's."""
    tests, upper = [], sample.LabelledSample._upper

    def recorded(own, combinations, level):
        if len(combinations) == 2 and combinations[0].denominator:
            tests.append([*(each.denominator_change - 0.01 for each in combinations), level])
        return upper(own, combinations, level)

    monkeypatch.setattr(draw, "SET_ASIDE", 0.0)
    monkeypatch.setattr(sample.LabelledSample, "_upper", recorded)
    selection = rc.select(OLD, Y, "precision", margin=0.01, budget=SIZE, rng=0, **ANY)
    assert selection.gate(Y[selection.rows]).released
    starts, ends, levels = np.transpose(tests)
    interval = binomtest(Y[OLD > 0.5].sum(), (OLD > 0.5).sum()).proportion_ci(0.95 + max(levels))
    assert interval.low - 1e-5 <= ends[-1] <= interval.low
    assert interval.high <= starts[0] <= interval.high + 0.01
    assert starts[1:] == pytest.approx(ends[:-1])


@pytest.mark.parametrize("metric", ["accuracy", "recall"])
def test_a_tie_between_columns_may_go_to_either_class(metric):
    """Only the labels say which class is positive, and so which one wins a tie."""
    old, new = (np.column_stack([p, 1 - p]) for p in (OLD, NEW))
    tied = np.flatnonzero((OLD == 0.5) != (NEW == 0.5))
    selection = rc.select(old, new, metric, budget=SIZE, rng=0, **ANY)
    assert np.isin(tied, selection.rows).mean() > 0.85  # A ratio sets some rows aside.
    decision = selection.gate(Y[selection.rows], positive=0)
    whole = rc.gate(Y, old, new, metric, positive=0, **ANY)
    assert decision.estimate == pytest.approx(
        whole.estimate, abs=0.02 * (metric == "recall") + 1e-9
    )


@pytest.mark.parametrize("columns", [1, 2])
def test_rounding_may_carry_a_blend_over_the_threshold(columns):
    shaped = {1: lambda p: np.array(p), 2: lambda p: np.column_stack([1 - np.array(p), p])}[columns]
    old, new = shaped([0.1, 0.3, 0.1, 0.1]), shaped([0.3, 0.3, 0.9, 0.2])
    selection = rc.select(old, new, "accuracy", threshold=0.3, blend=True, budget=4, rng=0)
    assert sorted(selection.rows) == [0, 1, 2]


def test_a_guard_is_checked_before_any_label_is_paid_for():
    with pytest.raises(rc.AssumptionError):
        rc.select(OLD, NEW, "squared", guard=True, budget=50)


def test_a_priority_that_is_not_a_number_is_refused():
    class Gappy(rc.Loss):
        def value(self, y, prediction):
            return np.minimum(np.abs(prediction - y), 1)

        def bounds(self, targets):
            return rc.Interval(0, 1)

        def max_loss_change(self, incumbent, candidate, targets):
            return np.where(incumbent > 0, 1.0, np.nan)

    with pytest.raises(rc.InputError):
        rc.select(OLD, NEW, Gappy(), budget=50)


def test_the_exact_miss_rate_on_disagreements(monkeypatch):
    """Given the harms among the drawn rows, a bound is a constant over their chance of being
    drawn. That chance times the share of disagreements has a Beta law."""
    size, budget, alpha = 4000, 25, 0.1
    new = np.arange(size) % 2
    selection = rc.select(0 * new, new, "accuracy", budget=budget, rounds=1, alpha=alpha, **ANY)
    chance = selection.sampling.cutoff * selection.cells[PRIORITY][0]

    def miss_rates():
        harms = np.arange(budget + 1)
        ends = chance * np.array([selection.gate(1 * (harms[1:] > k)).upper for k in harms])
        shares = beta(budget + 1, size - budget).ppf(np.linspace(0, 1, 2001)[1:-1])
        for harmed in np.linspace(0.3, 0.7, 41):
            misses = ends[:, None] / shares < 2 * harmed - 1
            yield binom.pmf(harms, budget, harmed) @ misses.mean(axis=1)

    assert 0.5 * alpha < max(miss_rates()) <= alpha
    bound = sample.dirichlet_upper
    monkeypatch.setattr(sample, "dirichlet_upper", lambda x, high, a: bound(x, high, 1.3 * a))
    assert max(miss_rates()) > alpha


@pytest.mark.parametrize(("size", "budget"), [(30, 29), (10**4, 100), (10**9, 3), (10**9, 10**5)])
def test_the_share_is_bounded_outward(size, budget):
    low, high = Sampling(pool=size, drawn=budget, cutoff=1, steered_by="").share_bounds(1e-4)
    tails = beta.cdf(low, budget + 1, size - budget), beta.sf(high, budget + 1, size - budget)
    assert 0.9e-4 < min(tails) <= max(tails) <= 1e-4 * (1 + 1e-6)


def judged(truths, guesses, chances, least, **fields):
    limits = {"limits": Interval(-1, 1), "judge_limits": Interval(-1, 1)}
    fields = limits | {"others": Summary.of(np.tile(guesses, 9))} | fields
    return proxy.Judged(
        lows=truths, highs=truths, guesses=guesses, chances=chances, least_chance=least, **fields
    )


@pytest.mark.parametrize("multiplier", proxy.MULTIPLIERS)
@pytest.mark.parametrize("least", [0.01, 0.6, 1.0])
@pytest.mark.parametrize("steered", [False, True])
def test_the_limit_on_a_judges_residual_is_attained(steered, least, multiplier):
    truths, guesses = np.mgrid[-1:1:21j, -1:1:21j].reshape(2, -1)
    chances = np.minimum(least * (1 + steered * np.abs(guesses)), 1)
    values, most = judged(truths, guesses, chances, least, steered=steered).residuals(multiplier)
    assert values.max() == pytest.approx(most)


def test_a_judges_bound_spends_no_more_than_its_level(monkeypatch):
    levels, bound = [], proxy.dirichlet_upper

    def recorded(summary, high, level):
        levels.append(level)
        return bound(summary, high, level)

    monkeypatch.setattr(proxy, "dirichlet_upper", recorded)
    truths = np.tile([-1.0, 0.0, 1.0], 40)
    judged(truths, truths, np.full(120, 0.1), 0.1).upper(Interval(0.1, 0.1), 0.05)
    slopes, pairs = levels[:4], np.reshape(levels[4:], (-1, 2))  # One multiplier is left.
    assert 2 * max(slopes) + two_means.failure_chance(pairs) == pytest.approx(0.05, rel=1e-6)


@pytest.mark.parametrize("slope", [0.2, 0.6])
def test_the_exact_chance_of_ruling_out_the_right_multiplier(slope):
    """The judge always says 1, so the slope is the true mean, here midway between multipliers."""
    count, level, chances = 60, 0.1, np.full(60, 0.1)
    samples = (np.where(np.arange(count) < k, 1.0, -1.0) for k in range(count + 1))
    kept = [judged(each, np.ones(count), chances, 0.1).plausible(level) for each in samples]
    odds = binom.pmf(np.arange(count + 1), count, (1 + slope) / 2)
    for nearest in (round(slope - 0.2, 1), round(slope + 0.2, 1)):
        assert level / 20 < odds @ [nearest not in each for each in kept] <= level


@pytest.mark.parametrize(("steer", "left"), [(False, 0), (True, 1)])
def test_the_unit_at_a_steered_cutoff_is_in_neither_sample(steer, left):
    options = {"metric": "score", "support": (0, 1), "budget": 100, "steer": steer}
    (others,) = rc.select(proxy=(OLD, NEW), **options).sampling.judged.values()
    assert others.count == SIZE - 100 - left
