"""What every band offers, however it was built."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from riskcert.bands.regions import Region
from riskcert.core.types import Floats

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Band(ABC):
    """Bounds on the change in population risk that hold for all steps of a region together.

    `riskcert.band` builds one. Each of `lower`, `estimate` and `upper` takes one flat step, or
    an array with a step in each row, and returns an array with one value for each.

    Attributes
    ----------
    region : Ball, Hull or Finite
        The steps that are covered. Asking about any other is an error.
    d : int
        The number of entries in a step.
    alpha : float
        The probability that the band fails anywhere.
    method : str
        The name of the construction.
    spending : mapping of str to float
        The share of `alpha` for each event that the band relies on.
    seed : int or None
        The seed that repeats the band, if it used randomness.
    fallback_share : float or None
        The share of the certifying rows that lie outside the guard, if there is one. The band
        is then about the scores of its `apply(X, step)`. Its `serves(X)` says which rows get a
        step.

    Examples
    --------
    >>> import riskcert as rc
    >>> problem = rc.LinearProblem([[1.0]] * 500, [1] * 500, [0.0], "log", norm_bound=1)
    >>> band = rc.band(problem, rc.Ball(1.0))
    >>> band.estimate([[0.5], [-0.5]]).round(2), band.upper([[0.5], [-0.5]]) < 0
    (array([-0.22,  0.28]), array([ True, False]))
    """

    fallback_share: float | None = None

    def __init__(
        self,
        region: Region,
        d: int,
        alpha: float,
        method: str,
        spending: Mapping[str, float],
        seed: int | None = None,
    ) -> None:
        self.region = region
        self.d = d
        self.alpha = alpha
        self.method = method
        self.spending = spending
        self.seed = seed

    def lower(self, steps: ArrayLike) -> Floats:
        """The lower limit at each step. Above zero, it proves that the step is worse."""
        return self._lower(self.region.check(steps, self.d))

    def estimate(self, steps: ArrayLike) -> Floats:
        """The change in risk on the certifying rows, at each step."""
        return self._estimate(self.region.check(steps, self.d))

    def upper(self, steps: ArrayLike) -> Floats:
        """The upper limit at each step. Below zero, it proves that the step is better."""
        return self._upper(self.region.check(steps, self.d))

    def plot(self, direction: ArrayLike | None = None) -> "Figure":
        """The band along `direction`, which is a step of any length.

        Without one: a map if the region is a plane, an interval for each step if it is a list,
        and otherwise the curve along which the sample's risk falls fastest.
        """
        from riskcert.bands.picture import picture

        return picture(self, direction)

    def __repr__(self) -> str:
        text = f"Band({self.region!r}, alpha={self.alpha:g}, method={self.method!r}"
        if self.fallback_share is not None:
            text += f", guard=True, rng={self.seed}, fallback_share={self.fallback_share:.3g}"
        return text + ")"

    @abstractmethod
    def _lower(self, steps: Floats) -> Floats: ...

    @abstractmethod
    def _estimate(self, steps: Floats) -> Floats: ...

    @abstractmethod
    def _upper(self, steps: Floats) -> Floats: ...
