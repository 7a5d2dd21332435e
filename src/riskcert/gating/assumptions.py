"""In plain words: what a gate certifies, and what it takes on trust."""

from riskcert.core.types import REAL_LINE
from riskcert.gating.reader import Reader
from riskcert.gating.settings import Settings
from riskcert.metrics.losses.probabilities import Log, ZeroOne

UNSEEN = "No model and no setting was chosen by looking at this holdout."

_NOUNS = {"loss": "loss", "score": "score", "zero_one": "error rate", "absolute": "absolute error"}


def quantity(reader: Reader) -> str:
    name, columns = reader.loss.name, reader.columns
    words = _NOUNS.get(name, f"{name} loss")
    words = words if name == "zero_one" else f"mean {words}"
    if columns.weight is not None:
        words = f"weighted {words}"
    return words if columns.group is None else f"{words} per group"


def assumptions(reader: Reader, settings: Settings) -> tuple[str, ...]:
    columns, ranges, loss = reader.columns, reader.ranges, reader.loss
    if columns.group is None:
        said = ["Rows are independent draws from the population. If they are not, give `groups`."]
    else:
        said = [
            f"Rows that share a value of {columns.group!r} form a group, and groups are "
            "independent draws from the population. Losses are averaged within each group, and "
            f"groups weigh {'equally' if columns.weight is None else 'by their mean weight'}."
        ]
    said.append(UNSEEN)
    if reader.classes and len(reader.classes) == 2 and reader.classes[1] != "1":
        said.append(f"Predictions are for the class {reader.classes[1]!r}.")
    elif reader.classes and len(reader.classes) > 2 and reader.classes[0] != "0":
        said.append(f"Predictions list the classes as {', '.join(reader.classes)}.")
    if isinstance(loss, ZeroOne):
        said.append("The most probable class is chosen, and a tie goes to the earlier one.")
    if isinstance(loss, Log):
        said.append(f"Log loss is -log(p + {loss.floor:g}), for the true class's probability p.")
    if settings.support is not None:
        low, high = settings.support
        said.append(f"Every per-item value in the population lies in [{low:g}, {high:g}].")
    if settings.max_change is not None:
        under = " under any candidate or blend" * settings.blend
        said.append(f"No row's loss changes by more than {settings.max_change:g}{under}.")
    if settings.target_range is not None and loss.target in ("real", "count"):
        both = ranges.predictions not in (loss.domain, REAL_LINE)
        said.append(f"Every target{' and prediction' * both} lies in {ranges.targets}.")
    if settings.max_weight is not None:
        said.append(f"No row's weight exceeds {settings.max_weight:g}.")
    elif ranges.guards_weights:
        said.append(
            "A row's weight is known when it is served, since the guard uses it. If weights depend "
            "on the label, declare `max_weight`."
        )
    return tuple(said)
