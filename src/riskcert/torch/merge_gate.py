"""Gating the measured merges: each row's losses go to `riskcert.gate` as per-item values."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, Self

import numpy as np

from riskcert.core.criterion import CriterionResult
from riskcert.core.decision import UNDEFINED, ComparisonDecision
from riskcert.core.errors import AssumptionError, InputError
from riskcert.core.types import Floats, Ints
from riskcert.gating.gate import gate
from riskcert.report.merge import Shares, average_note, merge_names
from riskcert.torch.capped_loss import TRIM_REMEDY, CappedLoss
from riskcert.torch.evaluator import RowLosses

_TRIAL_ROWS = 2000


@dataclass(frozen=True, kw_only=True)
class MergeGate:
    """The arguments of `certify_merge` that say what must be proved."""

    row_loss: CappedLoss
    trim: bool
    average: Literal["rows", "tokens", "groups"] | None
    max_tokens: int | None
    max_group_size: int | None
    alpha: float
    margin: float
    relative_margin: float | None
    slice_margin: float | None

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> Self:
        """Refuses bad arguments at once, since measuring the merges may take hours."""
        chosen = cls(**{field.name: arguments[field.name] for field in fields(cls)})
        if chosen.average not in (None, "rows", "tokens", "groups"):
            raise InputError(f'`average` is "rows", "tokens" or "groups", not {chosen.average!r}.')
        if chosen.average == "groups" and arguments["groups"] is None:
            raise InputError('average="groups" needs `groups`.')
        if chosen.max_tokens is not None and chosen.average != "tokens":
            raise InputError('`max_tokens` goes with average="tokens".')
        if chosen.average == "tokens" and chosen.max_tokens is None and not chosen.trim:
            raise AssumptionError(
                "When tokens weigh equally, one unseen, very long row could reverse any verdict.",
                "Declare `max_tokens`, such as the length at which rows are truncated.",
                TRIM_REMEDY,
            )
        # A gate on made-up rows checks the rest. Trimming refuses a small sample.
        rows = np.arange(_TRIAL_ROWS if chosen.trim else 2)
        losses = np.clip(rows.astype(float) % 2, *chosen.row_loss.range)
        groups = None if arguments["groups"] is None else rows
        slices = None if arguments["slices"] is None else 0 * rows
        chosen._gate(losses, {"merge": losses[::-1]}, np.ones_like(rows), groups, slices)
        return chosen

    @property
    def assumptions(self) -> list[str]:
        limits = {
            "row has": (self.max_tokens, "tokens"),
            "group has": (self.max_group_size, "rows"),
        }
        return [
            f"No {subject} more than {most:,} {things}, anywhere in the population."
            for subject, (most, things) in limits.items()
            if most is not None
        ]

    def decide(
        self,
        before: RowLosses,
        merges: Sequence[tuple[Shares, Floats]],
        groups: Ints | None,
        slices: Mapping[str, Any],
    ) -> tuple[int, dict[str, Any]]:
        """The number of the merge that the bounds describe, and the fields of the decision."""
        old, tokens = before.values[0], before.tokens
        if self.max_tokens is not None and tokens.max() > self.max_tokens:
            raise AssumptionError(
                f"A row has {tokens.max():,} tokens, but `max_tokens` is {self.max_tokens:,}.",
                "Declare a length that no row can exceed. Do not take it from this holdout.",
            )
        names = merge_names([shares for shares, _ in merges])
        defined = {
            name: losses
            for name, (_, losses) in zip(names, merges, strict=True)
            if not np.isnan(losses).any()
        }
        average = self.average or ("rows" if groups is None else "groups")
        quantity = self._quantity(average, groups is not None or tokens.max() > 1)
        if defined:
            # A merge with a NaN loss is out, and its share of alpha is not reused.
            shared = replace(self, alpha=self.alpha * len(defined) / len(merges))
            gated = shared._gate(old, defined, tokens, groups, slices or None)
        else:
            gated = self._undefined(len(old), float(old.mean()))
        chosen = names.index(next(iter(gated.considered), names[0]))
        found = {field.name: getattr(gated, field.name) for field in fields(ComparisonDecision)}
        del found["assumptions"], found["seed"]
        bounds = {name: gated.candidates.get(name, UNDEFINED) for name in names}

        def renamed(result: CriterionResult) -> CriterionResult:
            by_slice = list(map(renamed, result.slices))
            return replace(result, metric=self.row_loss.name, title=quantity, slices=by_slice)

        notes = average_note(average, tokens, old, merges[chosen][1]) if defined else []
        return chosen, found | {
            "alpha": self.alpha,
            "quantity": quantity,
            "average": average,
            "criteria": list(map(renamed, gated.criteria)),
            "considered": merges[chosen][0],
            "candidates": bounds,
            "tested": list(zip((shares for shares, _ in merges), bounds.values(), strict=True)),
            "notes": (*gated.notes, *notes),
        }

    def _gate(
        self, old: Floats, new: Mapping[str, Floats], tokens: Ints, groups: Any, slices: Any
    ) -> ComparisonDecision:
        return gate(
            None,
            old,
            new,
            "loss",
            support=self.row_loss.range if self.row_loss.range.finite else None,
            alpha=self.alpha,
            margin=self.margin,
            relative_margin=self.relative_margin,
            groups=groups,
            slices=slices,
            slice_margin=self.slice_margin,
            sample_weight=tokens if self.average == "tokens" else None,
            max_weight=self.max_tokens,
            average="rows" if self.average == "tokens" else self.average,
            max_group_size=self.max_group_size,
            trim=self.trim,
        )

    def _quantity(self, average: str, ambiguous: bool) -> str:
        return self.row_loss.quantity + f" per {average.removesuffix('s')}" * bool(ambiguous)

    def _undefined(self, n: int, incumbent_risk: float) -> ComparisonDecision:
        return ComparisonDecision(
            released=False,
            estimate=math.nan,
            lower=-math.inf,
            upper=math.inf,
            alpha=self.alpha,
            margin=self.margin,
            n=n,
            assumptions=(),
            quantity="",
            incumbent_risk=incumbent_risk,
            rows_needed=math.inf,
        )
