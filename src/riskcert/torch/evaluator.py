"""Measuring each row's loss under a model, and counting what that costs."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import nn

from riskcert.core.errors import InputError
from riskcert.core.types import Floats, Ints
from riskcert.torch.batches import Forward, tensors
from riskcert.torch.capped_loss import CappedLoss
from riskcert.torch.holdout import Holdout
from riskcert.torch.own_loss import OwnLoss
from riskcert.torch.probe import probe
from riskcert.torch.running import Report, outputs

_KEPT_BYTES = 1 << 29


class HoldoutPart:
    """Some rows of a holdout. Their batches are built only once if they are small."""

    def __init__(self, holdout: Holdout, rows: Ints) -> None:
        self.holdout, self.rows = holdout, rows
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


@dataclass(frozen=True)
class RowLosses:
    """The `rows` that have a target, with each one's number of `tokens` and its two `values`.

    `values[0]` holds the loss, and `values[1]` a smoother guide for the search.
    """

    rows: Ints
    tokens: Ints
    values: Floats


@dataclass
class LossEvaluator:
    """Runs models of one architecture. `forward_rows` counts the rows that it has run."""

    row_loss: CappedLoss
    forward: Forward
    report: Report
    forward_rows: int = 0

    def inspect(self, model: nn.Module, holdout: Holdout) -> None:
        """Learn how to read such a model's outputs, from a few rows."""
        own = self.row_loss.loss if isinstance(self.row_loss.loss, OwnLoss) else None
        found = probe(model, holdout, self.forward, own)
        self.row_loss.outputs.probabilities = found.probabilities
        self.forward_rows += found.forward_rows

    def losses(
        self, model: nn.Module, part: HoldoutPart, stage: str, guided: bool = False
    ) -> RowLosses:
        values, counts, done, total = [], [], 0, len(part.rows)
        for output, target in outputs(model, part, self.forward):
            values.append(self.row_loss(output, target, guided))
            counts.append(self.row_loss.count_targets(target, values[-1].shape[1]))
            done += values[-1].shape[1]
            self.report(stage, done, total)
        if done != total:
            raise InputError(
                f"{total:,} rows gave {done:,} losses, but each row needs exactly one.",
                "Do not flatten tokens into rows, or drop rows while collating.",
            )
        self.forward_rows += total
        tokens = np.concatenate(counts)
        return RowLosses(
            part.rows[tokens > 0], tokens[tokens > 0], np.hstack(values)[:, tokens > 0]
        )


def check_incumbent(losses: RowLosses, holdout: Holdout, name: str) -> None:
    if not losses.rows.size:
        raise InputError("None of the rows has a target: all are skipped.")
    undefined = np.isnan(losses.values[0])
    if undefined.any():
        where = f"row {holdout.places[losses.rows[undefined.argmax()]]}"
        raise InputError(
            f"The {name}'s loss is NaN on {undefined.sum():,} rows (first: {where}), so there is "
            "no risk to compare with.",
            "Check those inputs and targets, and the model's precision.",
            where=where,
        )


def aligned(losses: RowLosses, incumbent: RowLosses) -> Floats:
    """A merge's values, once it is clear that they pair with the incumbent's."""
    if not all(
        map(np.array_equal, (losses.rows, losses.tokens), (incumbent.rows, incumbent.tokens))
    ):
        raise InputError(
            "The rows have other targets under a merge than under the incumbent.",
            "Make the data the same on every pass: mask or crop once, and not while collating.",
            "If one model predicts the next token and the other does not, pass `forward`.",
        )
    return losses.values
