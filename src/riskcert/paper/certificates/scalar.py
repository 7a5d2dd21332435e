"""Bounds on one mean, in the form that lets any of them serve any component."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from riskcert.bounds.classical import bernstein_radius, hoeffding_radius
from riskcert.core.errors import AssumptionError, InputError
from riskcert.core.types import Floats
from riskcert.paper.rademacher import rademacher_ceiling, rademacher_radius
from riskcert.paper.truncation import Moment


@dataclass(frozen=True, eq=False)
class Batch:
    """Several functions f on the same rows, as a bound on one mean is given them.

    Each f stands for a function g that was fixed without the rows.

    Parameters
    ----------
    values : ndarray of shape (functions, rows)
        The values of each f.
    low, high : ndarray
        The range of each g.
    level : ndarray
        The bound for g may fail with probability e^−level.
    blur : ndarray
        The most that f and g differ anywhere.

    Examples
    --------
    >>> from riskcert import paper
    >>> import numpy as np
    >>> one = np.ones(1)
    >>> batch = paper.Batch(np.zeros((1, 200)), 0 * one, one, 4 * one, 0 * one)
    >>> paper.SCALAR_BOUNDS["hoeffding"](batch).round(3).tolist()
    [0.1]
    """

    values: Floats
    low: Floats
    high: Floats
    level: Floats
    blur: Floats

    @property
    def n(self) -> int:
        return self.values.shape[1]


ScalarBound = Callable[[Batch], Floats]
"""Upper bounds on each Pf, no lower than `low`. Each may fail only on an event fixed by its g."""


def bernstein(batch: Batch) -> Floats:
    """Maurer and Pontil's bound with its two constants, in place of Lemmas 3.1 and 3.2."""
    # The level is folded into the sizes, because e^−level underflows in high dimensions.
    level = batch.level + math.log(2)
    deviation = (batch.values.std(axis=1) + batch.blur) * np.sqrt(level)
    radius = bernstein_radius(deviation, batch.n, (batch.high - batch.low) * level, 2 / math.e)
    return batch.values.mean(axis=1) + radius + 2 * batch.blur


def hoeffding(batch: Batch) -> Floats:
    width = (batch.high - batch.low) * np.sqrt(batch.level)
    return batch.values.mean(axis=1) + hoeffding_radius(batch.n, width, 1 / math.e) + 2 * batch.blur


def rademacher(batch: Batch) -> Floats:
    """Lemma 3.3 for a class of one function: (18), (32) and (64)."""
    average = rademacher_ceiling(batch.values) + batch.blur / math.sqrt(batch.n)
    radius = rademacher_radius(average, batch.n, batch.high - batch.low, batch.level)
    return batch.values.mean(axis=1) + radius + 2 * batch.blur


def dirichlet(batch: Batch) -> Floats:
    """Gaffke's bound. It grows with every value, so raising them by `blur` covers g."""
    from riskcert.bounds.dirichlet import dirichlet_upper
    from riskcert.bounds.summary import Summary

    raised = np.minimum(batch.values + batch.blur[:, None], batch.high[:, None])
    uppers = [
        dirichlet_upper(Summary.of(values, alpha), high, alpha) if alpha > 1e-300 else high
        for values, high, alpha in zip(raised, batch.high, np.exp(-batch.level), strict=True)
    ]
    return np.array(uppers) + batch.blur


SCALAR_BOUNDS: dict[str, ScalarBound] = {
    "bernstein": bernstein,
    "rademacher": rademacher,
    "local_rademacher": rademacher,
    "hoeffding": hoeffding,
    "dirichlet": dirichlet,
}


def as_scalar_bound(choice: str | ScalarBound, option: str, *others: str) -> ScalarBound:
    if callable(choice):
        return choice
    if choice not in SCALAR_BOUNDS:
        names = ", ".join([*others, *SCALAR_BOUNDS])
        raise InputError(f"Unknown {option} {choice!r}. Choose from {names}, or pass a function.")
    return SCALAR_BOUNDS[choice]


def truncate(
    limit: float, moment: Moment | None, bound: ScalarBound, n: int, level: float
) -> tuple[float, float]:
    """Where to clip values no larger than `limit`, and the tail that clipping there costs."""
    if moment is None:
        return limit, 0.0
    one = np.ones(1)
    rate = float(bound(Batch(np.zeros((1, n)), -one, one, level * one, 0 * one))[0])
    threshold = moment.threshold(rate)
    return (limit, 0.0) if limit <= threshold else (threshold, moment.tail(threshold))


def unbounded(term: str, remedy: str, option: str, quantity: str) -> AssumptionError:
    return AssumptionError(
        f"The {term} has no known range, so no finite sample can bound it. {remedy}. Or declare a "
        f"moment of {quantity} with {option}=riskcert.paper.Moment(bound, power)."
    )
