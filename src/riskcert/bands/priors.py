"""The priors, clouds and bets of the smoothed band, and what each choice of them costs.

The priors N(0, scale²·I) and the bets stand on ladders that are fixed without the sample. A cloud
is a Gaussian around a step; it may follow the sample, and pays by its divergence from the prior.
"""

import math
from typing import NamedTuple

import numpy as np

from riskcert.bands.coordinates import Coordinates
from riskcert.bands.sharp import rung_cost
from riskcert.bounds.pac_bayes import Cut, GaussianPosterior, SecondMoments
from riskcert.core.types import Floats, Ints

_SQUEEZES = 2.0 ** np.arange(-4, 44)
_BOLD_BETS = 2.0 ** np.arange(3, 23)
"""These serve a sample whose rows stay far inside the declared bounds."""


class Spread(NamedTuple):
    """What is known of the rows' features, each times its steepest slope in the region.

    Their length is a row's size. Matrices are in the axes of their second moments on the sample.
    """

    sample: Floats
    """The eigenvalues along those axes, in increasing order."""
    cuts: list[Cut]
    """Those that need no second moments, starting with the largest possible size."""
    above: dict[float, SecondMoments]
    """For a size, the population's second moments over the rows that exceed it."""


class Choice(NamedTuple):
    """A rung of the ladder of priors and a shape of cloud, for one variable at each step."""

    rung: Floats
    shape: Ints
    tangent: bool
    """Whether the variable needs two draws: one for a tangent plane, one at which to read it."""


class Priors:
    def __init__(self, frame: Coordinates, radius: float, n: int, spread: Spread) -> None:
        self._radius, self._spread, self._classes = radius, spread, frame.classes
        self._k = k = frame.size * frame.copies
        self._per_octave = 1 if k <= 16 else 2

        # Each line is a cloud's variances along the axes, as shares of the prior's variance.
        self._shapes = shapes = 1 / (1 + np.outer(_SQUEEZES, spread.sample / spread.sample[-1]))
        volume, mean = -frame.copies * np.log(shapes).sum(axis=1) / 2, shapes.mean(axis=1)
        self._divergence = volume + k * (mean - 1) / 2
        self._sample_square = shapes @ spread.sample
        self._noise_squares = [
            frame.copies * np.minimum(shapes @ np.diag(matrix), shapes[:, 0] * trace)
            for matrix, trace in spread.above.values()
        ]

        # The second draw's prior is round, centred on the first, and on a ladder of its own.
        rung = np.round(-np.log2(mean))
        around = 2.0 ** (1 - rung)
        self._second = volume + k * (mean / around + (np.log(around) - 1) / 2) + rung_cost(rung, 3)

        usual = 2.0 ** np.arange(2, math.log2(min(n**-0.5, 0.25 * k**-0.5)), -0.5)
        self._bets = np.append(usual, _BOLD_BETS)[:, None] / spread.cuts[0].at
        counts = np.array([len(usual), len(_BOLD_BETS)])
        self.bet_costs = np.repeat(np.log(counts / [0.85, 0.15]), counts)[:, None]

    def options(self, length: Floats, *, tangent: bool) -> Choice:
        """The choices worth trying for steps of these lengths: shape (rungs, shapes, steps)."""
        first = np.floor(self._per_octave * np.log2(self._radius / length)).clip(0)
        count = math.ceil(self._per_octave * (math.log2(self._k) / 2 + 1)) + 2
        rungs = first + np.arange(count)[:, None, None]
        return Choice(rungs, np.arange(len(_SQUEEZES))[:, None], tangent)

    def variances(self, choice: Choice) -> Floats:
        return np.square(self._scale(choice))[:, None] * self._shapes[choice.shape]

    def sample_noise(self, choice: Choice) -> Floats:
        """The mean square of the noise in one score of a row, times its steepest slope."""
        return np.square(self._scale(choice)) * self._sample_square[choice.shape]

    def bets(self, choice: Choice) -> Floats:
        return self._bets / self._scale(choice)

    def cost(self, length: Floats, choice: Choice) -> Floats:
        """The cloud's divergence from the prior, and the price of choosing that prior."""
        divergence = np.square(length / self._scale(choice)) / 2 + self._divergence[choice.shape]
        second = self._second[choice.shape] if choice.tangent else 0.0
        return divergence + second + rung_cost(choice.rung, 6 * self._per_octave)

    def cloud(self, length: Floats, choice: Choice) -> GaussianPosterior:
        noise = self._scale(choice) * np.sqrt(self._shapes[choice.shape, 0])
        # A tangent's value is within |first draw| + |second draw − first draw| of zero.
        return GaussianPosterior(length, noise * (1 + math.sqrt(2) * choice.tangent), self._classes)

    def cuts(self, points: Floats, choice: Choice) -> list[Cut]:
        """`points` are the steps along the axes: shape (steps, copies, axes)."""
        cuts, variance = list(self._spread.cuts), np.square(self._scale(choice))
        for (at, moments), noise in zip(
            self._spread.above.items(), self._noise_squares, strict=True
        ):
            blur = variance * noise[choice.shape]
            pulled = np.tensordot(points, moments.matrix, 1)
            square = np.vecdot(pulled, points).sum(axis=1) + blur
            if choice.tangent:
                square = np.square(np.sqrt(square) + np.sqrt(2 * blur))
            cuts.append(Cut(at, square=square))
        return cuts

    def _scale(self, choice: Choice) -> Floats:
        return self._radius * 2.0 ** (-choice.rung / self._per_octave)
