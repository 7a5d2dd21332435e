"""A classifier's outputs and targets, as logits and class indices."""

import torch
from torch import Tensor

from riskcert.core.errors import InputError
from riskcert.torch.batches import IGNORED

_TELLING_ROWS = 30


class ClassOutputs:
    """Reads every batch in one way, and notes the signs that it is the wrong one."""

    def __init__(self) -> None:
        self.probabilities = False
        self._axis: int | None = None
        self._rows = 0
        self._squashed = self._one_hot = True
        self._varied = False

    def read(self, output: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """Logits with the classes last, in at least single precision, and class indices."""
        values = output.to(torch.promote_types(output.dtype, torch.float32))
        target = target.to(values.device)
        self._rows += len(values)
        self._squashed = self._squashed and bool(((values >= 0) & (values <= 1)).all())
        self._varied = self._varied or bool((values != values[:1]).any())
        if squeezed(values.shape) == squeezed(target.shape):  # A logit for each yes-or-no target.
            wide = target.ndim == 2 and target.shape[1] > 1
            self._one_hot = self._one_hot and wide and bool((target.sum(1) == 1).all())
            logits = (values.logit() if self.probabilities else values).reshape(target.shape)
            logits = torch.stack([-logits.clamp(min=0), logits.clamp(max=0)], -1)
        else:
            values, target = self._classes_last(values, target)
            self._one_hot = False
            self._squashed = self._squashed and bool(((values.sum(-1) - 1).abs() < 0.02).all())
            logits = values.log() if self.probabilities else values
        indices, classes = target.long(), logits.shape[-1]
        bad = (indices != target) | (indices >= classes) | ((indices < 0) & (indices != IGNORED))
        if bad.any():
            raise InputError(
                f"The model has {classes} classes, so targets must be 0 to {classes - 1} (or "
                f"{IGNORED} to skip one), not {target[bad][0].item():g}.",
                "For a regression, name its `loss`.",
            )
        return logits, indices

    def refuse_misreadings(self) -> None:
        """Call this last: the signs count only if every row showed them, under every merge."""
        if self._rows < _TELLING_ROWS:
            return
        if self._one_hot:
            raise InputError(
                "The targets are one-hot, and would be read as one yes-or-no question for each "
                "class.",
                "Give class indices: targets.argmax(1).",
            )
        if self._squashed and self._varied and not self.probabilities:
            raise InputError(
                "Every output looks like a probability, but does not come straight from a softmax "
                "or a sigmoid, so it would be read as a logit.",
                "Return logits from `forward`: p.log(), or p.logit() for one output.",
                "Pass a function as the `loss`.",
            )

    def _classes_last(self, values: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        shape, wanted = tuple(values.shape), tuple(target.shape)
        if (*shape[:-1], 1) == wanted:
            return values, target.squeeze(-1)
        # Where both axes fit, images have their classes second and sequences last.
        axes = (1, -1) if values.ndim > 3 else (-1, 1)
        fitting = [a for a in axes if values.ndim > 1 and values.select(a, 0).shape == wanted]
        if not fitting:
            raise InputError(f"Logits of shape {shape} do not go with targets of shape {wanted}.")
        self._axis = self._axis or fitting[0]
        if self._axis not in fitting:
            raise InputError(
                f"The classes seemed to be on axis {self._axis} of the logits, but a batch has the "
                f"shape {shape} for targets of {wanted}.",
                "Put the classes last, with `forward`.",
            )
        return values.movedim(self._axis, -1), target


def squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    """The shape of one row, without its axes of length one."""
    return tuple(length for length in shape[1:] if length != 1)
