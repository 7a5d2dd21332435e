"""Each guarantee holds on finite populations, and the same experiment exposes a narrowed one.

A sample misses if the band fails at any of many steps, so it is judged where it errs most.
The smoke tests meet bands so wide that only a band hundreds of times too narrow would fail them.
"""

import itertools
import math

import numpy as np
import pytest
from coverage_checks import assert_caught, assert_covers
from paper.populations import LOSSES, METHODS, Population, population, region_and_steps, true_change
from scipy.stats import binom

import riskcert as rc
from riskcert.paper import (
    SCALAR_BOUNDS,
    Batch,
    Moment,
    paper_band,
    rademacher_average,
    rademacher_ceiling,
    rademacher_radius,
    truncated_mean_bounds,
)
from riskcert.paper.rademacher import signed_suprema

ALPHA = 0.1


def errors(people, kind, trials, n=300, **options):
    """By trial, side and step: how far the truth, and the band's edge, lie beyond the estimate."""
    rng = np.random.default_rng(0)
    region, steps = region_and_steps(kind, people.whole.d, 32, rng)
    truth, beyond, edges = true_change(people.whole, steps), [], []
    for _ in range(trials):
        band = paper_band(people.sample(n, rng), region, ALPHA, **options)
        estimate = band.estimate(steps)
        beyond.append([truth - estimate, estimate - truth])
        edges.append([band.upper(steps) - estimate, estimate - band.lower(steps)])
    return np.array(beyond), np.array(edges)


def check(beyond, edges, narrowing):
    trials = len(beyond)
    assert_covers((beyond > edges).any(axis=(1, 2)).sum(), trials, ALPHA)
    for misses in (beyond > narrowing * edges).any(axis=2).sum(axis=0):
        assert_caught(misses, trials, ALPHA)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kind", ["ball", "hull", "finite"])
def test_smoke_every_method_covers_every_loss_on_every_region(loss, method, kind):
    coarse = {"resolution": 0.3} if method == "rademacher" and kind != "finite" else {}
    beyond, edges = errors(population(loss), kind, 20, method=method, **coarse)
    check(beyond, edges, 0.05 if method == "bernstein" and kind == "finite" else 0.002)


def coin():
    """Hinge rows whose Taylor term is ± its greatest size: the case with the least slack."""
    X = np.array([[1.0, 0], [1, 0], [0, 1], [0, 1]])
    y = np.array([1.0, -1, 1, -1])
    return Population(X, y, lambda X, y: rc.LinearProblem(X, y, [0, 0], norm_bound=1))


@pytest.mark.parametrize(
    ("kind", "options", "narrowing"),
    [
        ("finite", {"taylor": "dirichlet", "crossing": "dirichlet"}, 0.3),
        ("finite", {"taylor": "hoeffding", "crossing": "hoeffding"}, 0.1),
        ("finite", {}, 0.2),
        ("ball", {}, 0.1),
        ("subspace", {"order": 2, "tube": 0.2}, 0.05),
    ],
)
def test_coverage_where_there_is_least_slack(kind, options, narrowing):
    trials = 30 if "dirichlet" in options.values() else 100
    check(*errors(coin(), kind, trials, n=2000, **options), narrowing)


@pytest.mark.parametrize("kind", ["ball", "hull"])
@pytest.mark.parametrize(
    ("method", "narrowing"),
    [("bernstein", 0.13), ("rademacher", 0.06), ("local_rademacher", 0.045)],
)
def test_continuous_bands_on_fair_coins(method, narrowing, kind):
    """Rows are ±1 and no step crosses a kink, so the true change is always zero."""
    rng, steps, used = np.random.default_rng(0), np.array([[-0.5], [0.5]]), []
    region = rc.Ball(0.5) if kind == "ball" else rc.Hull(steps)
    for _ in range(40):
        X = rng.choice([-1.0, 1.0], (10_000, 1))
        problem = rc.LinearProblem(X, np.ones(len(X)), [0.0], "hinge", norm_bound=1)
        band = paper_band(problem, region, ALPHA, method, draws=1, resolution=0.3)
        estimate = band.estimate(steps)
        edge = np.where(estimate < 0, band.upper(steps), band.lower(steps))
        used.append(np.max(estimate / (estimate - edge)))
    assert_covers(np.greater(used, 1).sum(), 40, ALPHA)
    assert_caught(np.greater(used, narrowing).sum(), 40, ALPHA)


@pytest.mark.parametrize("loss", ["hinge", "log", "huber:0.5"])
@pytest.mark.parametrize("method", METHODS)
def test_smoke_the_network_is_covered(loss, method):
    beyond, edges = errors(
        population(loss, "relu"), "hull", 40, method=method, order=2, resolution=0.8
    )
    check(beyond, edges, 0.0003)


@pytest.mark.parametrize("loss", ["absolute", "huber:0.5"])
@pytest.mark.parametrize("method", METHODS)
def test_each_component_covers_its_own_term(loss, method):
    """At this n the terms are many standard errors from zero, so a part left out would show."""
    rng, people = np.random.default_rng(0), population(loss)
    region, steps = region_and_steps("finite" if method == "rademacher" else "ball", 2, 12, rng)
    band = paper_band(people.sample(100_000, rng), region, method=method, draws=4, tube=0.05)
    terms = paper_band(people.whole, region, tube=0.05).decomposition.terms(steps)
    parts = band.components(steps)
    assert (parts.taylor_lower <= terms.taylor.mean(axis=1)).all()
    assert (parts.taylor_upper >= terms.taylor.mean(axis=1)).all()
    assert (parts.remainder >= np.abs(terms.remainder).mean(axis=1) - 1e-12).all()
    assert (parts.crossing_lower <= terms.crossing.mean(axis=1)).all()
    assert (parts.crossing_upper >= terms.crossing.mean(axis=1)).all()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kind", ["ball", "hull", "finite"])
