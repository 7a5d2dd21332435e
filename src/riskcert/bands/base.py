"""What every band offers, however it was built."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

from numpy.typing import ArrayLike

from riskcert.base import Floats
from riskcert.regions import Region


class Band(ABC):
    """Bounds on the change in population risk that hold for all steps of a region together.

    `spending` maps each event that the band relies on to its share of `alpha`.
    """

    def __init__(
        self, region: Region, d: int, alpha: float, method: str, spending: Mapping[str, float]
    ) -> None:
        self.region = region
        self.d = d
        self.alpha = alpha
        self.method = method
        self.spending = spending

    def lower(self, steps: ArrayLike) -> Floats:
        return self._lower(self.region.check(steps, self.d))

    def estimate(self, steps: ArrayLike) -> Floats:
        """The change in risk on the sample."""
        return self._estimate(self.region.check(steps, self.d))

    def upper(self, steps: ArrayLike) -> Floats:
        return self._upper(self.region.check(steps, self.d))

    @abstractmethod
    def _lower(self, steps: Floats) -> Floats: ...

    @abstractmethod
    def _estimate(self, steps: Floats) -> Floats: ...

    @abstractmethod
    def _upper(self, steps: Floats) -> Floats: ...
