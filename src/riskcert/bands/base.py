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

    def plot(self, direction: ArrayLike | None = None) -> "Figure":
        """The band along `direction`, which is a step of any length.

        Without one: a map if the region is a plane, an interval for each step if it is a list,
        and otherwise the curve along which the sample's risk falls fastest.
        """
        from riskcert.bands.picture import picture

        return picture(self, direction)

    def __repr__(self) -> str:
        return f"Band({self.region!r}, alpha={self.alpha:g}, method={self.method!r})"

    @abstractmethod
    def _lower(self, steps: Floats) -> Floats: ...

    @abstractmethod
    def _estimate(self, steps: Floats) -> Floats: ...

    @abstractmethod
    def _upper(self, steps: Floats) -> Floats: ...
