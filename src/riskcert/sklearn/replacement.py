"""A challenger that takes the place of the last one, so that updates do not pile up.

An ordinary update falls back to its incumbent, and so must keep it. This one falls back to the
model that the incumbent itself falls back to. Both stay within a known distance of that older
model, which bounds the change between them (docs/proofs/steps.md).
"""

from dataclasses import replace

import numpy as np

from riskcert.core.types import Floats
from riskcert.gating.release import Guard, Release

_ROUNDING = 1.001


def replacing(last: Release, older: Floats, challenger: Floats) -> tuple[Release, float | None]:
    """The release that replaces `last`, and a bound on any row's change in loss between them.

    `older` and `challenger` are outputs on rows that certify nothing, and set the guard's limit.
    If `last` needed no guard, the loss is bounded, and the challenger needs none either.
    """
    if last.guard is None:
        return replace(last, weights={"challenger": 1.0}), None
    limit = _ROUNDING * float(loss_changes(last, older, challenger).max())
    guard = Guard({"challenger": limit}, closed=True)
    new = replace(last, weights={"challenger": 1.0}, guard=guard)
    return new, _ROUNDING * (_largest_change(last) + _largest_change(new)) or None


def loss_changes(release: Release, older: Floats, challenger: Floats) -> Floats:
    """A bound on each row's change in loss that does not use its label, as a guard measures it."""
    assert release.loss
    loss = release.loss.for_classes(older.shape[1] if older.ndim == 2 else 2)
    return loss.max_loss_change(older, challenger, release.target_range)


def _largest_change(release: Release) -> float:
    assert release.guard
    assert release.loss
    weight, limit = release.weights["challenger"], release.guard.limits["challenger"]
    return release.loss.change_range(np.array([weight]), np.array([limit])).magnitude