def test_smoke_expected_valid_bands_hold_in_mean(method, kind):
    coarse = {} if kind == "finite" else {"resolution": 0.3}
    beyond, edges = errors(
        population("huber:0.5"), kind, 40, method=method, expected=True, **coarse
    )
    assert ((beyond - edges).max(axis=2).mean(axis=0) <= 0).all()
    assert ((beyond - 0.002 * edges).max(axis=2).mean(axis=0) > 0).all()


def test_the_expected_rademacher_radius_is_within_a_small_factor_of_failing():
    beyond, edges = errors(coin(), "finite", 200, method="rademacher", expected=True, draws=1)
    assert ((beyond - edges).max(axis=2).mean(axis=0) <= 0).all()
    assert ((beyond - 0.3 * edges).max(axis=2).mean(axis=0) > 0).all()


@pytest.mark.parametrize("name", SCALAR_BOUNDS)
@pytest.mark.parametrize("blur", [0.0, 0.1])
def test_scalar_bounds_cover_exactly_on_coins(name, blur):
    """f is g moved down by the blur on the sample and up by it in the population."""
    n, one = 100, np.ones(101)
    heads = (np.arange(n) < np.arange(n + 1)[:, None]).astype(float)
    batch = Batch(heads - blur, 0 * one, one, -math.log(ALPHA) * one, blur * one)
    uppers, chances = SCALAR_BOUNDS[name](batch), np.linspace(0.005, 0.995, 199)[:, None]
    law = binom.pmf(np.arange(n + 1), n, chances)
    assert (law * (uppers < chances + blur)).sum(axis=1).max() <= ALPHA
    narrowed = 0.1 * uppers + 0.9 * heads.mean(axis=1)
    assert (law * (narrowed < chances + blur)).sum(axis=1).max() > ALPHA


def test_the_rademacher_radius_needs_no_allowance_for_few_draws():
    rng, n, deviations, radii = np.random.default_rng(0), 100, [], []
    for _ in range(200):
        values = rng.choice([-1.0, 1.0], (200, n))
        deviations.append(np.abs(values.mean(axis=1)).max())
        radii.append(rademacher_radius(rademacher_average(values, 1), n, 2.0, -math.log(ALPHA)))
    assert_covers(np.greater(deviations, radii).sum(), 200, ALPHA)
    assert_caught(np.greater(deviations, 0.2 * np.array(radii)).sum(), 200, ALPHA)


@pytest.mark.parametrize("functions", ["one centred", "all sets"])
def test_symmetrisation_holds_for_every_fixed_sign_vector(functions):
    """Exactly, over all samples of five rows from three points."""
    law, n = np.array([0.02, 0.38, 0.6]), 5
    table = np.array(list(itertools.product([0.0, 1.0], repeat=3)))
    if functions == "one centred":
        table = table[4:5] - law[0]
    signs = np.array(list(itertools.product([-1.0, 1.0], repeat=n))).T
    deviation, suprema = 0.0, np.zeros(2**n)
    for sample in map(list, itertools.product(range(3), repeat=n)):
        chance, values = law[sample].prod(), table[:, sample]
        deviation += chance * np.abs(values.mean(axis=1) - table @ law).max()
        suprema += chance * signed_suprema(values, signs)
    assert deviation <= 2 * suprema.min()
    assert functions == "all sets" or deviation > 1.5 * suprema.min()


def test_the_ceiling_lies_above_the_rademacher_average():
    values = np.random.default_rng(0).standard_normal((1, 50))
    average = rademacher_average(values, 20_000)
    assert average < rademacher_ceiling(values)[0] < math.sqrt(2) * average


@pytest.mark.parametrize("power", [1.2, 2, 4])
def test_the_tail_of_a_moment_is_attained_and_never_passed(power):
    moment, threshold, sizes = Moment(3.0, power), 5.0, np.linspace(5, 200, 100_000)
    tails = moment.bound / sizes**power * (sizes - threshold)
    assert tails.max() <= moment.tail(threshold) <= tails.max() * (1 + 1e-6)


def test_truncation_covers_a_mean_that_hides_in_rare_rows():
    rng, n, chance = np.random.default_rng(0), 200, 0.004
    samples = (rng.random((300, n)) < chance) / math.sqrt(chance)
    uppers = np.array([truncated_mean_bounds(x, Moment(1.0), ALPHA).high for x in samples])
    assert_covers((uppers < math.sqrt(chance)).sum(), 300, ALPHA)
    assert_caught((0.1 * uppers < math.sqrt(chance)).sum(), 300, ALPHA)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("loss", ["squared", "huber:0.5"])
def test_smoke_truncated_bands_cover_heavy_tails_with_no_declared_range(method, loss):
    rng = np.random.default_rng(1)
    X, y = rng.standard_t(2.5, (3000, 2)), rng.standard_t(2.5, 3000)
    people = Population(X, y, lambda X, y: rc.LinearProblem(X, y, [0.5, 0], loss))
    lengths = np.linalg.norm(X, axis=1)
    slopes = np.abs(people.whole.loss.derivative(y, people.whole.scores, 1))
    moments = {
        "moment": Moment(np.mean((slopes * lengths) ** 2)),
        "remainder_moment": Moment(np.mean((2 * lengths**2) ** 1.5), 1.5),
        "crossing_moment": Moment(np.mean(lengths**2)),
    }
    check(*errors(people, "hull", 30, method=method, resolution=0.3, **moments), 0.002)
