"""The priors, Gaussian posteriors and bets of the smoothed band, and what each choice costs.

The priors N(0, scale²·I) and the bets lie on geometric grids that are fixed without the sample. A
posterior is centred on a step. It may follow the sample, and pays its divergence from the prior.
"""

import math
from typing import NamedTuple

import numpy as np

from riskcert.bands.coordinates import StepCoordinates
from riskcert.bands.sharp import index_cost
from riskcert.bounds.pac_bayes import ClippingBound, GaussianPosterior, SecondMoments
from riskcert.core.types import Floats, Ints

_SHRINKAGES = 2.0 ** np.arange(-4, 44)
_MOST_SHRINKAGE = 2.0**14
"""Beyond this along the weakest axis, a narrower posterior only adds to the divergence."""
_LARGE_BETS = 2.0 ** np.arange(2.5, 23, 0.5)
"""These serve a sample whose rows stay far inside the declared bounds."""


class FeatureMoments(NamedTuple):
    """What is known of the rows' features, each times its steepest slope in the region.

    Their length is a row's size. Matrices are in the axes of their second moments on the sample.
    """

    sample: Floats
    """The eigenvalues along those axes, in increasing order."""
    clippings: list[ClippingBound]
    """Those that need no second moments, starting with the largest possible size."""
    above: dict[float, SecondMoments]
    """For a size, the population's second moments over the rows that exceed it."""


class PosteriorChoice(NamedTuple):
    """The index of a prior and that of a shape of posterior, at each step."""

    prior: Floats
    shape: Ints
    tangent: bool = False
    """Whether the variable needs two draws: one for a tangent plane, one at which to read it."""


class Priors:
    def __init__(
        self, coordinates: StepCoordinates, radius: float, n: int, moments: FeatureMoments
    ) -> None:
        self._radius, self._moments, self._classes = radius, moments, coordinates.classes
        self._k = k = coordinates.size * coordinates.copies
        self._per_octave = 1 if k <= 16 else 2

        # Each row is a posterior's variances along the axes, as shares of the prior's variance.
        relative = moments.sample / moments.sample[-1]
        useful = _SHRINKAGES[_SHRINKAGES * relative[0] <= _MOST_SHRINKAGE]
        self._shapes = shapes = 1 / (1 + np.outer(useful, relative))
        volume, mean = -coordinates.copies * np.log(shapes).sum(axis=1) / 2, shapes.mean(axis=1)
        self._divergence = volume + k * (mean - 1) / 2
        self._sample_square = shapes @ moments.sample
        self._noise_squares = [
            coordinates.copies * np.minimum(shapes @ np.diag(matrix), shapes[:, 0] * trace)
            for matrix, trace in moments.above.values()
        ]

        # The second draw's prior is round, centred on the first, and on a grid of its own.
        index = np.round(-np.log2(mean))
        around = 2.0 ** (1 - index)
        self._second = (
            volume + k * (mean / around + (np.log(around) - 1) / 2) + index_cost(index, 3)
        )

        usual = 2.0 ** np.arange(2, math.log2(min(n**-0.5, 0.25 * k**-0.5)), -1 / 6)
        self._bets = np.append(usual, _LARGE_BETS)[:, None] / moments.clippings[0].at
        counts = np.array([len(usual), len(_LARGE_BETS)])
        self.bet_costs = np.repeat(np.log(counts / [0.85, 0.15]), counts)[:, None]

    def options(self, length: Floats) -> PosteriorChoice:
        """The choices worth trying for steps of these lengths: shape (indices, shapes, steps)."""
        first = np.floor(self._per_octave * np.log2(self._radius / length)).clip(0)
        count = math.ceil(self._per_octave * (math.log2(self._k) / 2 + 1)) + 2
        indices = first + np.arange(count)[:, None, None]
        return PosteriorChoice(indices, np.arange(len(self._shapes))[:, None])

    def variances(self, choice: PosteriorChoice) -> Floats:
        return np.square(self._scale(choice))[:, None] * self._shapes[choice.shape]

    def sample_noise(self, choice: PosteriorChoice) -> Floats:
        """The mean square of the noise in one score of a row, times its steepest slope."""
        return np.square(self._scale(choice)) * self._sample_square[choice.shape]

    def bets(self, choice: PosteriorChoice) -> Floats:
        return self._bets / self._scale(choice)

    def cost(self, length: Floats, choice: PosteriorChoice) -> Floats:
        """The posterior's divergence from the prior, and the price of choosing that prior."""
        divergence = np.square(length / self._scale(choice)) / 2 + self._divergence[choice.shape]
        second = self._second[choice.shape] if choice.tangent else 0.0
        return divergence + second + index_cost(choice.prior, 6 * self._per_octave)

    def posterior(self, length: Floats, choice: PosteriorChoice) -> GaussianPosterior:
        noise = self._scale(choice) * np.sqrt(self._shapes[choice.shape, 0])
        # A tangent's value is within |first draw| + |second draw − first draw| of zero.
        return GaussianPosterior(length, noise * (1 + math.sqrt(2) * choice.tangent), self._classes)

    def clippings(self, points: Floats, choice: PosteriorChoice) -> list[ClippingBound]:
        """`points` are the steps along the axes: shape (steps, copies, axes)."""
        clippings, variance = list(self._moments.clippings), np.square(self._scale(choice))
        for (at, above), noise in zip(
            self._moments.above.items(), self._noise_squares, strict=True
        ):
            noise_square = variance * noise[choice.shape]
            mapped = np.tensordot(points, above.matrix, 1)
            square = np.vecdot(mapped, points).sum(axis=1) + noise_square
            if choice.tangent:
                square = np.square(np.sqrt(square) + np.sqrt(2 * noise_square))
            clippings.append(ClippingBound(at, square=square))
        return clippings

    def _scale(self, choice: PosteriorChoice) -> Floats:
        return self._radius * 2.0 ** (-choice.prior / self._per_octave)
