"""What a pilot sample says about the gates that larger samples would face.

A guard's limit grows with the sample. So the pilot is cut at a ladder of *ranks*: at rank r, each
limit is the pilot's r-th largest reach, and only the units within the limits count.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from riskcert.core.errors import InputError
from riskcert.core.types import Bools, Floats, Ints
from riskcert.data.chunks import collected, joined
from riskcert.data.columns import Columns
from riskcert.data.table import Chunk, Table
from riskcert.gating.assessment import Assessment
from riskcert.gating.blend_search import BlendSearch
from riskcert.gating.first_pass import FirstPassStats, candidate_reach, survey
from riskcert.gating.lattice import STEPS, Update
from riskcert.gating.measure import Measured
from riskcert.gating.reader import Reader, Rows
from riskcert.gating.settings import Settings

SAMPLES = 2_000
_RANKS, _BUCKETS = 28, 512
_MOST_UPDATES, _MOST_SLICED_UPDATES, _MOST_SCREENED = 40, 8, 200


@dataclass(frozen=True, kw_only=True)
class Moments:
    """Each update's weighted change in loss on some parts of the pilot, as (parts, updates)."""

    share: Floats
    mean: Floats
    deviation: Floats


@dataclass(frozen=True, kw_only=True)
class Rungs:
    """How the gate would bound each update at each rank, as (ranks, updates).

    Under a closed guard, `least` stands for the smallest changes, which the gate leaves out.
    """

    ranks: Ints
    covered: Moments
    skewness: Floats
    low: Floats
    high: Floats
    level: Floats
    closed: Bools
    null: Bools
    guards: Ints
    least: Floats


@dataclass(frozen=True, kw_only=True)
class Pilot:
    """`noise` holds standard normal errors of the means in `SAMPLES` imagined holdouts.

    They are correlated as the pilot's changes are, and have the shape (samples, updates), or
    (samples, slices, updates) for `slice_noise`. `slice_weights` are the slices' mean weights.
    `differing` counts the units on which the most promising update changes the loss.
    """

    trial: Assessment
    measured: Measured
    updates: Sequence[Update]
    whole: Moments
    rungs: Rungs
    noise: Floats
    slices: Moments
    slice_weights: Floats
    slice_noise: Floats
    differing: int

    @classmethod
    def of(cls, table: Table, columns: Columns, settings: Settings) -> "Pilot":
        reader = Reader.of(table, columns, settings)
        chunk = joined(collected(table, reader.request("Reading the pilot", slices=True)))
        surveyed = survey(reader, settings.blend, chunk)
        trial = Assessment.of(reader, settings, surveyed)
        measured, updates = _promising(trial, surveyed, chunk)
        if measured.units < 2:
            raise InputError("A pilot needs at least two rows, or groups, to show how they vary.")
        rows, measure = reader.rows(chunk), trial.measure(updates)
        changes = list(measure.changes(rows)[1])
        everyone = measure.scopes(rows)[None]
        parts = [everyone, *trial.measure(updates, by_slice=True).scopes(rows).values()]

        # Normal multiples of random buckets' sums have the joint law of all the means' errors.
        rng = np.random.default_rng(0)
        buckets = rng.permutation(measured.units) % _BUCKETS
        units = np.arange(measured.rows) if rows.groups is None else rows.groups
        share, mean, deviation = np.zeros((3, len(parts), len(updates)))
        sums = np.zeros((_BUCKETS, len(parts), len(updates)))
        for p, part in enumerate(parts):
            members = buckets[np.unique(units[part.rows])]
            for u, values in enumerate(map(part.means, changes)):
                share[p, u], mean[p, u] = values.size / measured.units, values.mean()
                deviation[p, u] = values.std()
                sums[:, p, u] = np.bincount(members, values - mean[p, u], _BUCKETS)
        sums /= np.maximum(np.linalg.norm(sums, axis=0), 1e-300)
        noise = np.tensordot(rng.standard_normal((SAMPLES, _BUCKETS)), sums, 1)
        weights = np.ones(measured.rows) if rows.weights is None else rows.weights
        return cls(
            trial=trial,
            measured=measured,
            updates=updates,
            whole=Moments(share=share[:1], mean=mean[:1], deviation=deviation[:1]),
            rungs=_rungs(trial, rows, updates, [everyone.means(change) for change in changes]),
            noise=_exactly_normal(noise[:, 0]),
            slices=Moments(share=share[1:], mean=mean[1:], deviation=deviation[1:]),
            slice_weights=np.array([part.means(weights).mean() for part in parts[1:]]),
            slice_noise=noise[:, 1:],
            differing=int(np.count_nonzero(everyone.means(changes[0]))),
        )


