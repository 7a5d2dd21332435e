"""A watch's accounts, and the verdict that they support at a look.

All the spending of alpha is here. A saved watch was tested at these levels, so they may never
change within one version of the state file. See docs/proofs/watch.md.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from riskcert.core.errors import InputError
from riskcert.core.types import Bools, Floats
from riskcert.gating.measure import Measured
from riskcert.gating.policy import Policy
from riskcert.gating.settings import Settings
from riskcert.watching.design import WatchDesign
from riskcert.watching.scope import ScopeEvidence

MOST_SLICES = 1_000
MOST_BOUNDS = 20_000
_HARMONIC = 7.49  # At least 1 + 1/2 + ... + 1/MOST_SLICES.
_SIGN_SHARE, _BASELINE_SHARE, _SLICE_SHARE = 0.88, 0.05, 0.5
_WORTHWHILE = 0.6
"""A watch for a blend goes on until a proved one has this much of the best estimated gain."""


@dataclass(frozen=True, kw_only=True)
class WatchEvidence:
    """`gained` and `harmed` mark the updates whose sign was proved at some look.

    `margin` is at least as strict as the one asked for, and `lenient_margin` at most. `stopped`
    says that some look has released an update.
    """

    design: WatchDesign
    overall: ScopeEvidence
    slices: Mapping[tuple[str, str], ScopeEvidence]
    gained: Bools
    harmed: Bools
    margin: float = math.inf
    lenient_margin: float = -math.inf
    stopped: bool = False

    @classmethod
    def start(cls, policy: Policy, limits: tuple[float, ...]) -> "WatchEvidence":
        design = WatchDesign.of(policy, limits)
        unknown = np.zeros(len(design.updates), bool)
        overall = ScopeEvidence.start(design, policy)
        return cls(design=design, overall=overall, slices={}, gained=unknown, harmed=unknown)

    def after(self, measured: Measured, policy: Policy) -> "WatchEvidence":
        design, slices = self.design, dict(self.slices)
        for scope in filter(None, measured.rows):
            account = slices.get(scope) or ScopeEvidence.start(design, policy).for_slice(design)
            slices[scope] = account.after(measured, scope, design)
            if len(slices) > (most := min(MOST_SLICES, MOST_BOUNDS // len(design.updates))):
                raise InputError(
                    f"The `slices` have over {most:,} values in all, the limit for a watch of "
                    f"{len(design.updates):,} updates. Slice by a coarser column."
                )
        return replace(self, overall=self.overall.after(measured, None, design), slices=slices)

    def looked(self, settings: Settings) -> "WatchEvidence":
        design, alpha, sliced = self.design, settings.alpha, settings.slice_margin is not None
        below = alpha * (1 - _BASELINE_SHARE * bool(settings.relative_margin))
        above = below - alpha * _SLICE_SHARE * sliced
        below -= alpha * _SLICE_SHARE * bool(self.slices)  # A slice, too, can prove it worse.
        overall = self.overall.looked(design, below, above * (1 - _SIGN_SHARE * design.nested))
        gained, harmed = self.gained, self.harmed | (overall.lower > 0)
        if design.nested:
            rays = design.by_ray(design.shares)
            levels = above * _SIGN_SHARE * np.repeat(rays.sum(axis=1), rays.shape[1])
            gained = gained | (overall.changes.upper(levels, design.bets) < 0)
        if overall.weights:  # The sign needs no bound on the mean weight, and there may be none.
            harmed |= (
                overall.changes.lower(below * design.shares * overall.unspent, design.bets) > 0
            )
        each = alpha * _SLICE_SHARE / (_HARMONIC * max(len(self.slices), 1))
        margin, lenient = self._margins(settings)
        book = replace(
            self,
            overall=overall,
            slices={
                scope: account.looked(design, each, alpha * _SLICE_SHARE if sliced else each)
                for scope, account in self.slices.items()
            },
            gained=gained,
            harmed=harmed,
            margin=min(self.margin, margin),
            lenient_margin=max(self.lenient_margin, lenient),
        )
        return replace(book, stopped=self.stopped or bool(book.releasable(settings).any()))

    @property
    def bounds(self) -> tuple[Floats, Floats]:
        """The lower and upper bound to report for each update."""
        lower, upper = self.overall.shown(-self.margin)
        in_order = np.logical_and.accumulate(self.design.by_ray(self.gained), axis=1).ravel()
        return lower, np.where(in_order, np.minimum(upper, 0.0), upper)

    @property
    def proved(self) -> Bools:
        return (self.bounds[1] <= -self.margin) & ~self.design.null

    @property
    def refuted(self) -> Bools:
        """The updates that are proved to miss the margin overall."""
        bar = -self.lenient_margin
        return (self.overall.best_lower > bar) | (self.harmed & (bar <= 0))

    def ruled_out(self, settings: Settings) -> Bools:
        """The updates that no further rows can release."""
        bar = -(settings.slice_margin or 0.0)
        blocked = (account.best_lower > bar for account in self.slices.values())
        return np.logical_or.reduce([self.refuted, self.design.null, *blocked])

    def releasable(self, settings: Settings) -> Bools:
        running, estimates = ~self.ruled_out(settings), self.overall.estimates
        passing = self.proved & running
        if settings.slice_margin is not None:
            for account in self.slices.values():
                passing &= account.best_upper <= -settings.slice_margin
        if settings.blend and not self.stopped:
            passing &= estimates <= _WORTHWHILE * estimates.min(initial=0.0, where=running)
        return passing

    def _margins(self, settings: Settings) -> tuple[float, float]:
        account, relative, design = self.overall, settings.relative_margin, self.design
        if not (relative and account.baseline):
            return settings.margin, settings.margin
        level = np.array([settings.alpha * _BASELINE_SHARE])
        low = np.maximum(account.baseline.lower(level * account.unspent, design.bets), 0.0)
        high = account.baseline.upper(level * account.unspent, design.bets)
        lenient, strict = sorted([relative * low, relative * high])
        strict, lenient = (account.per_weight(end, level, design) for end in (strict, -lenient))
        return float(strict[0]), -float(lenient[0])
