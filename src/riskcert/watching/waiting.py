"""Rows whose labels arrive late. They are counted in the order of prediction, never of labelling.

A row is counted once it and every earlier row have a label. Taking labelled rows out of turn would
favour the outcomes that become known soonest.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from riskcert.core.errors import InputError
from riskcert.core.types import Bools, Ints
from riskcert.data.arrays import ArrayTable, as_column
from riskcert.data.chunks import collected, joined, length
from riskcert.data.classes import ClassReading
from riskcert.data.columns import distinct
from riskcert.data.labels import factorize, is_missing
from riskcert.data.table import Chunk, Request, T, Table
from riskcert.gating.policy import Policy
from riskcert.watching.repeats import burn_order, closed_prefix

LateLabels = Mapping[str, Any]
"""Labels by the ids of their rows. Empty ones are left out."""


@dataclass(frozen=True, kw_only=True)
class WaitingRows:
    """Rows in the order of prediction, with their `ids` and `labels`; a missing label is None.

    `columns` holds every other column, and `class_names` the names of a model's columns.
    """

    ids: NDArray[Any]
    labels: NDArray[Any]
    columns: Mapping[str, NDArray[Any]]
    class_names: Mapping[str, tuple[str, ...] | None] = field(default_factory=dict)

    @classmethod
    def of(cls, table: Table, policy: Policy, id_column: str) -> "WaitingRows":
        """The table's rows without labels. Faults in them are reported now, while they can be
        corrected."""
        roles, needs = policy.columns, policy.needs
        models = distinct(*roles.models)
        numeric = needs.labels == "never" or all(map(table.is_numeric, models))
        numbers = distinct(roles.weight, roles.per, *models * numeric)
        texts = distinct(id_column, roles.group, *roles.slices.values(), *models * (not numeric))
        chunk = joined(collected(table, Request(numbers, texts)))
        if numeric:
            needs = replace(needs, target="none")
            if needs.labels != "never" and not table.width(roles.incumbent):
                needs = type(needs)(title=needs.title, target="none")  # They may be labels.
            replace(policy.reader, needs=needs, reading=ClassReading()).rows(chunk)
        columns = {name: labels.texts() for name, labels in chunk.labels.items()}
        rows = cls(
            ids=chunk.labels[id_column].texts(),
            labels=np.full(length(chunk), None),
            columns={**columns, **chunk.numbers},
            class_names={name: table.class_names(name) for name in models},
        )
        if roles.group is None or policy.setup.guard is None:
            return rows
        # The order of the burn-in is fixed now, so that the labels' delays cannot affect it.
        places = np.argsort(burn_order(chunk, roles.group))[chunk.labels[roles.group].codes]
        return rows[np.argsort(places, kind="stable")]

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: slice | Ints | Bools) -> "WaitingRows":
        columns = {name: values[rows] for name, values in self.columns.items()}
        return replace(self, ids=self.ids[rows], labels=self.labels[rows], columns=columns)

    def __add__(self, later: "WaitingRows") -> "WaitingRows":
        ours, theirs = self.columns, later.columns
        if self.class_names != later.class_names or any(
            (values.shape[1:], values.dtype) != (theirs[name].shape[1:], theirs[name].dtype)
            for name, values in ours.items()
        ):
            raise InputError(
                "These rows have another form than those that are waiting for labels.",
                "Give every batch in the same form.",
            )
        return replace(
            self,
            ids=np.append(self.ids, later.ids),
            labels=np.append(self.labels, later.labels),
            columns={name: np.concatenate([ours[name], theirs[name]]) for name in ours},
        )

    def once_each(self) -> "WaitingRows":
        """A row that is given again keeps its first place. It must not have changed."""
        places: dict[str, int] = {}
        first = np.array([places.setdefault(id, row) for row, id in enumerate(self.ids)], np.intp)
        for values in self.columns.values():
            differs = values != values[first]
            if values.dtype != object:
                differs &= ~np.isclose(values, values[first], 1e-7, 0)
            if differs.any():
                raise InputError(
                    f"The id {self.ids[np.argwhere(differs)[0, 0]]!r} was already given to a row "
                    "with other values.",
                    "Give each row an id of its own.",
                )
        return self[first == np.arange(len(self))]

    def labelled(self, labels: LateLabels) -> "WaitingRows":
        """A later label replaces an earlier one, as long as its row is waiting."""
        return replace(self, labels=_objects(list(map(labels.get, self.ids, self.labels))))

    @property
    def missing(self) -> Bools:
        return np.array([label is None for label in self.labels], bool)

    @property
    def first_missing(self) -> str:
        return _place(self.ids[self.missing.argmax()])

    def ready(self, group: str | None) -> int:
        """How many of the first rows can be counted. They hold whole groups."""
        count = int(np.append(self.missing, True).argmax())
        if group is None or not count:
            return count
        return closed_prefix(factorize(self.columns[group], group).codes, count)


class LabelledTable(ArrayTable):
    """Rows that have waited, as a table. Errors name a row by its id."""

    def __init__(self, rows: WaitingRows, target: str) -> None:
        super().__init__({**rows.columns, target: rows.labels})
        self._waited = rows

    def class_names(self, column: str) -> tuple[str, ...] | None:
        return self._waited.class_names.get(column)

    def fold(
        self, request: Request, summarize: Callable[[Chunk], T], merge: Callable[[T, T], T]
    ) -> T:
        def by_id(chunk: Chunk) -> T:
            assert chunk.positions
            ids = self._waited.ids[chunk.positions()]
            return summarize(replace(chunk, locate=lambda row: _place(ids[row])))

        return super().fold(request, by_id, merge)


def has_gaps(y: Any) -> bool:
    """Whether some of these labels are empty."""
    return bool(is_missing(as_column(y, "y")).any())


def late_labels(ids: Any, y: Any) -> LateLabels:
    """The labels that are not empty. Of several for one id, the last counts."""
    keys, values = factorize(as_column(ids, "ids"), "ids").texts(), as_column(y, "y")
    if values.shape != keys.shape:
        raise InputError(f"There are {len(keys):,} `ids`, but `y` has the shape {values.shape}.")
    known = ~is_missing(values)
    return dict(zip(keys[known], values[known].tolist(), strict=True))


def late_labels_in(table: Table, id_column: str, target: str) -> LateLabels:
    """The same from a table whose `target` may have empty cells."""
    numbers = (target,) * table.is_numeric(target)
    chunk = joined(
        collected(table, Request(numbers, distinct(id_column, *[target] * (not numbers))))
    )
    labels = chunk.numbers[target] if numbers else chunk.labels[target].texts()
    return late_labels(chunk.labels[id_column].texts(), labels)


def _objects(values: list[Any]) -> NDArray[Any]:
    return np.array(values, dtype=object)


def _place(id: str) -> str:
    return f"the row with the id {id!r}"
