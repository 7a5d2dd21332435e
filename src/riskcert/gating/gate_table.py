"""The gate itself: survey the holdout, measure updates, release the best one that is proved."""

import operator
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice

from riskcert.core.decision import SliceBounds
from riskcert.core.errors import InputError
from riskcert.data.columns import Columns
from riskcert.data.table import Table
from riskcert.gating.assessment import Assessment
from riskcert.gating.blend_search import BlendSearch
from riskcert.gating.decision import GateDecision
from riskcert.gating.first_pass import survey
from riskcert.gating.lattice import Update
from riskcert.gating.measure import merged
from riskcert.gating.one_pass import behind_guards, survey_and_measure
from riskcert.gating.reader import Reader
from riskcert.gating.settings import Settings


def gate_table(table: Table, columns: Columns, settings: Settings) -> GateDecision:
    """`riskcert.gate` for rows from any source."""
    reader = Reader.of(table, columns, settings)
    surveyed = measured = None
    if reader.ranges.guarded and not settings.blend and columns.group is None:
        surveyed, measured = survey_and_measure(table, reader, settings)
    elif settings.blend or reader.ranges.guarded:
        request = reader.request("Surveying the rows")
        surveyed = table.fold(request, partial(survey, reader, settings.blend), operator.add)
    trial = Assessment.of(reader, settings, surveyed)
    measured = measured and behind_guards(trial, measured)
    rounds: Iterable[list[Update]] = [trial.lattice.vertices]
    if surveyed and settings.blend:
        rounds = BlendSearch(trial.lattice, reader.loss, surveyed, trial.live).rounds()

    blocked = None
    for updates in rounds:
        request = reader.request("Measuring the updates")
        trial.record(measured or table.fold(request, trial.measure(updates), merged)[None])
        if surveyed and surveyed.rows != trial.rows:
            raise InputError("The holdout changed while it was being read. Run the gate again.")
        ranked = sorted(updates, key=lambda update: _rounded(trial.evidence[update].estimate))
        for update, slices in _with_slices(table, trial, filter(trial.proves, ranked)):
            if not any(bounds.blocks for bounds in slices):
                return GateDecision.of(trial, update, slices, released=True)
            blocked = blocked or (update, slices)
    update, slices = blocked or next(_with_slices(table, trial, [trial.closest()]))
    return GateDecision.of(trial, update, slices, released=False)


def _with_slices(
    table: Table, trial: Assessment, updates: Iterable[Update]
) -> Iterator[tuple[Update, list[SliceBounds]]]:
    """Each update with its slices, which are measured in growing batches as they are needed."""
    if not trial.reader.columns.slices:
        yield from ((update, []) for update in updates)
        return
    request = trial.reader.request("Measuring the slices", slices=True)
    waiting, size = iter(updates), 1
    while batch := list(islice(waiting, size)):
        measured = table.fold(request, trial.measure(batch, by_slice=True), merged)
        yield from ((update, trial.slices(update, measured)) for update in batch)
        size = min(8 * size, 64)


def _rounded(estimate: float) -> float:
    """Equal updates keep their given order, whatever summation did to the last bits."""
    return float(f"{estimate:.9e}")
