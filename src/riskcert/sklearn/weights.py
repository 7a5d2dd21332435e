"""The weights of the risk that an estimator certifies."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from riskcert.bands.inputs import relative_weights
from riskcert.core.errors import AssumptionError, InputError
from riskcert.core.types import Bools, Floats, Ints
from riskcert.sklearn.objective import ClassWeight

_HEADROOM = 2.0
"""An undeclared `max_weight` is this multiple of the largest weight among the uncertified rows."""


class Weights(NamedTuple):
    """Each row's weight, and one that no row of the population exceeds. None means equal."""

    values: Floats | None = None
    most: float | None = None

    def times(self, factors: Floats, classes: Ints) -> "Weights":
        """These weights multiplied by one factor for each class."""
        values = factors[classes] * (1.0 if self.values is None else self.values)
        return Weights(values, float(factors.max()) * (self.most or 1.0))

    def arguments(self, rows: Bools) -> dict[str, Any]:
        """These rows' weights as `gate` and `LinearProblem` take them."""
        values = None if self.values is None else self.values[rows]
        return {"sample_weight": values, "max_weight": self.most}


def checked_weights(sample_weight: Any, max_weight: float | None, n: int) -> Floats | None:
    """`sample_weight` as a vector of numbers that are neither negative nor all zero."""
    if sample_weight is None:
        return None
    relative_weights(sample_weight, max_weight or np.finfo(float).max, n)
    return np.asarray(sample_weight, dtype=float).reshape(n)


def bounded_weights(values: Floats | None, max_weight: float | None, pilot: Bools) -> Weights:
    """Without `max_weight`, the `pilot` rows, which certify nothing, set the limit."""
    if values is None:
        return Weights()
    most = max_weight or _HEADROOM * float(values[pilot].max()) or 1.0
    return Weights(np.minimum(values, most), most)


def check_uncapped(values: Floats | None, cap: float | None) -> None:
    """Stop a release that was proved for capped weights, if the cap changed any of these."""
    if values is not None and cap is not None and values.max() > cap:
        raise AssumptionError(
            "A few values of `sample_weight` are far above the rest, so the rows suggest no limit.",
            "Declare `max_weight`: a weight that no row of the population can exceed.",
        )


def class_factors(wanted: ClassWeight, classes: list[Any], counts: Floats) -> Floats:
    """The weight of each class. "balanced" reads `counts`, from rows that certify nothing."""
    if wanted == "balanced":
        counts = np.where(counts > 0, counts, counts[counts > 0].min(initial=counts.max() or 1))
        return counts.mean() / counts
    if isinstance(wanted, Mapping) and set(wanted) <= set(classes):
        factors = np.array([wanted.get(label, 1.0) for label in classes], dtype=float)
        if factors.min() >= 0 and 0 < factors.max() < np.inf:
            return factors
    raise InputError(
        f"The class weights {wanted!r} do not give weights to the classes {classes}.",
        'Set `risk_class_weight` to a mapping from those classes to weights, "balanced" or None.',
    )
