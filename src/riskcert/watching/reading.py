"""What a stream's labels and predictions mean, judged from all its rows and not from one batch.

A later batch may extend the reading, as when a third label shows that predictions of 0 and 1 were
labels all along. It may never change what an earlier row meant.
"""

from riskcert.core.errors import InputError
from riskcert.data.classes import ClassReading, read_classes
from riskcert.data.labels import positions
from riskcert.data.rows import shared_width
from riskcert.data.table import Table
from riskcert.gating.policy import Policy


def reading_after(table: Table, policy: Policy, seen: int) -> ClassReading:
    """The reading once `table` joins the `seen` rows, which were read under `policy`."""
    columns, settings, old = policy.columns, policy.settings, policy.setup.reading
    width = shared_width(table, columns, policy.needs)
    names = table.class_names(columns.incumbent)
    if seen and (width, set(names or ())) != (old.width, set(old.names or ())):
        raise InputError(
            f"{columns.incumbent} now has {_form(width, names)}, but had "
            f"{_form(old.width, old.names)}.",
            "Give every batch in the same form.",
        )
    new = read_classes(table, columns, policy.needs, settings.classes, settings.positive, old)
    if seen and not _agree(old, new):
        raise InputError(
            f"Earlier rows were read as {old}, but with these rows they would be {new}.",
            "Correct the rows.",
            "Start a new watch, and give `classes`.",
        )
    return new


def _agree(old: ClassReading, new: ClassReading) -> bool:
    if old.predicts_labels != new.predicts_labels:
        classes = (new if old.predicts_labels else old).classes or ()
        return all(guess in "01" and classes[int(guess)] == guess for guess in old.guesses)
    if old.classes and new.classes:
        return positions(old.labels, old.classes) == positions(old.labels, new.classes)
    return True


def _form(width: int | None, names: tuple[str, ...] | None) -> str:
    return f"the classes {', '.join(names)}" if names else f"{width or 1} values per row"