def _promising(
    trial: Assessment, surveyed: FirstPassStats, chunk: Chunk
) -> tuple[Measured, list[Update]]:
    """The updates most likely to be the first that a gate proves."""
    updates = trial.lattice.vertices
    if trial.settings.blend:
        search = BlendSearch(trial.lattice, trial.reader.loss, surveyed, trial.live)
        rays = dict.fromkeys(update.ray for batch in search.rounds() for update in batch)
        updates = [Update(ray, steps) for ray in rays for steps in (1, 2, 4, 8, 12, STEPS)]
    measured = trial.measure(updates)(chunk)[None]
    trial.record(measured)
    updates.sort(key=lambda update: trial.evidence[update].estimate)
    updates = sorted(
        updates[:_MOST_SCREENED],
        key=lambda u: trial.evidence[u].units_needed(trial.deciding_level(u), trial.margin),
    )
    return measured, updates[
        : _MOST_SLICED_UPDATES if trial.reader.columns.slices else _MOST_UPDATES
    ]


def _exactly_normal(noise: Floats) -> Floats:
    """Each column's values replaced by evenly spread normal quantiles, in the same order."""
    quantiles = np.array([NormalDist().inv_cdf((i + 0.5) / SAMPLES) for i in range(SAMPLES)])
    return quantiles[noise.argsort(axis=0).argsort(axis=0)]


def _rungs(
    trial: Assessment, rows: Rows, updates: Sequence[Update], changes: list[Floats]
) -> Rungs:
    reader, units = trial.reader, changes[0].size
    ranks = np.unique(np.geomspace(1, units, _RANKS if trial.limits else 1).round()).astype(np.intp)
    limits, ties, moved = np.zeros((3, ranks.size, len(rows.candidates)))
    lasting: dict[int, Ints] = {}  # For how many ranks each unit is below a limit, and up to it.
    for index in {index for update in updates for index, _ in update.ray if trial.limits}:
        reach = candidate_reach(reader, rows, index)
        if rows.groups is not None:
            reach, by_row = np.zeros(units, reach.dtype), reach
            np.maximum.at(reach, rows.groups, by_row)
        ordered = np.sort(reach)
        limits[:, index] = top = ordered[units - ranks]
        within = ordered.searchsorted(top, "right")
        ties[:, index] = within - ordered.searchsorted(top)
        moved[:, index] = within - ordered.searchsorted(0, "right")
        lasting[index] = np.array(
            [(-top).searchsorted(-reach), (-top).searchsorted(-reach, "right")]
        )

    trials = [
        Assessment.of(
            reader, trial.settings, FirstPassStats(units, top, tied, moving, np.zeros(0), None)
        )
        for top, tied, moving in zip(limits, ties, moved, strict=True)
    ]
    frames = [list(each.measure(updates).frames.values()) for each in trials]
    closed = np.array([[frame.closed for frame in row] for row in frames])
    sums = np.zeros((2, 4, ranks.size, len(updates)))
    for u, (update, values) in enumerate(zip(updates, changes, strict=True)):
        own = [lasting[index] for index, _ in update.ray if lasting]
        for form, counts in enumerate(np.min(own, axis=0) if own else np.ones((2, units), int)):
            for power, terms in enumerate(
                [None, values, values * values, values * values * values]
            ):
                totals = np.bincount(counts, terms, ranks.size + 1)
                sums[form, power, :, u] = np.cumsum(totals[:0:-1])[::-1]
    count, *totals_by_power = np.where(closed, sums[1], sums[0])
    mean, square, cube = totals_by_power / np.maximum(count, 1)
    deviation = np.sqrt(np.maximum(square - mean**2, 0.0))
    third = cube - 3 * mean * square + 2 * mean**3
    return Rungs(
        ranks=ranks,
        covered=Moments(
            share=count / np.maximum(sums[1, 0], 1),
            mean=mean,
            deviation=deviation,
        ),
        skewness=np.divide(third, deviation**3, out=0 * third, where=deviation**3 > 0),
        low=np.array([[frame.change.low for frame in row] for row in frames]),
        high=np.array([[frame.change.high for frame in row] for row in frames]),
        level=np.array([list(map(each.deciding_level, updates)) for each in trials]),
        closed=closed,
        null=np.array([[max(f.limits.values(), default=1) == 0 for f in row] for row in frames]),
        guards=np.array([len(frame.limits) for frame in frames[0]]),
        least=np.array([np.sort(v)[ranks - 1] if closed.any() else 0.0 * ranks for v in changes]).T,
    )
