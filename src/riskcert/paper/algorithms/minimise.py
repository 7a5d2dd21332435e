"""The least upper bound of a band. The band is uniform, so no search can invalidate it."""

import math

import numpy as np

from riskcert.bands.base import Band
from riskcert.bands.regions import Finite, Hull, Region
from riskcert.core.errors import InputError
from riskcert.core.types import Floats

_SHORTEST = 2.0**-10
"""Steps shorter than this share of the radius are as good as the null step, and are not tried."""
_LENGTHS = 2.0 ** -np.arange(0, 10, 0.5)
_PROBES = 12
_ROUNDS = 60


class _Coordinates:
    """Coordinates for a ball (along its axes) or a hull (the weights of its vertices)."""

    def __init__(self, region: Region, d: int) -> None:
        self.region, self.size = region, region.dimension(d)
        span = region.span(d)
        self.frame = None if span is None else span.T * region.radius
        if isinstance(region, Hull):
            self.frame, self.size = region.vertices, len(region.vertices)

    def project(self, points: Floats) -> Floats:
        if isinstance(self.region, Hull):
            weights = np.maximum(points, 0.0)
            return weights / np.maximum(weights.sum(axis=1, keepdims=True), 1.0)
        return points / np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1.0)

    def steps(self, points: Floats) -> Floats:
        return points * self.region.radius if self.frame is None else points @ self.frame

    def starts(self, gradient: Floats) -> Floats:
        """Points on the ray of steepest descent, and on that of its steepest coordinate."""
        descent = -gradient if self.frame is None else self.frame @ -gradient
        steepest = (descent if isinstance(self.region, Hull) else np.abs(descent)).argmax()
        axis = np.eye(1, self.size, int(steepest))[0]
        rays = np.array([descent / (np.linalg.norm(descent) or 1.0), axis, -axis])
        return (_LENGTHS[:, None, None] * self.project(rays)).reshape(-1, self.size)


def least_upper(band: Band, gradient: Floats) -> tuple[Floats, float]:
    """The non-null step with the least upper bound that the search finds, and that bound.

    A finite region is searched in full. Elsewhere a pattern search starts from the direction of
    −`gradient`; it needs no smoothness, which a band on a lattice of cells does not have.
    """
    region = band.region

    def uppers(steps: Floats, shortest: float = _SHORTEST) -> Floats:
        allowed = np.linalg.norm(steps, axis=1) > shortest * region.radius
        allowed &= region.contains(steps)
        values = np.full(len(steps), math.inf)
        if allowed.any():
            values[allowed] = band.upper(steps[allowed])
        return values

    if isinstance(region, Finite):
        values = uppers(region.vertices, 0.0)
        return _found(region.vertices[values.argmin()], values.min(), region)

    space, rng = _Coordinates(region, band.d), np.random.default_rng(0)
    points = space.starts(gradient)
    if region.feasible is not None:
        scattered = space.project(rng.standard_normal((256, space.size)))
        points = np.vstack([points, scattered * rng.choice(_LENGTHS, (256, 1))])
    values = uppers(space.steps(points))
    best, least = points[values.argmin()], values.min()
    stride = float(np.linalg.norm(best)) / 4
    for _ in range(_ROUNDS):
        if math.isinf(least) or stride < 1e-3 * np.linalg.norm(best):
            break
        axes = np.linalg.qr(rng.standard_normal((space.size, min(space.size, _PROBES))))[0].T
        points = space.project(best + stride * np.vstack([axes, -axes]))
        values = uppers(space.steps(points))
        ahead, behind = np.where(np.isfinite(values), values, least).reshape(2, -1)
        downhill = (behind - ahead) @ axes
        downhill *= stride / (np.linalg.norm(downhill) or 1.0)
        further = space.project(best + np.outer([0.5, 1, 2, 4], downhill))
        points = np.vstack([points, further])
        values = np.append(values, uppers(space.steps(further)))
        if values.min() < least:
            best, least = points[values.argmin()], values.min()
        else:
            stride /= 2
    return _found(space.steps(best[None])[0], least, region)


def _found(step: Floats, upper: float, region: Region) -> tuple[Floats, float]:
    if not (step.any() and region.contains(step[None])[0]):
        raise InputError(
            f"No feasible step other than the null one was found in {region!r}.",
            "Loosen the constraint.",
            "List the feasible steps in a Finite region.",
        )
    return step, float(upper)
