"""What the looks so far have proved about every update, on one criterion in one scope."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from riskcert.core.types import Bools, Floats
from riskcert.metrics.auc import Auc
from riskcert.metrics.base import Metric
from riskcert.metrics.mean import MeanMetric
from riskcert.metrics.ratios import RatioMetric
from riskcert.watching.means import MeanStream
from riskcert.watching.ranks import AucStream
from riskcert.watching.ratios import RatioStream
from riskcert.watching.stream import Question, Stream

_STREAMS: dict[type, type[Stream[Any]]] = {
    MeanMetric: MeanStream,
    RatioMetric: RatioStream,
    Auc: AucStream,
}


def stream_for(metric: Metric) -> type[Stream[Any]]:
    """The kind of stream for a metric that supports a watch."""
    return next(stream for kind, stream in _STREAMS.items() if isinstance(metric, kind))


@dataclass(frozen=True, kw_only=True)
class CriterionEvidence:
    """`lower` and `upper` bound the change in risk at the latest look. `best_lower` and
    `best_upper` are the tightest at any look, and are as valid.

    The largest change that meets the criterion is at least `least_allowed` and at most
    `most_allowed`. `gained` and `harmed` mark the updates whose sign was proved at some look, and
    `met` and `missed` those that a test of the criterion itself settled.
    """

    stream: Stream[Any]
    lower: Floats
    upper: Floats
    best_lower: Floats
    best_upper: Floats
    gained: Bools
    harmed: Bools
    met: Bools
    missed: Bools
    least_allowed: float = -math.inf
    most_allowed: float = math.inf

    @classmethod
    def start(cls, question: Question[Any]) -> "CriterionEvidence":
        far = np.full(len(question.design.updates), math.inf)
        none = np.zeros(far.size, bool)
        return cls(
            stream=stream_for(question.metric).start(question),
            lower=-far,
            upper=far,
            best_lower=-far,
            best_upper=far,
            gained=none,
            harmed=none,
            met=none,
            missed=none,
        )

    def looked(
        self, question: Question[Any], low: float, high: float, sign: float, baseline: float
    ) -> "CriterionEvidence":
        """The evidence after a look, at levels for the lower bounds, the upper bounds, the signs
        along rays and the incumbent's risk."""
        design, stream = question.design, self.stream
        levels = low * design.shares, high * design.shares
        null = design.null
        lower, upper = (np.where(null, 0.0, end + 0.0) for end in stream.bounds(question, *levels))
        found: dict[str, Any] = {"harmed": self.harmed | (lower > 0)}
        if (harms := stream.harms(question, levels[0])) is not None:
            found["harmed"] |= harms
        if sign:
            found["gained"] = self.gained | stream.gains(question, sign * design.ray_shares)
        if allowed := stream.allowed(question, baseline):
            found["least_allowed"] = max(self.least_allowed, allowed.low)
            found["most_allowed"] = min(self.most_allowed, allowed.high)
        else:
            met, missed = stream.tested(question, *levels)
            found |= {"met": self.met | met, "missed": self.missed | missed}
        return replace(
            self,
            lower=lower,
            upper=upper,
            best_lower=np.fmax(self.best_lower, lower),
            best_upper=np.fmin(self.best_upper, upper),
            **found,
        )

    def findings(self, question: Question[Any]) -> "Findings":
        gained, bar = question.design.in_order(self.gained), self.least_allowed
        best_upper = np.where(gained, np.minimum(self.best_upper, 0.0), self.best_upper)
        refuted = self.missed | (self.best_lower > self.most_allowed)
        refuted |= self.harmed & (self.most_allowed <= 0)
        crossed = (self.best_lower > best_upper) | (refuted & (self.met | (best_upper <= bar)))
        # The latest bounds are shown, except where only an earlier one settles the criterion.
        failed = (self.best_lower > bar) & ~(self.lower > bar) & ~crossed
        passed = (best_upper <= bar) & ~(self.upper <= bar) & ~crossed
        upper = np.where(passed, best_upper, self.upper)
        incumbent, changes = self.stream.estimates(question)
        proved = (self.met | (upper <= bar)) & ~refuted & ~np.isnan(changes)
        return Findings(
            incumbent=incumbent,
            changes=changes,
            lower=np.where(failed, self.best_lower, self.lower),
            upper=upper,
            proved=proved & ~question.design.null,
            refuted=refuted,
            crossed=crossed,
        )


@dataclass(frozen=True, kw_only=True)
class Findings:
    """What to report of each update. Where the looks have `crossed`, they contradict each other,
    and only the latest bounds are given."""

    incumbent: float
    changes: Floats
    lower: Floats
    upper: Floats
    proved: Bools
    refuted: Bools
    crossed: Bools
