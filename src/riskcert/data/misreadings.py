"""Checks that labels and predictions mean the same classes.

Where their pairing rests on a convention, a wrong guess would reverse the verdict in silence. These
checks can only stop a gate, so they cost no alpha.
"""

import operator
from collections import Counter
from collections.abc import Sequence
from functools import partial

import numpy as np

from riskcert.core.errors import InputError
from riskcert.core.types import Floats
from riskcert.data.labels import canonical, indices_in
from riskcert.data.table import Chunk, Request, Table

_STAGE = "Checking the classes"
_MOST_CHECKED = 2_000  # The check keeps a number for each pair of classes.
_MANY_ROWS = 10


def check_order(table: Table, target: str, model: str, classes: tuple[str, ...]) -> None:
    """Stop if the model's probabilities plainly follow another order than `classes`."""
    sums = class_sums(table, target, model, classes)
    refuse_misordered(sums, target, model, classes, deviations=1.5 if len(classes) == 2 else 5.0)


def class_sums(table: Table, target: str, model: str, classes: tuple[str, ...]) -> Floats:
    """What `refuse_misordered` needs. The sums of several tables add."""
    if len(classes) > _MOST_CHECKED:
        raise InputError(f"Give `classes`: the order of {len(classes):,} classes is not guessed.")
    request = Request(numbers=(model,), labels=(target,), stage=_STAGE)
    return table.fold(request, partial(_sums_by_class, target, model, classes), operator.add)


def refuse_misordered(
    sums: Floats, target: str, model: str, classes: tuple[str, ...], deviations: float
) -> None:
    """Raise if a class's rows lower its own column and lift another by that many deviations."""
    counts, totals, squares = sums[:, :1], sums[:-1, 1:], sums[-1, 1:]
    means = totals.sum(axis=0) / counts[-1]
    noise = np.sqrt(np.maximum(squares / counts[-1] - means**2, 1e-12) * counts[:-1].clip(1))
    lift = (totals - counts[:-1] * means) / noise  # In standard errors, for each true class.
    suspicion = np.where(lift.diagonal() < 0, lift.max(axis=1), 0.0)
    worst = int(suspicion.argmax())
    if suspicion[worst] > deviations:
        raise InputError(
            f"The classes were taken in the order {', '.join(classes[:12])}, but where {target} is "
            f"{classes[worst]!r}, {model} favours what would be {classes[lift[worst].argmax()]!r}. "
            "Give `classes` in the order of the predictions; of two, the predicted one comes last."
        )


def _sums_by_class(target: str, model: str, classes: tuple[str, ...], chunk: Chunk) -> Floats:
    """Per true class, the rows and each column's sum; last, all rows and the sums of squares."""
    y = indices_in(chunk.labels[target], classes)
    values = np.nan_to_num(chunk.numbers[model]).clip(-1e6, 1e6)
    columns = [np.ones(len(y)), *(values.T if values.ndim == 2 else (-values, values))]
    return np.transpose(
        [[*np.bincount(y, column, len(classes)), np.square(column).sum()] for column in columns]
    )


def check_vocabulary(
    table: Table, target: str, models: Sequence[str], classes: Sequence[object] | None
) -> None:
    """Stop if a model's predicted labels seem to be spelled differently from the target's."""
    refuse_foreign(label_counts(table, target, models), target, models, classes)


def label_counts(table: Table, target: str, models: Sequence[str]) -> Counter[tuple[str, str]]:
    """What `refuse_foreign` needs: how often each column holds each label."""
    request = Request(labels=tuple(dict.fromkeys([target, *models])), stage=_STAGE)
    return table.fold(request, _label_counts, operator.add)


def refuse_foreign(
    counts: Counter[tuple[str, str]],
    target: str,
    models: Sequence[str],
    classes: Sequence[object] | None,
) -> None:
    known = {label for column, label in counts if column == target}
    known = known if classes is None else set(map(canonical, classes))
    frequent = [key for key, count in counts.items() if count >= _MANY_ROWS]
    for model in models:
        foreign = [label for name, label in frequent if name == model and label not in known]
        unused = [label for name, label in frequent if name == target and not counts[model, label]]
        if foreign and unused:
            raise InputError(
                f"{model} often predicts {foreign[0]!r}, which {target} never holds, and never "
                f"predicts {unused[0]!r}. Spell the labels alike, or list them all in `classes`."
            )


def _label_counts(chunk: Chunk) -> Counter[tuple[str, str]]:
    counts: Counter[tuple[str, str]] = Counter()
    for column, (codes, levels) in chunk.labels.items():
        for level, count in zip(levels, np.bincount(codes).tolist(), strict=True):
            counts[column, canonical(level)] += count
    return counts
