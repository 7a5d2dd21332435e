"""The evidence on the updates that a gate has measured, and what it proves.

See docs/proofs/gate.md.
"""

import math
from collections.abc import Iterable, Iterator
from itertools import starmap
from typing import Any

from riskcert.core.errors import InputError
from riskcert.core.updates import Choice, Ray, Update
from riskcert.core.winner import ranked
from riskcert.data.units import Scope, natural_order
from riskcert.gating.measure import GuardLimits, Measured
from riskcert.gating.policy import Policy
from riskcert.metrics.base import Evidence
from riskcert.metrics.mean_evidence import MeanEvidence
from riskcert.metrics.setup import Mixture

_HOPELESS = 0.3
"""No exact bound is computed for an estimate within this much of a rough radius of the demand."""


class Assessment:
    """Summaries from any number of passes over one holdout. It holds no table.

    A criterion is known by its `index` in the policy; 0 is the main one.
    """

    def __init__(self, policy: Policy, guard: GuardLimits | None = None) -> None:
        self.policy, self.levels, self.guard = policy, policy.levels, guard
        self.rows: dict[Scope, int] = {}
        self.events = 0
        self.units: dict[Scope, int] = {}
        self.updates: dict[Update, None] = {}
        self.slices: list[tuple[str, str]] = []
        self.sliced: set[Update] = set()
        self._harmed: set[tuple[Ray, Scope]] = set()
        self.summaries: dict[tuple[Scope, Update, int], Any] = {}
        self._evidence: dict[tuple[Scope, Choice, int], Evidence] = {}

    def record(self, measured: Measured) -> None:
        """Take in a pass over the whole holdout."""
        if any(self.rows.get(scope, count) != count for scope, count in measured.rows.items()):
            raise InputError("The holdout changed while it was being read.", "Run the gate again.")
        self.guard = self.guard or measured.guard
        self.rows |= measured.rows
        self.events = measured.events
        self.units |= measured.units
        self.slices = sorted(filter(None, self.rows), key=natural_order)
        self.summaries |= measured.summaries
        self.updates |= {update: None for _, update, _ in measured.summaries}
        self.sliced |= {update for scope, update, _ in measured.summaries if scope}

    @property
    def limits(self) -> dict[int, float]:
        """The guard's limit for each candidate; empty without a guard."""
        return dict(enumerate(self.guard.limits.tolist())) if self.guard else {}

    @property
    def untied(self) -> frozenset[int]:
        """The candidates that gain nothing from a closed guard, since no rows tie at the limit."""
        ties = self.guard.ties.tolist() if self.guard and self.levels.two_guards else []
        return frozenset(index for index, count in enumerate(ties) if count <= 1)

    def choices(self, updates: Iterable[Update]) -> Iterator[Choice]:
        """Each update with each form of the guard that is worth testing."""
        for update in updates:
            if not self.levels.two_guards:
                yield Choice(update, closed=self.policy.setup.guard is not None)
                continue
            yield Choice(update)
            if self.guard and any(self.guard.ties[index] > 1 for index, _ in update.ray):
                yield Choice(update, closed=True)

    def mixture(self, choice: Choice, tests: int = 1) -> Mixture:
        weights, guard = choice.update.weights, self.guard
        if not (guard and guard.limits.size):
            return Mixture(weights)
        return Mixture(weights, {i: float(guard.limits[i]) for i in weights}, choice.closed, tests)

    def evidence(self, choice: Choice, index: int = 0, scope: Scope = None) -> Evidence:
        if (key := (scope, choice, index)) not in self._evidence:
            criteria = self.policy.criteria
            mixture = self.mixture(choice, 1 if scope and not index else self.tests(index))
            metric = self.policy.metrics[criteria[index].metric]
            summary = self.summaries[scope, choice.update, index]
            self._evidence[key] = metric.evidence(summary, criteria[index], mixture)
        return self._evidence[key]

    def tests(self, index: int) -> int:
        """By how much a criterion's level is divided, where a guard makes the tests share it."""
        statements = 1 + sum(each.binds for each in self.policy.criteria[1:])
        return statements * len(self.scopes(index))

    def ranked(self, updates: Iterable[Update]) -> list[Choice]:
        return ranked(self.choices(updates), self.estimate)

    def refuse_undefined(self, choice: Choice) -> None:
        rows = "the rows of one stratum" if self.policy.columns.strata else "these rows"
        for index in {0, *self.indices(by_slice=False)}:
            if not self.evidence(choice, index).defined:
                raise InputError(
                    f"The {self.policy.metric_of(index).title} is not "
                    f"defined on {rows}: their labels or predictions lack a class that it needs, "
                    "or every `sample_weight` or denominator is zero.",
                    "Check the columns, `positive` and `threshold`, or label more rows.",
                )

    def estimate(self, choice: Choice) -> float:
        return self.evidence(choice).estimate

    def scopes(self, index: int) -> list[Scope]:
        """Where a criterion must hold."""
        columns = self.policy.criteria[index].slices
        return [scope for scope in self.slices if scope[0] in columns] if columns else [None]

    def indices(self, by_slice: bool) -> list[int]:
        """The criteria that bind, either overall or for each slice."""
        criteria = enumerate(self.policy.criteria)
        return [index for index, each in criteria if each.binds and bool(each.slices) == by_slice]

    def meets(self, choice: Choice, index: int, scope: Scope = None) -> bool:
        evidence, level = self.evidence(choice, index, scope), self.levels.size(choice)
        if not evidence.shortfall < 0:
            return False
        deciding = self.levels.of_criterion(choice, index)
        if -evidence.shortfall < _HOPELESS * evidence.rough_radius(deciding) < math.inf:
            return False
        if deciding > level:
            return evidence.proves_gain(deciding)
        return evidence.meets(level)

    def upper(self, choice: Choice, index: int = 0, scope: Scope = None) -> float:
        """The bound to report. A test of the demand itself may prove more than the bound does."""
        evidence, criterion = self.evidence(choice, index, scope), self.policy.criteria[index]
        upper = evidence.upper(self.levels.size(choice))
        if upper > criterion.offset and criterion.factor == 1 and self.meets(choice, index, scope):
            return criterion.offset
        return upper

    def lower(self, choice: Choice, index: int = 0, scope: Scope = None) -> float:
        level = self.levels.whole(choice) / len(self.scopes(index))
        return self.evidence(choice, index, scope).lower(level)

    def passes_overall(self, choice: Choice) -> bool:
        return all(self.meets(choice, index) for index in self.indices(by_slice=False))

    def passes_slices(self, choice: Choice) -> bool:
        """Whether every slice meets its criteria, and none that has no criterion looks worse."""
        required = ((i, scope) for i in self.indices(by_slice=True) for scope in self.scopes(i))
        if not all(self.meets(choice, index, scope) for index, scope in required):
            return False
        free = (scope for scope in self.slices if self.policy.judge_of(scope[0]) is None)
        harmed = [scope for scope in free if self.looks_worse(choice, scope)]
        self._harmed |= {(choice.update.ray, scope) for scope in harmed}
        return not harmed

    def looks_worse(self, choice: Choice, scope: Scope) -> bool:
        """Whether a slice blocks the update. A block claims nothing, so it spends no alpha.

        A slice that has blocked a blend goes on blocking other weights of the same mix while its
        estimate is worse. Otherwise the weight would just shrink until the harm was hidden.
        """
        evidence = self.evidence(choice, 0, scope)
        if not evidence.estimate > 0:
            return False
        return (choice.update.ray, scope) in self._harmed or evidence.looks_worse(
            self.blocking_level, self.evidence(choice)
        )

    @property
    def blocking_level(self) -> float:
        return self.levels.alpha / len(self.slices)

    def slice_level(self, choice: Choice) -> float:
        """The level of each slice's bounds on the main metric, which hold together."""
        return self.levels.whole(choice) / len(self.slices)

    def closest(self, updates: Iterable[Update]) -> Choice:
        """The choice that came closest to a release, among those that change any prediction."""
        choices = list(self.choices(updates))
        guarded = self.policy.setup.guard is not None
        changing = [c for c in choices if self.estimate(c) or not guarded] or choices
        if len(changing) == 1:
            return changing[0]
        if len(indices := self.indices(by_slice=False)) > 1:
            met = {c: sum(self.meets(c, index) for index in indices) for c in changing}
            changing = [choice for choice in changing if met[choice] == max(met.values())]
        changing.sort(key=lambda choice: self._rough_upper(choice, self.levels.size(choice)))
        close = changing[: 8 if isinstance(self.evidence(changing[0]), MeanEvidence) else 1]
        return min(close, key=lambda c: self.upper(c) if self.evidence(c).defined else math.inf)

    def growth_needed(self, choice: Choice | None = None) -> float:
        """About how many times more rows a choice needs, slices aside; by default, the best."""
        indices = self.indices(by_slice=False)

        def each(choice: Choice) -> Iterator[tuple[Evidence, float]]:
            return (
                (self.evidence(choice, i), self.levels.of_criterion(choice, i)) for i in indices
            )

        def weakest(choice: Choice) -> float:
            return max(starmap(_shortfall_in_radii, each(choice)), default=math.inf)

        choice = choice or min(self.choices(self.updates), key=weakest)
        if not weakest(choice) < 0:
            return math.inf
        return max(evidence.growth_needed(level) for evidence, level in each(choice))

    def _rough_upper(self, choice: Choice, level: float) -> float:
        evidence = self.evidence(choice)
        return evidence.estimate + evidence.rough_radius(level) if evidence.defined else math.inf


def _shortfall_in_radii(evidence: Evidence, level: float) -> float:
    return (
        evidence.shortfall / (evidence.rough_radius(level) or 1.0) if evidence.defined else math.inf
    )
