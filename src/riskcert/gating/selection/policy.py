"""A gate's policy for rows that a selection drew, or of which people scored only a few."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from riskcert.core.alpha import Levels
from riskcert.core.criterion import Criterion
from riskcert.core.errors import InputError
from riskcert.data.labels import class_key
from riskcert.data.rows import RowReader
from riskcert.gating.decision import GateDecision
from riskcert.gating.policy import Policy
from riskcert.gating.selection.metric import SampledMetric
from riskcert.gating.selection.priorities import Interest
from riskcert.gating.selection.reading import LabelledReader
from riskcert.gating.selection.sampling import Sampling
from riskcert.gating.selection.terms import terms_of
from riskcert.metrics.ratios import FBeta
from riskcert.report import selection as words


@dataclass(frozen=True, kw_only=True)
class SampledPolicy(Policy):
    """The same criteria, with metrics that allow for how the labels came about."""

    sampling: Sampling | None

    @classmethod
    def wrapping(cls, policy: Policy, sampling: Sampling | None) -> "SampledPolicy":
        """Without a `sampling`, the labelled rows were picked at random."""
        interests = interests_of(policy, "`select`" if sampling else "`proxy`")
        how = sampling or Sampling()
        if how.covers and how.reading != meaning_of(policy):
            raise InputError(
                "The labels show that the classes are not in the order that the draw took them to "
                "be in, so the drawn rows do not suit this metric.",
                "Check `classes` and `positive`.",
                "If they are right, select again, and give them to `select`.",
            )
        wrapped = {name: SampledMetric(each.terms, how) for name, each in interests.items()}
        criteria = _deciding(policy)
        metrics = {each.metric: wrapped[policy.metrics[each.metric].name] for each in criteria}
        return cls(**vars(replace(policy, criteria=criteria, metrics=metrics)), sampling=sampling)

    @property
    def reader(self) -> LabelledReader:
        slices = self.sampling.slices if self.sampling else {}
        return LabelledReader(**vars(super().reader), drawn=bool(self.sampling), slices=slices)

    @property
    def judge_reader(self) -> RowReader:
        """A reader of the judge's scores of every row."""
        return replace(super().reader, columns=self.columns.judged)

    @property
    def levels(self) -> Levels:
        """A selection's guard was fixed before its rows were drawn, so it has one form."""
        share = self.sampling.alpha_share if self.sampling else 1.0
        return replace(super().levels, alpha=self.settings.alpha * share, two_guards=False)

    @property
    def fixed_limits(self) -> Mapping[int, float]:
        return self.sampling.limits if self.sampling else {}

    def described(self, decision: GateDecision) -> GateDecision:
        """The decision with what it rests on, and without advice that is for plain holdouts."""
        judged = bool(self.columns.proxies)
        assumed = [words.PICKED_AT_RANDOM] * (judged and not self.sampling)
        notes = (words.JUDGED,) * judged
        return replace(decision, notes=notes, assumptions=(*decision.assumptions, *assumed))


def meaning_of(policy: Policy) -> str:
    """All of the reading of the classes that the priorities depend on.

    A pool is read without labels, so the gate must confirm this.
    """
    setup, classes = policy.setup, policy.setup.reading.classes or ()
    columns = range(setup.width or 0)
    orders = np.array([setup.reading.orders.get(name, columns) for name in policy.columns.models])
    meaning = {"pairing": orders[:, np.argsort(orders[0])].tolist()}
    if setup.thresholds or any(isinstance(each, FBeta) for each in policy.metrics.values()):
        meaning["positive"] = [
            *orders[0].tolist(),
            setup.reading.predicts_labels and classes == ("1", "0"),
        ]
    by_case = setup.reading.predicts_labels and len(set(map(class_key, classes))) < len(classes)
    return hashlib.sha256(repr([meaning, by_case]).encode()).hexdigest()[:16]


def _deciding(policy: Policy) -> tuple[Criterion, ...]:
    """The criteria that rank or bind, without those of metrics that are only shown."""
    return (policy.criteria[0], *(each for each in policy.criteria[1:] if each.binds))


def interests_of(policy: Policy, option: str) -> dict[str, Interest]:
    """What each metric that a release rests on wants labelled. The main metric comes first.

    It refuses what has no proof on such labels. `option` names the caller in those errors.
    """
    settings, columns = policy.settings, policy.columns
    refused = {"`trim=True`": settings.trim, "`strata`": columns.strata, "`show`": settings.show}
    for name in (name for name, given in refused.items() if given):
        raise InputError(
            f"{option} cannot go with {name}, which needs a label for every row.",
            f"Leave out {name}.",
            "Label rows at random, and gate on those alone.",
        )
    if columns.proxies and policy.needs.target != "none":
        raise InputError(
            f"`proxy` takes a judge's scores of each item, and the {policy.main.title} is computed "
            "from a target.",
            "Give each model's per-item scores, with the metric score or loss.",
        )
    if policy.setup.guards_weights:
        raise InputError(
            f"{option} needs a limit on the weights.",
            "Declare `max_weight`, a weight that no row of the population can exceed.",
        )
    used = _deciding(policy)
    metrics = {policy.metrics[each.metric].name: policy.metrics[each.metric] for each in used}
    return {
        name: Interest(
            terms_of(metric, option),
            [each for each in used if policy.metrics[each.metric] is metric],
            sliced=bool(columns.slices),
        )
        for name, metric in metrics.items()
    }
