import math

import numpy as np
import pytest
from paper.populations import in_ball, region_and_steps

import riskcert as rc
from riskcert.paper import LatticeCover, feature_norm, polar_entropy


@pytest.mark.parametrize("kind", ["ball", "subspace", "hull"])
@pytest.mark.parametrize("d", [2, 5, 50])
@pytest.mark.parametrize("resolution", [0.001, 0.4, 1])
def test_every_step_lies_in_its_cell(kind, d, resolution):
    region, steps = region_and_steps(kind, d, 300, np.random.default_rng(d))
    cells = LatticeCover(region, d, resolution, shells=3).cells(steps)
    assert (np.linalg.norm(steps - cells.centres, axis=1) <= cells.slack).all()
    assert (np.linalg.norm(steps, axis=1) <= cells.length).all()
    assert rc.Ball(region.radius * (1 + 1e-8)).contains(cells.centres).all()


@pytest.mark.parametrize(("d", "resolution"), [(1, 0.01), (2, 0.05), (2, 0.9), (3, 0.2), (4, 0.6)])
def test_the_list_has_every_cell_and_their_shares_sum_to_at_most_one(d, resolution):
    cover = LatticeCover(rc.Ball(2), d, resolution, shells=3)
    listed = cover.listed()
    used = cover.cells(in_ball(5000, d, 2, np.random.default_rng(0)))
    assert set(map(tuple, used.centres + 0.0)) <= set(map(tuple, listed.centres + 0.0))
    assert 0.1 < np.exp(-listed.price).sum() <= 1
    assert len(listed.centres) <= math.exp(cover.log_size)


@pytest.mark.parametrize("d", [1, 2, 3, 4, 10, 1000])
def test_the_finest_cover_keeps_to_its_size(d):
    assert len(LatticeCover.finest(rc.Ball(1), d, 1000).listed().centres) <= 1000


def test_a_cover_too_large_to_list_is_refused():
    with pytest.raises(rc.InputError, match="at most 50,000"):
        LatticeCover(rc.Ball(1), 50, 0.1).listed()


def test_polar_entropy_is_that_of_the_paper():
    assert polar_entropy(1, 3, 0.4, 0.1) == pytest.approx(math.log(21**3 + 1))
    second = 1 + 81**3 * (1 + 20 * math.atan(0.4))
    assert polar_entropy(2, 3, 0.4, 0.1) == pytest.approx(math.log(second))
    assert polar_entropy(1, 1000, 0.4, 1e-3) == pytest.approx(1000 * math.log(2001))


@pytest.mark.parametrize("order", [2, 3, 6])
def test_the_radial_curve_of_directions_is_as_short_as_the_entropy_assumes(order):
    lengths = np.geomspace(1e-4, 50, 5000)
    curve = lengths[:, None] ** np.arange(1, order + 1) / feature_norm(lengths, order)[:, None]
    arc = np.linalg.norm(np.diff(curve, axis=0), axis=1).sum()
    assert arc <= (math.atan(50) if order == 2 else 2 * order)
