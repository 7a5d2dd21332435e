"""The named checks, for labelled rows that need not be typical of the population."""

import math
import operator
from dataclasses import replace
from statistics import NormalDist

import numpy as np

from riskcert.bounds.summary import Summary
from riskcert.core.errors import AssumptionError, InputError
from riskcert.core.types import Floats
from riskcert.data import checks
from riskcert.data.arrays import ArrayTable
from riskcert.data.check_sums import CheckSums
from riskcert.data.chunks import collected, joined
from riskcert.data.clusters import Claim, check_dependence
from riskcert.data.rows import Rows
from riskcert.data.table import Chunk, Table
from riskcert.data.units import Units
from riskcert.gating.decision import GateDecision
from riskcert.gating.policy import Policy
from riskcert.gating.selection.draw import Arrays
from riskcert.gating.selection.metric import SampledMetric
from riskcert.gating.selection.policy import SampledPolicy
from riskcert.gating.selection.reading import MISSING, LabelledRows, subset
from riskcert.metrics.predictions import Predictions

_FALSE_ALARM = 1e-6
"""At most this share of random subsets are taken to be picked in some other way."""


def check_drawn_predictions(cells: Arrays, policy: Policy) -> None:
    """The check "hard-labels" needs no label, so it runs before any is paid for."""
    reader, classes = policy.reader, policy.setup.reading.classes
    if reader.needs.on_probabilities and classes:
        labels = np.full(len(cells[reader.columns.incumbent]), classes[0], dtype=object)
        table = ArrayTable({**cells, str(reader.columns.target): labels})
        chunk = joined(collected(table, reader.request("Checking the predictions")))
        accepted = (*policy.settings.accept, "no-skill")
        checks.check_predictions(CheckSums.of(reader, chunk), reader, accepted)


def check_skill(table: Table, policy: SampledPolicy) -> None:
    """Stop if the incumbent is in other units, or if every classifier points the wrong way.

    Rows are drawn where the models differ, so the worse one is rightly poor on them.
    """
    reader, columns, errors = policy.reader, policy.columns, []
    if reader.needs.target == "none":
        return
    chunk = joined(collected(table, reader.request("Checking the predictions")))
    chunk = subset(chunk, chunk.numbers[MISSING] == 0)
    needs = replace(reader.needs, on_probabilities=False, on_decisions=True)
    for model in columns.models if needs.target == "class" else [columns.incumbent]:
        others = {name: name for name in columns.models if name != model}
        its = replace(
            reader, needs=needs, columns=replace(columns, incumbent=model, candidates=others)
        )
        try:
            checks.check_predictions(CheckSums.of(its, chunk), its, policy.settings.accept)
        except InputError as error:
            errors.append(error)
        else:
            return
    raise errors[0]


def check_picked_at_random(table: Table, policy: SampledPolicy) -> None:
    """Stop if the judge's scores show that people did not score a random subset.

    Given all the units, Bernstein's inequality limits how far a random subset's sum can stray.
    """
    reader = policy.reader

    def summarize(chunk: Chunk) -> list[Summary]:
        """Each statistic's values on the scored units, and then on the others."""
        units = Units(None, slice(None), chunk.groups, pooled=False)
        old, *others = (chunk.numbers[name] for name in policy.columns.proxies)
        by_row = [old, *(each for new in others for each in (new - old, np.abs(new - old)))]
        stats = list(map(units.values, by_row))
        stats += [] if units.sizes is None else [units.sizes.astype(float)]
        scored = units.values(reader.labelled(chunk).astype(float)) > 0
        return [Summary.of(values[kept]) for values in stats for kept in (scored, ~scored)]

    request = reader.request("Checking the scored items")
    found = table.fold(request, summarize, lambda *parts: list(map(operator.add, *parts)))
    log = math.log(len(found) / _FALSE_ALARM)
    for scored, others in zip(found[::2], found[1::2], strict=True):
        both, fewer = scored + others, min(scored, others, key=lambda each: each.count)
        limit = math.sqrt(2 * log * fewer.count * both.variance) + log * (both.high - both.low)
        if both.low < both.high and abs(fewer.total - fewer.count * both.mean) > limit:
            raise AssumptionError(
                "The items that people scored were not picked at random: the judge's scores of "
                "them, or the sizes of their groups, differ from the rest by far more than chance "
                "allows. A verdict on them would be biased.",
                "Pick the items with `select`, and have people score all of those.",
                "If some of the scored items were picked at random, keep only their scores.",
            )


def check_release(table: Table, policy: SampledPolicy, decision: GateDecision) -> None:
    """Stop if a verdict rests on a subset that is not random, or a release on rows that a file
    shows to be dependent in the main metric.

    Without a selection, the judge's scores show both, since they are known for every row.
    """
    if not policy.sampling:
        check_picked_at_random(table, policy)
    if not decision.released or "dependence" in policy.settings.accept:
        return
    main, names = policy.main, list(policy.columns.candidates)
    assert isinstance(main, SampledMetric)
    weights = {names.index(name): weight for name, weight in decision.weights.items()}

    def changes(rows: Rows) -> Floats:
        predictions = Predictions(rows, policy.setup, policy.fixed_limits, fixed=True)
        change = main.terms.of(predictions, weights)[0]
        if isinstance(rows, LabelledRows) and rows.priorities is not None:
            return change / main.sampling.chances(rows.priorities)
        return change

    level = policy.levels.alpha
    error = (decision.upper - decision.estimate) / -NormalDist().inv_cdf(min(level, 0.4))
    claim = Claim(-(decision.estimate + decision.margin) / (error or 1e-300), changes)
    reader = policy.reader if policy.sampling else policy.judge_reader
    check_dependence(table, reader, [claim], level)
