"""Each closed form in docs/proofs/bands.md, against the quantity that it must exceed.

The bands have slack, which could hide a slip in one of these from a coverage test.
"""

import itertools
import math

import numpy as np
import pytest
from band_populations import KINDS, population, steps_in
from coverage_checks import assert_caught, assert_covers
from scipy import special, stats

import riskcert as rc
from riskcert.bands import curvature, planar, posteriors, priors
from riskcert.bands.coordinates import StepCoordinates
from riskcert.bands.crossings import KinkDensity, KinkLines
from riskcert.bounds import pac_bayes
from riskcert.bounds.dirichlet import dirichlet_upper
from riskcert.bounds.dirichlet_moments import Shape, dirichlet_radius
from riskcert.bounds.summary import Summary


def gaffke(x, high, alpha):
    return dirichlet_upper(Summary.of(np.minimum(x, high), alpha), high, alpha)


def closed_form(x, high, alpha):
    d = x - x.mean()
    cube = np.mean(d.clip(0) ** 3)
    shape = Shape(d.var(), d.var(), cube, d.max(), -d.min(), high - x.mean())
    return x.mean() + dirichlet_radius(len(x), shape, -math.log(alpha))


@pytest.mark.parametrize("seed", range(60))
def test_the_closed_form_lies_above_gaffkes_bound(seed):
    rng = np.random.default_rng(seed)
    x = rng.beta(*np.exp(rng.uniform(-4, 2, 2)), int(np.exp(rng.uniform(0, 9))))
    high, alpha = 1.001 + rng.choice([0, 5]), rng.choice([0.4, 0.01, 1e-9])
    assert closed_form(x, high, alpha) >= gaffke(x, high, alpha)


def test_the_closed_form_is_nearly_gaffkes_bound_on_a_large_sample():
    x = np.random.default_rng(0).uniform(-1, 1, 100_000)
    assert closed_form(x, 1, 0.005) - x.mean() < 1.04 * (gaffke(x, 1, 0.005) - x.mean())


def test_the_histogram_never_misses_a_line():
    rng = np.random.default_rng(0)
    normals, distances = stats.uniform_direction(2).rvs(500, rng).T, rng.uniform(size=500) ** 6
    lines = KinkLines(normals, distances * (distances > 1e-7), rng.uniform(size=500))
    centres = stats.uniform_direction(2).rvs(400, rng) * rng.uniform(size=(400, 1)) ** 6
    radii = np.linalg.norm(centres, axis=1) * rng.uniform(size=400) ** 3
    meeting, passed = KinkDensity(lines.histogram(lines.sectors())).around(centres, radii)
    beyond = centres @ normals - lines.distances
    assert (meeting + 1e-9 >= (abs(beyond) <= radii[:, None]) @ lines.slopes).all()
    assert (passed + 1e-9 >= (beyond >= -radii[:, None]) @ lines.slopes).all()


def tangent_slopes(rows, at, moves):
    """The rate of change of each row's loss at the scores `at`, along `moves`."""
    product = rows.loss.derivative(rows.y, at, 1) * moves
    return product if product.ndim == 1 else product.sum(axis=1)


