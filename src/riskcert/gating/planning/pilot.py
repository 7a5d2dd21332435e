"""A pilot sample, measured as a gate would measure it."""

from collections.abc import Sequence
from dataclasses import dataclass

from riskcert.core.errors import InputError
from riskcert.core.updates import STEPS, Choice, Update
from riskcert.data.chunks import collected, joined
from riskcert.data.table import Table
from riskcert.gating.assessment import Assessment
from riskcert.gating.checking import CheckedTable
from riskcert.gating.gate_table import first_pass, measure
from riskcert.gating.planning.cutoffs import Cutoffs
from riskcert.gating.policy import Policy
from riskcert.metrics.mean import MeanMetric

_MOST_UPDATES, _MOST_WITH_REQUIREMENTS, _MOST_SCREENED = 40, 8, 200
_LENGTHS = (1, 2, 4, 8, 12, STEPS)


@dataclass(frozen=True)
class Pilot:
    """`choices` are the updates most likely to be the first that a gate proves.

    `cutoffs` describes the main criterion in detail, if it is on a mean over all the rows.
    """

    assessment: Assessment
    choices: Sequence[Choice]
    cutoffs: Cutoffs | None

    @classmethod
    def of(cls, table: Table, policy: Policy) -> "Pilot":
        table = CheckedTable(table, policy)
        assessment, rounds = first_pass(table, policy)
        updates = [update for batch in rounds for update in batch]
        if policy.settings.blend and policy.main.loss:
            rays = dict.fromkeys(update.ray for update in updates)
            updates = [Update(ray, steps) for ray in rays for steps in _LENGTHS]
        measure(table, assessment, updates)
        if assessment.units[None] < 2:
            raise InputError("A pilot needs at least two rows, or groups, to show how they vary.")
        choices = assessment.ranked(updates)[:_MOST_SCREENED]
        assessment.refuse_undefined(choices[0] if choices else assessment.closest(updates))
        choices.sort(key=assessment.growth_needed)
        simple = len(assessment.indices(by_slice=False)) == 1 and not policy.columns.slices
        del choices[_MOST_UPDATES if simple else _MOST_WITH_REQUIREMENTS :]
        if policy.columns.slices:
            updates = list(dict.fromkeys(choice.update for choice in choices))
            measure(table, assessment, updates, overall=False, by_slice=True)
        metric, main, cutoffs = policy.main, policy.criteria[0], None
        is_mean = isinstance(metric, MeanMetric) and not metric.of_some_rows
        is_mean &= policy.columns.strata is None
        if is_mean and main.binds and metric.linear_demand(main):  # type: ignore[attr-defined]
            chunk = joined(collected(table, policy.reader.request("Reading the pilot")))
            cutoffs = Cutoffs.of(assessment, policy.reader.rows(chunk), choices)
        return cls(assessment, choices, cutoffs)

    @property
    def rows(self) -> int:
        return self.assessment.rows[None]

    @property
    def units(self) -> int:
        return self.assessment.units[None]
