"""Measuring each row's loss under a merge, and counting what that costs."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from riskcert.core.errors import InputError
from riskcert.core.types import Bools, Floats, Ints
from riskcert.torch.batches import Forward, tensors
from riskcert.torch.capped_loss import CappedLoss
from riskcert.torch.holdout import Holdout
from riskcert.torch.merging import MergeBuilder
from riskcert.torch.own_loss import OwnLoss
from riskcert.torch.probe import probe
from riskcert.torch.running import Report, outputs
from riskcert.torch.search import Weights

_KEPT_BYTES = 1 << 29


class Part:
    """Some rows of a holdout. Their batches are built only once if they are small.

    Once it has been measured, `counted` says which of the rows have a target.
    """

    def __init__(self, holdout: Holdout, rows: Ints) -> None:
        self.holdout, self.rows = holdout, rows
        self.counted: Bools = np.ones(len(rows), bool)
        self._kept: list[Any] | None = None

    def __iter__(self) -> Iterator[Any]:
        if self._kept is not None:
            yield from self._kept
            return
        kept: list[Any] = []
        size = 0
        for batch in self.holdout.batches(self.rows):
            size += sum(tensor.nbytes for tensor in tensors(batch))
            if size > _KEPT_BYTES:
                kept.clear()
            else:
                kept.append(batch)
            yield batch
        self._kept = kept if 0 < size <= _KEPT_BYTES else None


@dataclass
class LossEvaluator:
    """`forward_rows` counts every row that has been run through a model."""

    bench: MergeBuilder
    criterion: CappedLoss
    forward: Forward
    report: Report
    forward_rows: int = 0

    def inspect(self, holdout: Holdout) -> None:
        """Learn how to read the model, from a few rows."""
        own = self.criterion.loss if isinstance(self.criterion.loss, OwnLoss) else None
        found = probe(self.bench.build(self._base), holdout, self.forward, own)
        self.criterion.classes.probabilities = found.probabilities
        self.forward_rows += found.forward_rows

    def losses(self, weights: Weights, part: Part, stage: str, guided: bool = False) -> Floats:
        """The `CappedLoss` of each row of the part that has a target."""
        found, counted, done, total = [], [], 0, len(part.rows)
        for output, target in outputs(self.bench.build(weights), part, self.forward):
            found.append(self.criterion(output, target, guided))
            if not any(weights) and (rows := self.criterion.counted(target)) is not None:
                counted.append(rows)
            done += found[-1].shape[1]
            self.report(stage, done, total)
        if done != total:
            raise InputError(
                f"{total:,} rows gave {done:,} losses. Each row needs exactly one: do not flatten "
                "tokens into rows, or drop rows while collating."
            )
        self.forward_rows += total
        if counted:
            part.counted = np.concatenate(counted)
        return np.hstack(found)[:, part.counted]

    def base_losses(self, part: Part, stage: str, guided: bool = False) -> Floats:
        losses = self.losses(self._base, part, stage, guided)
        if not losses.size:
            raise InputError(f"None of {len(part.rows):,} rows has a target: all are skipped.")
        undefined = np.isnan(losses[0])
        if undefined.any():
            row = part.holdout.places[part.rows[part.counted][undefined.argmax()]]
            raise InputError(
                f"The base model's loss is NaN on {undefined.sum():,} rows (first: row {row}), so "
                "there is no risk to compare with. Check those inputs, targets and the precision."
            )
        return losses

    @property
    def _base(self) -> Weights:
        return (0.0,) * len(self.bench.fine_tunes)
