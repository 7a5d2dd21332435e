"""What every method of certifying a step starts from and ends with."""

import copy
import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from riskcert.bands.envelope import Envelope
from riskcert.bands.linear import LinearProblem
from riskcert.bands.mean_weight import WEIGHT_SHARE, MeanWeight
from riskcert.bands.regions import Region
from riskcert.bands.shuffle import Shuffle
from riskcert.core.types import REAL_LINE, Floats, Seed
from riskcert.core.winner import pick_winner
from riskcert.report.advice import which_average
from riskcert.report.steps import AVERAGE_REMEDIES, step_assumptions
from riskcert.steps.decision import StepDecision, bounded_change
from riskcert.steps.learner import Learner


class StepBounds(NamedTuple):
    """Bounds on the mean of a step's values (see `StepProblem`); negative if it is proved."""

    step: Floats
    lower: float
    estimate: float
    upper: float


@dataclass(frozen=True, eq=False)
class StepProblem:
    """Units that only propose (`pilot`) and units that certify (`sample`), in random order.

    A unit's *value* under a step is its change in loss plus `margin` times its `mass`, the
    average of its rows' weights. Rows outside a guard have weight zero in `sample` and `pilot`,
    which makes their change zero, but keep their mass. A bounded loss needs no `envelope`.
    `fallback_share` is the share of the sample's rows outside the guard, or None with no guard.
    """

    problem: LinearProblem
    region: Region
    pilot: LinearProblem
    sample: LinearProblem
    mass: Floats
    envelope: Envelope | None
    fallback_share: float | None
    alpha: float
    margin: float
    shuffle: Shuffle

    @classmethod
    def arrange(
        cls,
        problem: LinearProblem,
        region: Region,
        *,
        alpha: float,
        margin: float,
        guard: bool,
        proposal: LinearProblem | None,
        pilot_share: float,
        rng: Seed | Shuffle,
    ) -> "StepProblem":
        """Without `proposal`, that share of the problem's units becomes the pilot."""
        bounded = problem.loss.bounds(REAL_LINE).finite
        envelope = None if guard or bounded else Envelope.declared(problem)
        shuffle = Shuffle.of(rng)
        random = shuffle.generator()
        order = random.permutation(problem.units)
        if proposal is None:
            cut = math.ceil(pilot_share * problem.units)
            pilot, order = problem.take(order[:cut]), order[cut:]
        else:
            pilot = proposal.take(random.permutation(proposal.units))
        sample = problem.take(order)
        mass = np.ones(sample.units)
        if sample.weights is not None and sample.n:
            mass = sample.average(np.ones(sample.n))
        outside = None
        if guard and not bounded:
            envelope = Envelope.around(pilot, sample.units)
            (pilot, _), (sample, outside) = _within(pilot, envelope), _within(sample, envelope)
        return cls(problem, region, pilot, sample, mass, envelope, outside, alpha, margin, shuffle)

    @property
    def level(self) -> float:
        """The part of alpha that a method may spend."""
        return self.alpha * (1 if self.problem.weights is None else 1 - WEIGHT_SHARE)

    def learner(self) -> Learner:
        """A learner that has seen the pilot."""
        horizon = max(self.sample.units, 1)
        envelope = self.envelope or Envelope.around(self.pilot, horizon)
        return Learner(self.problem, self.region, envelope, horizon).fit(self.pilot)

    def ranges(self, steps: Floats) -> Floats:
        """For each step, a bound on the size of any unit's value."""
        return np.array([self.gap(0 * step, step) for step in steps]) + abs(self.margin)

    def gap(self, start: Floats, end: Floats) -> float:
        """A bound on the size of the difference between any row's losses under two steps."""
        if self.envelope is None:
            return self.problem.loss.bounds(REAL_LINE).width
        *moves, between = self.envelope.moves(np.array([start, end, end - start])).tolist()
        return between and between * self.envelope.slope(self.problem, max(moves))

    def values(self, steps: Floats) -> Floats:
        """The sample's values under each of m steps: shape (m, units)."""
        if self.envelope is None:
            parts = [part.changes(steps) for part in self.sample.chunks(len(steps))]
        else:
            parts = [changes(part, moves(part, steps)) for part in self.sample.chunks(len(steps))]
        return np.hstack([np.empty((len(steps), 0)), *parts]) + self.margin * self.mass

    def decide(self, bounds: list[StepBounds], method: str) -> StepDecision:
        """Release the proved step with the best estimate, or report the nearest miss."""
        slack = self.rounding if bounds else 0.0
        real = [
            found._replace(lower=found.lower - slack, upper=found.upper + slack)
            for found in bounds
            if found.step.any() and not math.isnan(found.upper + slack)
        ]
        winner = pick_winner(real, lambda found: found.estimate, lambda found: found.upper <= 0)
        nothing = StepBounds(np.zeros(self.problem.d), -math.inf, 0.0, math.inf)
        found = winner or min(real, key=lambda found: found.upper, default=nothing)
        weighted = self.problem.weights is not None and self.mass.size
        weight = MeanWeight.of(self.mass, self.alpha) if weighted else MeanWeight()
        lower, upper = weight.divide(found.lower, found.upper) - self.margin
        estimate = found.estimate / weight.estimate - self.margin if real else 0.0
        return step_decision(
            self.problem,
            StepBounds(found.step, lower, estimate, upper),
            released=winner is not None,
            margin=self.margin,
            shuffle=self.shuffle,
            guard=None if self.fallback_share is None else self.envelope,
            fallback_share=self.fallback_share,
            alpha=self.alpha,
            method=method,
        )

    @cached_property
    def rounding(self) -> float:
        """What rounding of scores and losses can add to a mean change, which a tiny step lacks."""
        sample, error = self.sample, 2.0**-48
        with np.errstate(over="ignore", invalid="ignore"):
            loss = sample.loss.value(sample.y, sample.scores)
            nudged = sample.loss.value(sample.y, sample.scores * (1 + error))
            errors = sample.average(np.abs(nudged - loss) + error * np.abs(loss))
        return float(errors.mean()) + 1e-150  # The length of a still shorter step underflows.


