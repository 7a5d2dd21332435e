"""The part of the check "dependence" that looks for clusters in unused columns of ids or dates."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from riskcert.core.types import Floats, Ints
from riskcert.data.checks import CLEARLY, stopped
from riskcert.data.chunks import collected, joined
from riskcert.data.columns import distinct
from riskcert.data.rows import RowReader, Rows
from riskcert.data.table import Table

_FEWEST_CLUSTERS, _FEWEST_PERIODS = 20, 5


@dataclass(frozen=True)
class Claim:
    """One criterion that a gate is about to release on, as a t-test would see it.

    `z_score` is by how many standard errors it is met, were the units independent. `changes` gives
    each row's contribution to the estimate, on any scale. Where no standard error is known,
    `scaled` says that `z_score` is still to be divided by one unit's standard deviation.
    """

    z_score: float
    changes: Callable[[Rows], Floats]
    scaled: bool = False


def check_dependence(
    table: Table, reader: RowReader, claims: Sequence[Claim], alpha: float
) -> None:
    """Stop if an unused column of dates or ids clusters the rows enough to undo a release."""
    names: Collection[str] = getattr(table, "cluster_columns", tuple)()
    request, group = reader.request("Checking for dependence"), reader.columns.group
    for name in (name for name in names if name != group):
        wanted = replace(request, labels=distinct(*request.labels, name, group), group=None)
        chunk = joined(collected(table.sampled_by(name), wanted))  # type: ignore[attr-defined]
        clusters = chunk.labels[name].codes
        count = len(chunk.labels[name].levels)
        if not (_FEWEST_PERIODS if ":" in name else _FEWEST_CLUSTERS) <= count < len(clusters):
            continue
        rows = reader.rows(chunk)
        units = np.arange(len(clusters)) if group is None else chunk.labels[group].codes
        weights = (1 if rows.weights is None else rows.weights) / np.bincount(units)[units]
        z = -NormalDist().inv_cdf(alpha)
        needed = z + (z**3 + z) / (4 * (count - 1))  # Student's quantile, to first order.
        for claim in claims:
            changes = claim.changes(rows)
            residuals = weights * (changes - weights @ changes / (weights.sum() or 1))
            by_cluster, by_unit = (
                np.square(np.bincount(c, residuals)).sum() for c in (clusters, units)
            )
            inflation = math.sqrt(by_cluster / by_unit * count / (count - 1)) if by_unit else 1.0
            deviation = math.sqrt(by_unit * (units.max() + 1)) / (weights.sum() or 1)
            if 0 < claim.z_score < needed * inflation * (
                deviation if claim.scaled else 1
            ) and _differ(changes, clusters, units):
                raise stopped(
                    "dependence",
                    f"Rows that share a value of {name!r} change together, so they are not "
                    f"independent. Allowing for that makes the standard error {inflation:.1f} "
                    "times as large, and the release would not stand.",
                    f"Give {name!r} as `groups`, so that each of its values counts as one draw.",
                    "If rows were copied by mistake, remove the copies.",
                )


def _differ(changes: Floats, clusters: Ints, units: Ints) -> bool:
    """Whether the clusters' means differ at level 0.001, by the F-test in Paulson's normal form.

    The rows that one unit has in one cluster count as one value.
    """
    pairs = clusters.astype(np.int64) * len(units) + units
    _, first_rows, cell = np.unique(pairs, return_index=True, return_inverse=True)
    values, clusters = np.bincount(cell, changes) / np.bincount(cell), clusters[first_rows]
    sizes, centred = np.bincount(clusters), values - values.mean()
    if np.ptp(values) <= 1e-12 * np.abs(values).max():  # Only rounding differs.
        return False
    between = float(np.sum(np.bincount(clusters, centred) ** 2 / sizes))
    within = float(centred @ centred) - between
    if within <= 1e-12 * between:
        return between > 0 and len(values) > len(sizes)
    first, second = len(sizes) - 1, len(values) - len(sizes)
    root, a, b = (between * second / (within * first)) ** (1 / 3), 2 / 9 / first, 2 / 9 / second
    return (1 - b) * root - (1 - a) > CLEARLY * math.sqrt(a + b * root**2)
