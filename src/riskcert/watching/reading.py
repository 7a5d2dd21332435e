"""What labels and predictions mean, judged from all the rows so far and not from one batch.

A later batch may extend the reading, as when a third label shows that predictions of 0 and 1 were
labels all along. It may never change what an earlier row meant.
"""

import operator
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from riskcert.core.errors import InputError
from riskcert.core.types import Floats
from riskcert.data.chunks import length
from riskcert.data.classes import ClassReading, declared_classes, labels_in, self_evident
from riskcert.data.columns import Columns
from riskcert.data.labels import canonical, ordered_classes
from riskcert.data.misreadings import class_sums, label_counts, refuse_foreign, refuse_misordered
from riskcert.data.rows import shared_width
from riskcert.data.table import Chunk, Request, Table
from riskcert.gating.policy import Policy
from riskcert.gating.settings import Settings

_BITS = frozenset({"0", "1"})
_SIGNS = frozenset({"-1", "1"})
_EVERY_LABEL_SEEN = 100  # After this many rows, labels 0 and 1 alone mean two classes.
_MOST_SPELLINGS = 20_000  # Beyond this many, predicted labels are no longer tallied.
_EARLY_ROWS, _EARLY_FACTOR = 2_000, 4  # At first, a quarter of the gate's counts raise a doubt.


