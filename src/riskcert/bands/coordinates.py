"""Coordinates on the span of a region, and the features as seen from there."""

import numpy as np

from riskcert.bands.inputs import Matrix, squared_norms
from riskcert.bands.linear import LinearProblem
from riskcert.bands.regions import Region
from riskcert.core.types import Floats


class StepCoordinates:
    """A step has `copies` sets of `size` coordinates, and a row has `blocks` feature vectors.

    Both counts are 1 for a single score. A multiclass step in the whole space has one set per
    class, all acting on the same vector; in a subspace it has one set, and a vector per class.
    """

    def __init__(self, problem: LinearProblem, region: Region) -> None:
        self.span = region.span(problem.d)
        self.classes = problem.d // len(problem.theta)
        self.size = len(problem.theta) if self.span is None else self.span.shape[1]
        self.copies, self.blocks = (self.classes, 1) if self.span is None else (1, self.classes)

    def of_steps(self, steps: Floats) -> Floats:
        """Shape (m, copies, size)."""
        if self.span is not None:
            return (steps @ self.span)[:, None]
        return steps.reshape(len(steps), self.size, self.copies).transpose(0, 2, 1)

    def features(self, part: LinearProblem) -> Matrix:
        """Shape (rows × blocks, size)."""
        return part.X if self.span is None else part.moves(self.span.T).reshape(self.size, -1).T

    def by_row(self, values: Floats) -> Floats:
        """Values per feature vector (first axis), summed over those of each row."""
        if self.blocks == 1:
            return values
        return values.reshape(-1, self.blocks, *values.shape[1:]).sum(axis=1)

    def row_lengths(self, features: Matrix) -> Floats:
        """At least how far a step of unit length can move each row's scores."""
        return np.sqrt(self.by_row(squared_norms(features)))
