"""Miss rates on hostile populations. Each experiment also exposes a narrowed bound."""

import itertools
import math

import numpy as np
import pytest
from coverage_checks import assert_caught, assert_covers
from populations import Population
from scipy.stats import binom

from riskcert.bounds.guard import closed_limit, uncovered_share
from riskcert.core.updates import Lattice, ray_of
from riskcert.metrics import mean_evidence as evidence

SIZE = 2000
ZEROS = np.zeros(SIZE)


@pytest.fixture
def narrow(monkeypatch):
    """Call it to keep only that fraction of every bound's distance from the sample mean."""

    def install(fraction):
        true_bound = evidence.dirichlet_upper

        def narrowed(summary, high, alpha):
            return summary.mean + fraction * (true_bound(summary, high, alpha) - summary.mean)

        monkeypatch.setattr(evidence, "dirichlet_upper", narrowed)
        monkeypatch.setattr("riskcert.gating.assessment._HOPELESS", 0.0)

    return install


def useless_moves(count=1):
    """Absolute error rises by a hair, in proportion to the weight. The largest moves help."""
    rng = np.random.default_rng(1)
    move = np.append(-np.linspace(0.5, 1, SIZE // 2), np.full(SIZE // 2, 0.751))
    moves = {f"m{j}": rng.permutation(move) for j in range(count)}
    return Population(ZEROS - 100, ZEROS, moves, "absolute")


def rare_harm():
    move = np.random.default_rng(2).uniform(-0.004, -0.002, SIZE)
    move[:8] = np.linspace(0.9, 1.0, 8)
    return Population(ZEROS - 100, ZEROS, {"new": move}, "absolute")


def constant_shift():
    y = np.where(np.arange(SIZE) < SIZE // 2 + 1, -100.0, 100.0)
    return Population(y, ZEROS, {"new": ZEROS + 0.3}, "absolute")


def coin_flips():
    y = (np.arange(SIZE) < SIZE // 2 - 1).astype(int)
    return Population(y, ZEROS + 0.49, {"new": ZEROS + 0.9}, "zero_one")


def heavy_weights():
    move = np.where(np.arange(SIZE) % 4 == 0, -1.0, 1.0) * np.linspace(0.9, 1, SIZE)
    weights = np.where(move < 0, 2.99, 1.0)
    return Population(ZEROS - 100, ZEROS, {"new": move}, "absolute", {"sample_weight": weights})


GROUPS = {"repeats": 5, "groups": np.repeat(np.arange(100), 5)}
CASES = {
    "declared range": (useless_moves, {"max_change": 1.1}, 0.5),
    "list": (lambda: useless_moves(8), {"max_change": 1.1}, 0.6),
    "guard": (useless_moves, {"guard": True}, 0.5),
    "blend": (useless_moves, {"blend": True}, 0.4),
    "blend of two": (lambda: useless_moves(2), {"blend": True}, 0.4),
    "blend, not convex": (coin_flips, {"blend": True}, 0.2),
    "ties": (constant_shift, {"guard": True}, -0.1),
    "groups": (useless_moves, {"max_change": 1.1, **GROUPS}, 0.5),
    "groups, guarded": (useless_moves, {"guard": True, **GROUPS}, 0.1),
    "weights": (heavy_weights, {"max_change": 1, "max_weight": 3}, 0.4),
    "weights, guarded": (heavy_weights, {"guard": True}, 0.4),
}


@pytest.mark.parametrize("case", CASES)
def test_a_model_that_is_no_better_is_rarely_released(case, narrow):
    make, options, fraction = CASES[case]
    population, alpha, trials = make(), 0.1, 120 if "blend" in case else 250
    assert_covers(
        population.misses(population.decisions(trials, 100, alpha=alpha, **options)), trials, alpha
    )
    narrow(fraction)
    assert_caught(
        population.misses(population.decisions(trials, 100, alpha=alpha, **options)), trials, alpha
    )


def test_under_rare_harm_the_guarded_model_is_certified_and_the_raw_one_is_not():
    population = rare_harm()
    assert population.change(population.candidates["new"]) > 0
    assert_covers(sum(d.released for d in population.decisions(200, 300, max_change=1)), 200, 0.05)
    guarded = population.decisions(200, 300, guard=True)
    assert_covers(population.misses(guarded), 200, 0.05)
    assert_caught(sum(d.released for d in guarded), 200, 0.05)


def test_repeated_rows_need_their_groups():
    population = useless_moves()
    ungrouped = population.decisions(150, 100, repeats=10, max_change=1.1)
    assert_caught(population.misses(ungrouped), 150, 0.05)


def test_the_band_covers_every_weight_on_each_side(narrow):
    rng = np.random.default_rng(3)
    y, old, new = rng.normal(size=(3, SIZE)) * [[1], [0.7], [0.7]]
    population = Population(y, old, {"new": new}, "huber:1")
    weights = np.linspace(0, 1, 41)
    truth = np.array([population.change(old + w * (new - old)) for w in weights])

    def misses():
        bands = [
            d.band for d in population.decisions(60, 3000, blend=True, max_change=5, alpha=0.1)
        ]
        low, high = np.array([[band.at(w) for w in weights] for band in bands]).transpose(2, 0, 1)
        return (low > truth + 1e-15).any(axis=1).sum(), (high < truth - 1e-15).any(axis=1).sum()

    for count in misses():
        assert_covers(count, 60, 0.1)
    narrow(0.1)
    for count in misses():
        assert_caught(count, 60, 0.1)


def test_a_harmed_slice_rarely_meets_its_margin(narrow):
    population = useless_moves()
    helped = np.arange(SIZE) % 2 == 0
    move = population.candidates["m0"]
    move[~helped] += 1e-3 - move[~helped].mean()
    move[helped] = -1.0
    population.columns["slices"] = helped
    options = {"max_change": 1.2, "slice_margin": 0.0, "alpha": 0.05}
    assert_covers(sum(d.released for d in population.decisions(200, 200, **options)), 200, 0.05)
    narrow(0.4)
    assert_caught(sum(d.released for d in population.decisions(200, 200, **options)), 200, 0.05)


def test_a_relative_margin_pays_for_the_incumbents_risk(narrow):
    old = np.where(np.arange(SIZE) % 20 == 0, 1.0, 0.0)
    population = Population(ZEROS, old, {"new": old + 0.0251}, "absolute")
    options = {"max_change": 0.03, "relative_margin": -0.5}
    assert_covers(sum(d.released for d in population.decisions(100, 300, **options)), 100, 0.05)
    narrow(0.3)
    assert_caught(sum(d.released for d in population.decisions(100, 300, **options)), 100, 0.05)


def test_the_uncovered_share_is_above_clopper_pearson():
    for count, n, alpha in itertools.product([0, 1, 7, 400], [500, 10**6], [0.05, 1e-9]):
        share = uncovered_share([count], n, alpha)
        assert binom.cdf(count, n, share) <= alpha < binom.cdf(count, n, share / 2.5)


@pytest.mark.parametrize("guards", [1, 3])
def test_a_closed_guard_allows_for_exactly_the_unseen_share(guards):
    unseen = closed_limit(0.0, 1.0, guards, 200, 0.01)
    assert binom.cdf(guards - 1, 200, unseen) <= 0.01 < binom.cdf(guards - 1, 200, 0.999 * unseen)


@pytest.mark.parametrize("count", [1, 2, 3, 5])
@pytest.mark.parametrize("nested", [False, True])
def test_the_lattice_spends_at_most_alpha(count, nested):
    lattice = Lattice(count, blend=True, nested=nested)
    picks = (itertools.combinations_with_replacement(range(count), size) for size in range(1, 11))
    rays = set(map(ray_of, itertools.chain(*picks)))
    assert (
        0.8 < math.fsum(lattice.share(u) for ray in rays for u in lattice.along(ray)) <= 1 + 1e-15
    )
