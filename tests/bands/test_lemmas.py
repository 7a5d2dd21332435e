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
from riskcert.bands import curvature, planar, priors
from riskcert.bands import posteriors as clouds
from riskcert.bands.coordinates import Coordinates
from riskcert.bands.crossings import Density, Lines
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
    lines = Lines(normals, distances * (distances > 1e-7), rng.uniform(size=500))
    centres = stats.uniform_direction(2).rvs(400, rng) * rng.uniform(size=(400, 1)) ** 6
    radii = np.linalg.norm(centres, axis=1) * rng.uniform(size=400) ** 3
    meeting, passed = Density(lines.histogram(lines.sectors())).around(centres, radii)
    beyond = centres @ normals - lines.distances
    assert (meeting + 1e-9 >= (abs(beyond) <= radii[:, None]) @ lines.pulls).all()
    assert (passed + 1e-9 >= (beyond >= -radii[:, None]) @ lines.pulls).all()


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
@pytest.mark.parametrize("basis", [None, 3])
@pytest.mark.parametrize("kind", KINDS)
def test_the_moments_of_a_cloud_exceed_those_found_by_quadrature(kind, basis, width):
    rows = population(kind, 3, size=16)
    region = rc.Ball(4.0, basis=basis and np.eye(rows.d, basis) + 0.2)
    frame, step = Coordinates(rows, region), steps_in(region, rows.d, 1) / 4
    variances = np.square(width * np.array([1.0, 0.5, 0.2]))
    most_curvature = curvature.curvature_bound(rows, rows.score_range(1.5))
    ready = clouds.PosteriorChunk(rows, frame, np.eye(3), 4.0, most_curvature)
    claimed = ready.totals(step, variances, variances)[..., 0] / rows.n

    k = region.dimension(rows.d)
    draws = special.ndtri(
        stats.qmc.Sobol(2 * k, seed=0).random(2048 if curvature.kink_count(rows) else 128)
    ).reshape(-1, 2, k)
    draws = np.vstack([draws, -draws, draws * [[1], [-1]], draws * [[-1], [1]]])
    draws = draws * np.repeat(np.sqrt(variances), frame.copies)
    first, second = step + (draws if basis is None else draws @ frame.span.T).swapaxes(0, 1)
    change, there, onward = rows.changes(first), rows.moves(first), rows.moves(second - first)
    linear = np.array([tangent_slopes(rows, rows.scores, move) for move in there])
    tangent = change + [
        tangent_slopes(rows, rows.scores + a, b) for a, b in zip(there, onward, strict=True)
    ]
    at_step = rows.changes(step).mean()
    centres = [at_step, -tangent_slopes(rows, rows.scores, rows.moves(step)[0]).mean(), -at_step]
    for values, centre, (mean, square, cube) in zip(
        [change, -linear, -tangent], centres, claimed, strict=True
    ):
        assert values.mean() - centre <= 1.05 * (mean - centre) + 5e-5 * width**2
        assert np.mean(values**2) <= 1.02 * square
        assert np.mean(values.clip(0) ** 3) <= 1.02 * cube


@pytest.mark.parametrize("tangent", [False, True])
def test_the_kink_tables_hold_between_their_entries(tangent):
    z, step = np.linspace(-12, 12, 9601, retstep=True)
    u, weights = np.arange(0, 8, 0.0311)[:, None], stats.norm.pdf(z) * step
    share, noise = (special.ndtr(-u[:, 0]), u - z) if tangent else (1.0, (z - u).clip(0))
    mean, square, cube = (share * (part @ weights) for part in (noise, noise**2, abs(noise) ** 3))
    index = np.minimum(u[:, 0] * clouds._PER_DEVIATION, clouds._LAST).astype(int)
    shifts, spreads = (table[index] for table in clouds._kink_tables(tangent))
    assert (mean <= shifts * 1.0001).all()
    assert (square <= spreads**2).all()
    assert (cube <= 1.6 * spreads**3).all()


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


def test_the_costs_of_a_cloud_are_its_divergences_and_ladders_that_sum_to_one():
    rows = population("multiclass", 3)
    menu = rc.band(rows, rc.Ball(1.0))._priors
    assert np.exp(-menu.bet_costs).sum() == pytest.approx(1)
    assert 0.99 < np.exp(-priors.rung_cost(np.arange(10_000.0), 6)).sum() < 1
    single, double = (priors.Choice(np.array([2.0]), np.array([7]), t) for t in (False, True))
    variances, length = np.tile(menu.variances(single)[0], 3), np.array([0.3])

    def divergence(squared_offset, prior):
        return (
            squared_offset / prior + np.sum(variances / prior - 1 - np.log(variances / prior))
        ) / 2

    prior = 0.25**2
    assert menu.cost(length, single) == pytest.approx(
        divergence(0.09, prior) + priors.rung_cost(2, 6)
    )
    ladder = [
        divergence(variances.sum(), prior * 2 ** (1 - j)) + priors.rung_cost(j, 3)
        for j in range(30)
    ]
    second = menu.cost(length, double) - menu.cost(length, single)
    assert np.isclose(ladder, second).any()


@pytest.mark.parametrize("freedom", [1, 4])
@pytest.mark.parametrize("bet", [0.1, 0.6, 3.0])
def test_what_clipping_removes_is_paid_for(freedom, bet):
    chi, cloud = (
        stats.chi(freedom),
        pac_bayes.GaussianPosterior(np.array(1.0), np.array(0.3), freedom),
    )
    sizes, shares = np.array([0.3, 1.0]), np.array([0.9, 0.1])
    values = np.outer(1 + 0.3 * chi.ppf((np.arange(4000) + 0.5) / 4000), sizes)
    removed = (values - pac_bayes.STAKE / bet).clip(0).mean(axis=0) @ shares
    squares = np.square(values).mean(axis=0) * shares
    cuts = [(1.0,), (0.3, 0.07), (0.0, 0.0, squares.sum()), (0.3, 0.0, squares[1])]
    nothing = pac_bayes.Sample(*np.zeros(3))
    for cut in itertools.starmap(pac_bayes.Cut, cuts):
        assert pac_bayes.smoothed_upper(1, nothing, cloud, cut, 0.0, bet) >= removed


def test_second_moments_and_cuts_cover_rows_that_the_sample_may_lack():
    """Each of eight axes holds a row of length 1 with probability 0.01; the other rows are 0."""
    rng, misses = np.random.default_rng(0), np.zeros(4)
    for counts in rng.multinomial(400, [0.01] * 8 + [0.92], 300)[:, :8]:
        moments = pac_bayes.SecondMoments.of(np.diag(counts / 400), 1, 1, 400, 0.1, 2.0)
        cut = pac_bayes.sample_cut(1.0 * (np.arange(400) < counts[0]), 1.0, 400, 0.1)
        least, beyond = np.diag(moments.matrix).min(), 0.01 * (1 - cut.at)
        misses += [least < 0.01 or moments.trace < 0.08, cut.beyond < beyond, least < 0.03, 0]
        misses[3] += cut.beyond / 5 < beyond
    for valid, narrowed in misses.reshape(2, 2).T:
        assert_covers(valid, 300, 0.1)
        assert_caught(narrowed, 300, 0.1)
