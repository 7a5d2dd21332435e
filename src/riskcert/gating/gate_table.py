"""The gate itself: measure updates, and release the best one that meets every criterion."""

import operator
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

from riskcert.core.errors import InputError
from riskcert.core.updates import Choice, Update
from riskcert.core.winner import pick_winner
from riskcert.data.columns import Columns
from riskcert.data.table import Table, excerpt_of
from riskcert.gating.assessment import Assessment
from riskcert.gating.blend_search import BlendSearch
from riskcert.gating.checking import CheckedTable, check_sources
from riskcert.gating.conclusion import concluded
from riskcert.gating.decision import GateDecision
from riskcert.gating.first_pass import FirstPassStats
from riskcert.gating.measure import GuardLimits, Measure
from riskcert.gating.policy import Policy
from riskcert.gating.settings import Settings
from riskcert.metrics.uncertified import MOST_COMPANION_ROWS

_SLICED_AT_ONCE = 3
"""The slices of so few updates are measured in the main pass, which saves reading again."""


def gate_table(table: Table, columns: Columns, settings: Settings) -> GateDecision:
    """`riskcert.gate` for rows from any source."""
    policy = Policy.of(table, columns, settings)
    if columns.proxies or hasattr(table, "sampling"):
        from riskcert.gating.selection.checks import check_release, check_skill
        from riskcert.gating.selection.policy import SampledPolicy

        sampled = SampledPolicy.wrapping(policy, getattr(table, "sampling", None))
        check_sources(table, policy)
        check_skill(table, sampled)
        check_release(table, sampled, decision := gate_policy(table, sampled))
        return sampled.described(decision)
    large = (getattr(table, "rows", None) or 0) > MOST_COMPANION_ROWS
    return gate_policy(CheckedTable(table, policy), policy if large else policy.with_companion())


def gate_policy(table: Table, policy: Policy) -> GateDecision:
    """Gate the rows under a policy that is already settled. A `CheckedTable` is also checked."""
    checked = table if isinstance(table, CheckedTable) else None
    assessment, rounds = first_pass(table, policy, _guess(table, policy))
    blocked = None
    for updates in rounds:
        measure(table, assessment, updates, by_slice=_sliced_at_once(policy, updates))
        choices = assessment.ranked(updates)
        proves = partial(_proves, table, assessment, choices)
        if winner := pick_winner(choices, assessment.estimate, proves):
            if checked:
                checked.check_release(assessment, winner)
            return concluded(
                assessment, winner, released=True, equal=checked.equal if checked else ()
            )
        blocked = blocked or next(filter(assessment.passes_overall, choices), None)
    closest = blocked or assessment.closest(assessment.updates)
    if policy.columns.slices and closest.update not in assessment.sliced:
        measure(table, assessment, [closest.update], overall=False, by_slice=True)
    return concluded(assessment, closest, released=False, equal=checked.equal if checked else ())


def first_pass(
    table: Table, policy: Policy, guess: Measure | None = None
) -> tuple[Assessment, Iterable[list[Update]]]:
    """A new assessment, and the batches of updates to measure. Only a blend reads the rows."""
    fixed = GuardLimits.fixed(policy.fixed_limits)
    if not policy.settings.blend:
        return Assessment(policy, fixed), [policy.levels.lattice.vertices]
    stats = _survey(table, policy, guess)
    assessment = Assessment(policy, fixed or stats.guard)
    assessment.rows[None] = stats.rows
    if stats.guessed:
        assessment.record(stats.guessed)
        assessment.updates.clear()  # Only those that the search picks may be considered.
    return assessment, BlendSearch(policy, stats).rounds()


def _survey(table: Table, policy: Policy, guess: Measure | None = None) -> FirstPassStats:
    request = policy.reader.request("Surveying the rows", slices=bool(guess and guess.by_slice))
    return table.fold(request, partial(FirstPassStats.of, policy, guess), operator.add)


def _guess(table: Table, policy: Policy) -> Measure | None:
    """The blends that an excerpt of a large file suggests, to be measured during the survey.

    A right guess saves a pass. The whole survey still chooses, so a wrong one only costs time.
    """
    useful = policy.settings.blend and not (policy.fixed_limits or policy.columns.group)
    if not (useful and (excerpt := excerpt_of(table))):
        return None
    part, rows = excerpt
    try:
        updates = next(BlendSearch(policy, replace(_survey(part, policy), rows=rows)).rounds())
    except InputError:  # The survey will name the first row that is at fault.
        return None
    return Measure(policy=policy, updates=updates, by_slice=_sliced_at_once(policy, updates))


def _sliced_at_once(policy: Policy, updates: Sequence[Update]) -> bool:
    return bool(policy.columns.slices) and len(updates) <= _SLICED_AT_ONCE


def measure(
    table: Table,
    assessment: Assessment,
    updates: Sequence[Update],
    overall: bool = True,
    by_slice: bool = False,
) -> None:
    """Make one pass over the rows and record it, unless these updates were measured before."""
    assessment.updates |= dict.fromkeys(updates)
    if overall:
        updates = [update for update in updates if (None, update, 0) not in assessment.summaries]
    if not updates:
        return
    summarize = Measure(
        policy=assessment.policy,
        updates=updates,
        overall=overall,
        by_slice=by_slice,
        limits=assessment.limits,
        fixed=bool(assessment.policy.fixed_limits),
        untied=assessment.untied,
    )
    assessment.record(table.fold(summarize.request(), summarize, operator.add))


def _proves(table: Table, assessment: Assessment, order: list[Choice], choice: Choice) -> bool:
    """Slices are measured only for updates that pass overall, in growing batches."""
    if not assessment.passes_overall(choice):
        return False
    if assessment.policy.columns.slices and choice.update not in assessment.sliced:
        waiting = filter(assessment.passes_overall, order[order.index(choice) :])
        batch = islice(waiting, min(1 + 7 * len(assessment.sliced), 64))
        updates = list(dict.fromkeys(each.update for each in batch))
        measure(table, assessment, updates, overall=False, by_slice=True)
    return assessment.passes_slices(choice)