def at_corners(rows, plane, point, side):
    """For each corner of the point's cell: its weight, and each unit's remainder and tangent."""
    origin, inside = np.divmod(point / side, 1)
    centre = plane @ (origin + 0.5) * side
    at_centre = rows.scores + rows.moves(centre[None])[0]
    for corner in np.array(list(itertools.product([0, 1], repeat=2))):
        step, weight = plane @ (origin + corner) * side, np.prod(abs(1 - corner - inside))
        to_corner, onward = rows.moves(np.array([step, step - centre]))
        linear = rows.average(tangent_slopes(rows, rows.scores, to_corner))
        rise = rows.average(tangent_slopes(rows, at_centre, onward))
        there, middle = rows.changes(np.array([step, centre]))
        yield weight, there - linear, middle + rise - linear


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("size", [6, 300])
@pytest.mark.parametrize("k", [1, 2])
@pytest.mark.parametrize("kind", KINDS)
def test_one_evaluation_bounds_every_moment_at_the_corners(kind, k, size, grouped, monkeypatch):
    """With the radius set to 0, the limits must enclose the corners' averaged sample means."""
    rng, shapes = np.random.default_rng(size), []
    monkeypatch.setattr(
        planar, "dirichlet_radius", lambda n, shape, cost: shapes.append(shape) or 0
    )
    monkeypatch.setattr(planar, "_FINENESS", np.array([[2.0]]))
    monkeypatch.setattr(planar, "_GRID_SHARES", np.array([[1.0]]))
    units = {"groups": rng.integers(size // 2, size=size), "sample_weight": rng.random(size)}
    rows = population(kind, 2, size=size, **({**units, "max_weight": 1} if grouped else {}))
    band = rc.band(rows, rc.Ball(1.0, basis=np.eye(rows.d, k) + 0.3))
    side = band.radius / 2 / math.ceil(2 * rows.units**0.25)
    for point in rng.normal(size=(8, 2)) * (np.arange(2) < k):
        point *= rng.uniform(0.26, 0.49) / np.linalg.norm(point)
        least, most = band._remainder(point[None], *band._moments(point[None] @ band._plane.T)[1:])
        weights, remainders, tangents = zip(
            *at_corners(rows, band._plane, point, side), strict=True
        )
        assert most >= np.dot(weights, remainders).mean() - 1e-12
        assert least <= max(np.dot(weights, tangents).mean(), 0) + 1e-12
        for shape, values in zip(
            shapes[-2:], np.array([remainders, -np.array(tangents)]), strict=True
        ):
            d = values - values.mean(axis=1, keepdims=True)
            variances, cubes = np.mean(d**2, axis=1), np.mean(d.clip(0) ** 3, axis=1)
            seen = [variances @ weights, cubes @ weights, d.max(), -d.min(), d.max()]
            assert shape.least_variance <= variances.min() + 1e-12
            assert (np.ravel(shape[1:]) >= np.array(seen) - 1e-12).all()


@pytest.mark.parametrize("kind", KINDS)
def test_one_evaluation_bounds_gaffkes_bounds_at_the_corners(kind, monkeypatch):
    monkeypatch.setattr(planar, "_FINENESS", np.array([[1.0]]))
    monkeypatch.setattr(planar, "_GRID_SHARES", np.array([[1.0]]))
    rows = population(kind, 2, size=4096)
    plane = np.eye(rows.d, 2)
    band = rc.band(rows, rc.Ball(1.0, basis=None if rows.d == 2 else plane))
    plane = band._plane
    level = band.spending["remainder"] / 2 / 19**2 * 4 / (5 * 6)
    for point in 0.35 * stats.uniform_direction(2).rvs(3, np.random.default_rng(0)):
        lower = upper = 0.0
        for weight, remainder, tangent in at_corners(rows, plane, point, band.radius / 2 / 8):
            kinked = curvature.kink_count(rows) > 0
            high = max(remainder.max(), kinked * curvature.slope_swing(rows, 1.0) * 2 * 0.35)
            upper += weight * gaffke(remainder, high, level)
            lower -= weight * gaffke(-tangent, max(-tangent.min(), 0), level / 4)
        least, most = band._remainder(point[None], *band._moments(point[None] @ plane.T)[1:])
        assert least <= max(lower, 0)
        assert upper <= most


@pytest.mark.parametrize("width", [0.02, 0.4])
@pytest.mark.parametrize(("basis", "grouped"), [(None, False), (3, False), (None, True)])
@pytest.mark.parametrize("kind", KINDS)
def test_the_moments_under_a_posterior_exceed_those_found_by_quadrature(
    kind, basis, grouped, width
):
    units = {"groups": np.arange(16) % 7, "sample_weight": np.linspace(0.2, 1, 16), "max_weight": 1}
    rows = population(kind, 3, size=16, **(units if grouped else {}))
    region = rc.Ball(4.0, basis=basis and np.eye(rows.d, basis) + 0.2)
    coordinates, step = StepCoordinates(rows, region), steps_in(region, rows.d, 1) / 4
    variances = np.square(width * np.array([1.0, 0.5, 0.2]))
    most_curvature = curvature.curvature_bound(rows, rows.score_range(1.5))
    ready = posteriors.PosteriorChunk(rows, coordinates, np.eye(3), 4.0, most_curvature)
    means = ready.totals(step, variances, two_sided=True) / rows.units
    claimed = [np.ravel(posteriors.sample_moments(one)) for one in means]

    k = region.dimension(rows.d)
    draws = special.ndtri(
        stats.qmc.Sobol(2 * k, seed=0).random(2048 if curvature.kink_count(rows) else 128)
    ).reshape(-1, 2, k)
    draws = np.vstack([draws, -draws, draws * [[1], [-1]], draws * [[-1], [1]]])
    draws = draws * np.repeat(np.sqrt(variances), coordinates.copies)
    first, second = step + (draws if basis is None else draws @ coordinates.span.T).swapaxes(0, 1)
    change, there, onward = rows.changes(first), rows.moves(first), rows.moves(second - first)
    linear = np.array([rows.average(tangent_slopes(rows, rows.scores, move)) for move in there])
    tangent = change + [
        rows.average(tangent_slopes(rows, rows.scores + a, b))
        for a, b in zip(there, onward, strict=True)
    ]
    at_step = rows.changes(step).mean()
    gradient = rows.average(tangent_slopes(rows, rows.scores, rows.moves(step)[0])).mean()
    for values, centre, (mean, square, cube, fourth) in zip(
        [change, -linear, -tangent], [at_step, -gradient, -at_step], claimed, strict=True
    ):
        assert values.mean() - centre <= 1.05 * (mean - centre) + 5e-5 * width**2
        assert np.mean(values**2) <= 1.02 * square
        assert np.mean(values**3) <= cube + 0.01 * square**1.5
        assert np.mean(values**4) <= 1.02 * fourth


def test_the_constants_of_the_curvature_are_norms_of_normal_variables():
    def norms(moment):
        return np.array([[moment(p) ** (1 / p)] for p in (1, 2, 4)])

    half_square = norms(lambda p: stats.norm.moment(2 * p)) / 2
    product = norms(lambda p: stats.halfnorm.moment(p)) ** 2
    assert (half_square**posteriors._POWERS <= posteriors._BEND_OF_CHANGE).all()
    assert ((half_square + product) ** posteriors._POWERS <= posteriors._BEND_OF_TANGENT).all()


def test_the_kink_tables_hold_between_their_entries():
    z, step = np.linspace(-12, 12, 9601, retstep=True)
    u, weights = np.arange(0, 8, 0.0311)[:, None], stats.norm.pdf(z) * step
    entry = np.minimum(u[:, 0] * posteriors._PER_DEVIATION, posteriors._LAST).astype(int)
    excess, shift, size = posteriors._kink_tables()[:, entry] * 1.0001
    crossing = special.ndtr(-u[:, 0])
    assert (u[:, 0] * crossing <= shift).all()
    for row, power in enumerate([1, 2, 4]):
        assert (
            (z - u).clip(0) ** power @ weights <= posteriors._KINK_OF_CHANGE[row] * excess
        ).all()
        tangent = crossing * (abs(u - z) ** power @ weights)
        assert (tangent <= posteriors._KINK_OF_TANGENT[row] * size).all()


@pytest.mark.parametrize("value", [-30.0, -1.0, -0.1, 0.01, 0.3, 0.89, 0.9, 0.95, 4.0])
def test_the_moments_bound_the_logarithm_of_a_units_wealth(value):
    sample = pac_bayes.SampleMoments(*value ** np.arange(1.0, 5))
    point, unclipped = pac_bayes.GaussianPosterior(0.0, 0.0, 1), pac_bayes.ClippingBound(0.0)
    claimed = pac_bayes.smoothed_upper(1, sample, point, unclipped, 0.0, 1.0)
    assert claimed >= -math.log1p(-min(value, pac_bayes.STAKE))


def test_mixing_bets_gains_but_leaves_their_wealth_at_least_one():
    rng = np.random.default_rng(0)
    bets = np.geomspace(0.1, 10, 40)[:, None]
    uppers = rng.normal(size=500) + rng.exponential(rng.choice([1e-3, 1, 100], 500), (40, 500))
    mixed = pac_bayes.mixed_upper(50, uppers, bets)
    wealth = np.exp(50 * bets * (mixed - uppers)).sum(axis=0)
    assert (wealth >= 1).all()
    assert (mixed <= uppers.min(axis=0) + 1e-9).all()
    assert np.median(wealth) < 1.1


@pytest.mark.parametrize("tilt", [0.6, 2.0])
def test_the_matrix_wealth_has_mean_at_most_the_dimension(tilt):
    """An exact sum over all samples of 12 from three matrices that do not commute."""
    rng = np.random.default_rng(0)
    counts = np.array([(a, b, 12 - a - b) for a in range(13) for b in range(13 - a)])
    for shares in rng.dirichlet(np.ones(3), 20):
        lines = stats.uniform_direction(2).rvs(3, rng)
        factors = -12 * math.expm1(-tilt) * shares - tilt * counts
        exponents = np.linalg.eigvalsh(np.einsum("sa,ai,aj->sij", factors, lines, lines))
        assert stats.multinomial(12, shares).pmf(counts) @ np.exp(exponents).sum(axis=1) <= 2


def test_the_costs_of_a_posterior_are_its_divergences_and_shares_that_sum_to_one():
    rows = population("multiclass", 3)
    menu = rc.band(rows, rc.Ball(1.0))._priors
    assert np.exp(-menu.bet_costs).sum() == pytest.approx(1)
    assert 0.99 < np.exp(-priors.index_cost(np.arange(10_000.0), 6)).sum() < 1
    single, double = (
        priors.PosteriorChoice(np.array([2.0]), np.array([7]), t) for t in (False, True)
    )
    variances, length = np.tile(menu.variances(single)[0], 3), np.array([0.3])

    def divergence(squared_offset, prior):
        return (
            squared_offset / prior + np.sum(variances / prior - 1 - np.log(variances / prior))
        ) / 2

    prior = 0.25**2
    assert menu.cost(length, single) == pytest.approx(
        divergence(0.09, prior) + priors.index_cost(2, 6)
    )
    grid = [
        divergence(variances.sum(), prior * 2 ** (1 - j)) + priors.index_cost(j, 3)
        for j in range(30)
    ]
    second = menu.cost(length, double) - menu.cost(length, single)
    assert np.isclose(grid, second).any()


@pytest.mark.parametrize("freedom", [1, 4])
@pytest.mark.parametrize("bet", [0.1, 0.6, 3.0])
def test_what_clipping_removes_is_paid_for(freedom, bet):
    chi, posterior = (
        stats.chi(freedom),
        pac_bayes.GaussianPosterior(np.array(1.0), np.array(0.3), freedom),
    )
    sizes, shares = np.array([0.3, 1.0]), np.array([0.9, 0.1])
    values = np.outer(1 + 0.3 * chi.ppf((np.arange(4000) + 0.5) / 4000), sizes)
    removed = (values - pac_bayes.STAKE / bet).clip(0).mean(axis=0) @ shares
    squares = np.square(values).mean(axis=0) * shares
    clippings = [(1.0,), (0.3, 0.07), (0.0, 0.0, squares.sum()), (0.3, 0.0, squares[1])]
    nothing = pac_bayes.SampleMoments(*np.zeros(4))
    for clipping in itertools.starmap(pac_bayes.ClippingBound, clippings):
        assert pac_bayes.smoothed_upper(1, nothing, posterior, clipping, 0.0, bet) >= removed


def test_second_moments_and_cuts_cover_rows_that_the_sample_may_lack():
    """Each of eight axes holds a row of length 1 with probability 0.01; the other rows are 0."""
    rng, misses = np.random.default_rng(0), np.zeros(4)
    for counts in rng.multinomial(400, [0.01] * 8 + [0.92], 300)[:, :8]:
        moments = pac_bayes.SecondMoments.of(np.diag(counts / 400), 1, 1, 400, 0.1, 2.0)
        clipping = pac_bayes.sample_clipping(1.0 * (np.arange(400) < counts[0]), 1.0, 400, 0.1)
        least, beyond = np.diag(moments.matrix).min(), 0.01 * (1 - clipping.at)
        misses += [least < 0.01 or moments.trace < 0.08, clipping.beyond < beyond, least < 0.03, 0]
        misses[3] += clipping.beyond / 5 < beyond
    for valid, narrowed in misses.reshape(2, 2).T:
        assert_covers(valid, 300, 0.1)
        assert_caught(narrowed, 300, 0.1)