@dataclass(frozen=True, kw_only=True)
class Reading:
    """`guesses` holds the kinds of prediction seen under the zero-one loss: "0", "1", "whole",
    "fraction" and "text". `by_label` says that predictions are class labels. `moments` and
    `spellings` are the running sums for checking the classes' order and the labels' spelling.
    """

    width: int | None = None
    names: tuple[str, ...] | None = None
    labels: frozenset[str] = frozenset()
    guesses: frozenset[str] = frozenset()
    classes: tuple[str, ...] | None = None
    by_label: bool = False
    moments: Floats | None = None
    spellings: Mapping[tuple[str, str], int] | None = None

    def policy(self, columns: Columns, settings: Settings) -> Policy:
        reading = ClassReading(self.classes, self.by_label)
        return Policy.declared(columns, settings, reading, self.width)

    def after(self, table: Table, columns: Columns, settings: Settings, seen: int) -> "Reading":
        """The reading once `table` joins the `seen` rows."""
        needs, target = self.policy(columns, settings).needs, str(columns.target)
        width, names = shared_width(table, columns, needs), table.class_names(columns.incumbent)
        if seen and (width, names) != (self.width, self.names):
            raise InputError(
                f"{columns.incumbent} now has {_form(width, names)}, but had "
                f"{_form(self.width, self.names)}. Give every batch in the same form."
            )
        new = replace(self, width=width, names=names)
        if needs.target != "class":
            return new
        if needs.labels == "compared" and not width:
            new = replace(new, guesses=self.guesses | _guesses(table, columns))
        if "text" not in new.guesses:
            new = replace(new, labels=self.labels | labels_in(table, target))
        if new.guesses:
            new = replace(
                new, by_label=new._predicts_labels(table, target, settings, seen), classes=None
            )
        if new.by_label:
            new = new._checked_spelling(table, columns, settings)
        else:
            declared = declared_classes(table, columns, settings.classes, new.labels)
            new = replace(new, classes=ordered_classes(new.labels, width or 2, target, declared))
            if settings.classes is None:
                new = new._checked_direction(table, columns)
        if seen and not self._agrees_with(new):
            raise InputError(
                f"Earlier rows were read as {self}, but with these rows they would be {new}. "
                "Correct the rows, or start a new watch and give `classes`."
            )
        return new

    def doubt(self, columns: Columns, settings: Settings) -> str | None:
        """A sign of misread labels that is too weak for an error at one look among many.

        Misread labels make a huge difference in loss, which is proved before such a sign grows.
        """
        target, classes = str(columns.target), self.classes
        counts = Counter(self.spellings)
        try:
            if classes and self.moments is not None:
                deviations = 1.5 if len(classes) == 2 else 3.0
                refuse_misordered(self.moments, target, columns.incumbent, classes, deviations)
            if (
                self.by_label
                and sum(counts[key] for key in counts if key[0] == target) < _EARLY_ROWS
            ):
                counts = Counter({key: _EARLY_FACTOR * count for key, count in counts.items()})
                refuse_foreign(counts, target, columns.models, settings.classes)
        except InputError as error:
            return str(error)
        if (
            self.by_label
            and self.labels <= _BITS
            and settings.classes is None
            and "text" not in self.guesses
        ):
            return f"{target} holds only 0 and 1, but the models predict other whole numbers."
        return None

    def __str__(self) -> str:
        if self.by_label:
            return "predicted labels"
        return f"predictions for the classes {', '.join(self.classes or ())}"

    def _predicts_labels(self, table: Table, target: str, settings: Settings, seen: int) -> bool:
        declared = settings.classes is not None
        known = self.labels | set(map(canonical, settings.classes if declared else ()))  # type: ignore[arg-type]
        if "text" in self.guesses:
            labels = True
        elif "fraction" in self.guesses or not all(k.lstrip("-").isdigit() for k in known):
            labels = False
        elif "whole" in self.guesses:
            labels = not known <= _BITS or (
                not declared
                and seen + table.fold(Request(labels=(target,)), length, operator.add)
                < _EVERY_LABEL_SEEN
            )
        elif known <= _BITS or known <= _SIGNS or settings.blend:
            labels = False
        else:
            labels = len(known) > 2 or (self.guesses <= known and not declared)
        if labels and settings.blend:
            raise InputError(
                "Class labels cannot be blended. Give probabilities, or no `blend=True`."
            )
        return labels

    def _agrees_with(self, new: "Reading") -> bool:
        if self.classes and new.classes:
            return all(self.classes.index(k) == new.classes.index(k) for k in self.labels)
        if classes := self.classes or new.classes:
            return self.guesses <= _BITS and all(classes[int(g)] == g for g in self.guesses)
        return True

    def _checked_spelling(self, table: Table, columns: Columns, settings: Settings) -> "Reading":
        if len(self.spellings or ()) >= _MOST_SPELLINGS:
            return self
        target, models = str(columns.target), columns.models
        counts = label_counts(table, target, models) + Counter(self.spellings)
        refuse_foreign(counts, target, models, settings.classes)
        return replace(self, spellings=dict(counts.most_common(_MOST_SPELLINGS)))

    def _checked_direction(self, table: Table, columns: Columns) -> "Reading":
        classes, target, model = self.classes, str(columns.target), columns.incumbent
        if not classes or (
            self.moments is None and self_evident(table, target, self.labels, classes)
        ):
            return self
        moments = class_sums(table, target, model, classes)
        moments = moments if self.moments is None else moments + self.moments
        if moments[-1, 0] >= 20:  # This is checked at every look, so it asks for more evidence.
            refuse_misordered(moments, target, model, classes, 3.0 if len(classes) == 2 else 6.0)
        return replace(self, moments=moments)


def _guesses(table: Table, columns: Columns) -> frozenset[str]:
    if not all(map(table.is_numeric, columns.models)):
        return frozenset({"text"})
    return table.fold(Request(numbers=tuple(dict.fromkeys(columns.models))), _kinds, operator.or_)


def _kinds(chunk: Chunk) -> frozenset[str]:
    values = np.concatenate(list(chunk.numbers.values()))
    whole = values == np.rint(values)
    kinds = {
        "0": values == 0,
        "1": values == 1,
        "whole": whole & (values != 0) & (values != 1),
        "fraction": ~whole & ~np.isnan(values),
    }
    return frozenset(kind for kind, found in kinds.items() if found.any())


def _form(width: int | None, names: tuple[str, ...] | None) -> str:
    return f"the classes {', '.join(names)}" if names else f"{width or 1} values per row"