def moves(part: LinearProblem, steps: Floats) -> Floats:
    """The change in scores, but none on rows of weight zero, where the loss might overflow."""
    result = part.moves(steps)
    if part.weights is not None:
        result[:, part.weights == 0] = 0.0
    return result


def changes(part: LinearProblem, moves: Floats) -> Floats:
    """Each unit's change in loss under each of m moves: shape (m, units)."""
    return part.average((part.loss_at(moves) - part.loss.value(part.y, part.scores)).T).T


def step_decision(
    problem: LinearProblem,
    found: StepBounds,
    *,
    released: bool,
    margin: float,
    shuffle: Shuffle | None = None,
    guard: Envelope | None = None,
    **fields: Any,
) -> StepDecision:
    """The decision on a step whose bounds are on the change in the problem's risk."""
    weighted, binary = problem.weighted, problem.loss.target == "sign"
    needs_norm = guard is None and not problem.loss.bounds(REAL_LINE).finite
    assumed = step_assumptions(
        grouped=problem.groups is not None,
        weighted=weighted,
        max_group_size=problem.max_group_size,
        norm_bound=problem.norm_bound if needs_norm else None,
        target_range=problem.target_range,
        positive=problem.classes[1] if binary and problem.classes else None,
    )
    change = bounded_change(
        problem.loss.name,
        problem.risk(),
        released=released,
        lower=found.lower,
        estimate=found.estimate,
        upper=found.upper,
        margin=margin,
        n=problem.n,
        weighted=weighted,
    )
    decision = StepDecision(
        **change,
        **fields,
        assumptions=(*assumed, shuffle.assumption) if shuffle else assumed,
        seed=shuffle.seed if shuffle else None,
        incumbent=problem.theta,
        candidate=found.step.reshape(problem.theta.shape),
        guard=guard,
        feature_names=problem.feature_names,
        labels=problem.labels,
    )
    if released and problem.groups is not None and problem.averaged is None:
        _ask_for_average(problem, decision)
    return decision


def _ask_for_average(problem: LinearProblem, decision: StepDecision) -> None:
    """Stop a release that holds for the average group, but seems not to for the average row."""
    assert problem.groups is not None
    if not np.ptp(np.bincount(problem.groups)):
        return
    rows = copy.copy(problem)
    rows.groups = None
    after = [part.loss.value(part.y, decision.apply(part.X)) for part in rows.chunks()]
    pooled = rows.risk(), float(np.average(np.concatenate(after), weights=rows.weights))
    if not pooled[1] - pooled[0] <= -decision.margin:
        error = which_average(replace(decision.criteria[0], per_row=pooled))
        raise error.replace(remedies=AVERAGE_REMEDIES)


def _within(problem: LinearProblem, guard: Envelope) -> tuple[LinearProblem, float]:
    """The problem with weight zero on rows outside the guard, and the share of such rows."""
    if not problem.n:
        return problem, 0.0
    inside = guard.holds_for(problem)
    guarded = copy.copy(problem)
    guarded.weights = np.where(inside, 1.0 if problem.weights is None else problem.weights, 0.0)
    guarded.scores = (problem.scores.T * inside).T  # Nor may their scores overflow a loss.
    return guarded, float(np.mean(~inside))
