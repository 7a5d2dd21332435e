"""Confidence polygons for the mean of a vector in the plane, or an interval for one on a line."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from riskcert.bounds.dirichlet import dirichlet_upper
from riskcert.bounds.dirichlet_moments import Shape, dirichlet_radius
from riskcert.bounds.summary import Summary
from riskcert.core.types import Floats

_FACES = 8 * 4 ** np.arange(7)
_SHARES = np.array([0.8, 0.1, 0.04, 0.02, 0.02, 0.01, 0.01])
"""Polygons with more faces serve features on unlike scales."""

EXACT_UP_TO = 1 << 17
"""With more vectors than this, Gaffke's bound itself is hardly sharper than its closed form."""


@dataclass(frozen=True)
class Vectors:
    """A mergeable summary of vectors in the plane."""

    count: int
    total: Floats
    outer: Floats
    longest: float
    along: list[Summary]
    """Their components along half the normals of the first polygon, or nothing."""

    @classmethod
    def of(cls, vectors: Floats, most: float, exact: bool) -> Self:
        """`vectors` has shape (2, count), and only rounding can make one longer than `most`."""
        normals = _normals(np.arange(_FACES[0] // 2 * exact) * math.tau / _FACES[0])
        return cls(
            vectors.shape[1],
            vectors.sum(axis=1),
            np.vecdot(vectors[:, None], vectors),
            math.sqrt(np.einsum("ki,ki->i", vectors, vectors).max()),
            [Summary.of(values, 1e-3) for values in np.clip(normals @ vectors, -most, most)],
        )

    def __add__(self, other: "Vectors") -> "Vectors":
        return Vectors(
            self.count + other.count,
            self.total + other.total,
            self.outer + other.outer,
            max(self.longest, other.longest),
            [a + b for a, b in zip(self.along, other.along, strict=True)],
        )


class Polygons:
    """With probability 1 − alpha, (true mean − `mean`)·v <= `radius(v)` for every v.

    The vectors are i.i.d. and no longer than `most`. With `on_axis`, v lies on the first axis.
    """

    def __init__(self, vectors: Vectors, most: float, alpha: float, *, on_axis: bool) -> None:
        self._vectors, self._most, self._on_axis = vectors, most, on_axis
        self.mean = vectors.total / vectors.count
        self._levels = np.array([alpha / 2]) if on_axis else alpha * _SHARES / _FACES
        self._first = self._closed_form(
            np.arange(_FACES[0]) * math.tau / _FACES[0], self._levels[0]
        )
        for face, along in enumerate(vectors.along + [-along for along in vectors.along]):
            self._first[face] = dirichlet_upper(along, most, self._levels[0]) - along.mean

    def radius(self, points: Floats) -> Floats:
        length = np.hypot(*points.T)
        if self._on_axis:
            return length * self._first[(points[:, 0] < 0) * (_FACES[0] // 2)]
        # Each point is a positive combination of the two normals beside it.
        width = math.tau / _FACES[:, None]
        face, past = np.divmod(np.arctan2(points[:, 1], points[:, 0]), width)
        faces, weights = np.array([face, face + 1]), np.sin([width - past, past]) / np.sin(width)
        radii = self._closed_form(faces * width, self._levels[:, None])
        radii[:, 0] = self._first[faces[:, 0].astype(np.intp) % _FACES[0]]
        return length * (weights * radii).sum(axis=0).min(axis=0)

    def _closed_form(self, angles: Floats, level: Floats) -> Floats:
        normals, vectors = _normals(angles), self._vectors
        mean = normals @ self.mean
        variance = np.vecdot(normals @ vectors.outer, normals) / vectors.count - mean**2
        error = 2.0**-40 * vectors.longest**2
        shape = Shape(
            least_variance=np.maximum(variance - error, 0.0),
            most_variance=np.maximum(variance, 0.0) + error,
            cube=np.full(mean.shape, math.inf),
            top=vectors.longest - mean,
            depth=vectors.longest + mean,
            headroom=self._most - mean + 1e-100,
        )
        return dirichlet_radius(vectors.count, shape, -np.log(level))


def _normals(angles: Floats) -> Floats:
    return np.stack([np.cos(angles), np.sin(angles)], axis=-1)
