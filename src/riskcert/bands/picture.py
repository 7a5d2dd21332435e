"""Which steps of a band to draw."""

from typing import Protocol

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from riskcert.bands.regions import Finite, Hull, Region
from riskcert.core.errors import InputError
from riskcert.core.types import Floats
from riskcert.report.plots.band import draw_curve, draw_map
from riskcert.report.plots.intervals import Whisker, draw_gate

_CURVE_POINTS, _MAP_POINTS = 161, 71


class Drawable(Protocol):
    """What a picture needs of a band."""

    region: Region
    d: int
    alpha: float

    def lower(self, steps: ArrayLike) -> Floats: ...

    def upper(self, steps: ArrayLike) -> Floats: ...

    def _estimate(self, steps: Floats) -> Floats: ...


def picture(band: Drawable, direction: ArrayLike | None) -> Figure:
    region = band.region
    title = f"Change in risk over {region!r}, at {100 * (1 - band.alpha):g}% confidence"
    if direction is None and isinstance(region, Finite):
        listed = np.flatnonzero(region.contains(region.vertices))
        bounds = _bounds(band, region.vertices[listed]).T
        whiskers = [Whisker(f"step {i}", *row) for i, row in zip(listed, bounds, strict=True)]
        return draw_gate(whiskers, None, [], 0.0)
    if direction is None and region.dimension(band.d) == 2:
        return _map(band, title)
    unit = _steepest_descent(band) if direction is None else np.asarray(direction, float).ravel()
    if unit.shape != (band.d,) or not 0 < np.linalg.norm(unit) < np.inf:
        raise InputError(
            f"`direction` must be {band.d} finite numbers, not all 0, not {direction!r}."
        )
    unit = unit / np.linalg.norm(unit)
    lengths = np.linspace(-region.radius, region.radius, _CURVE_POINTS)
    if isinstance(region, Finite | Hull):
        lengths = np.union1d(lengths, region.vertices @ unit)
    lengths = lengths[region.contains(np.outer(lengths, unit))]
    if len(lengths) < 2:
        raise InputError(
            f"That direction leaves {region!r} at once.", "Choose one that lies in it."
        )
    return draw_curve(title, lengths, _bounds(band, np.outer(lengths, unit)))


def _map(band: Drawable, title: str) -> Figure:
    region, span = band.region, band.region.span(band.d)
    names = ("step along the first axis of the region", "step along its second axis")
    if span is None or band.d == 2:
        span, names = np.eye(2), ("step in coefficient 0", "step in coefficient 1")
    if isinstance(region, Hull):
        ends = np.vstack([region.vertices @ span, np.zeros(2)])
        x, y = np.meshgrid(*np.linspace(ends.min(axis=0), ends.max(axis=0), _MAP_POINTS).T)
    else:
        square = np.array(np.meshgrid(*[np.linspace(-1, 1, _MAP_POINTS)] * 2))
        x, y = region.radius * square * np.sqrt(1 - square[::-1] ** 2 / 2)  # Onto the disc.
    steps = np.column_stack([x.ravel(), y.ravel()]) @ span.T
    inside, bounds = region.contains(steps), np.full((3, x.size), np.nan)
    bounds[:, inside] = _bounds(band, steps[inside])
    return draw_map(title, names, x, y, bounds.reshape(3, *x.shape))


def _steepest_descent(band: Drawable) -> Floats:
    """Toward a hull's best vertex, or against the sample's gradient."""
    region, span = band.region, band.region.span(band.d)
    if isinstance(region, Hull):
        vertices = region.vertices[region.vertices.any(axis=1)]
        return vertices[band._estimate(vertices).argmin()]
    axes = np.eye(band.d) if span is None else span.T
    slopes = band._estimate(axes * (1e-4 * region.radius))
    return -slopes @ axes if slopes.any() else axes[0]


def _bounds(band: Drawable, steps: Floats) -> Floats:
    return np.array([band.lower(steps), band._estimate(steps), band.upper(steps)])
