"""A guarded list in one pass: measure every row while surveying, then take the records out."""

from dataclasses import replace
from functools import partial

import numpy as np

from riskcert.core.types import REAL_LINE
from riskcert.data.table import Chunk, Table
from riskcert.gating.assessment import Assessment
from riskcert.gating.first_pass import FirstPassStats, survey
from riskcert.gating.measure import Measure, Measured, UpdateRange
from riskcert.gating.reader import Reader
from riskcert.gating.settings import Settings


def survey_and_measure(
    table: Table, reader: Reader, settings: Settings
) -> tuple[FirstPassStats, Measured]:
    """The survey, and the candidates' tallies with no guard."""
    blank = Assessment.of(reader, settings, None)
    frames = dict.fromkeys(blank.lattice.vertices, UpdateRange(REAL_LINE, {}, closed=False))
    measure = replace(blank.measure([]), frames=frames)
    return table.fold(reader.request("Measuring the updates"), partial(_both, measure), _merged)


def behind_guards(trial: Assessment, unguarded: Measured) -> Measured | None:
    """What a second pass would measure, or None where ties or rounding make that pass needed."""
    frames, tallies = trial.measure(unguarded.tallies).frames, {}
    for (update, tally), marks in zip(unguarded.tallies.items(), trial.marks, strict=True):
        changes, frame = tally.changes, frames[update]
        in_range = frame.change.low <= changes.low and changes.high <= frame.change.high
        if marks is None or frame.closed or not in_range:
            return None
        try:
            covered = changes.without(marks[:, 1])
        except ValueError:
            return None
        tallies[update] = replace(tally, changes=covered, at_limit=np.array([len(marks)]))
    return replace(unguarded, tallies=tallies)


def _both(measure: Measure, chunk: Chunk) -> tuple[FirstPassStats, Measured]:
    return survey(measure.reader, False, chunk), measure(chunk)[None]


def _merged(
    a: tuple[FirstPassStats, Measured], b: tuple[FirstPassStats, Measured]
) -> tuple[FirstPassStats, Measured]:
    return a[0] + b[0], a[1] + b[1]
