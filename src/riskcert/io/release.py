"""Release files: what was certified, in a form that can be applied later."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from riskcert.core.errors import InputError
from riskcert.core.json_text import to_json
from riskcert.core.types import Interval
from riskcert.gating.decision import PredictionDecision
from riskcert.gating.release import Guard, Release
from riskcert.io.records import Format, write_line
from riskcert.metrics.losses import Loss, as_loss

_FORMAT = Format(
    "riskcert-release", 1, "is not a release file. Write one with `riskcert gate --out`."
)


@dataclass(frozen=True, kw_only=True)
class Origin:
    """The holdout's columns, which `riskcert apply` looks for again, and a digest of its rows.

    `columns` are all the names that the command was given, so that `apply` takes none of them,
    the target above all, for another model's predictions.
    """

    incumbent: str = "incumbent"
    weight: str | None = None
    columns: Sequence[str] = ()
    fingerprint: str | None = None


@dataclass(frozen=True, kw_only=True)
class SavedRelease(Release):
    """A release read from a file. `record` holds all that the file says, bounds included."""

    origin: Origin
    record: Mapping[str, Any]


def save_release(
    decision: PredictionDecision, path: str | os.PathLike[str], origin: Origin | None = None
) -> None:
    """Write a decision's release file atomically. That of a retain serves the incumbent."""
    record = {
        **decision.to_dict(),
        "target_range": decision.release.target_range,
        "data": asdict(origin or Origin()),
    }
    write_line(path, to_json(_FORMAT.stamped(record)))


def load_release(path: str | os.PathLike[str], loss: Loss | None = None) -> SavedRelease:
    """Read a release file. One that was certified under a loss of your own needs that `loss`."""
    record = _FORMAT.read(path)
    if loss is None and (name := record.get("loss", "")) is not None:
        loss = as_loss(name)
    try:
        return _release(record, loss)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged, or was edited: {error!r}.") from None


def _release(record: dict[str, Any], loss: Loss | None) -> SavedRelease:
    weights = {name: float(weight) for name, weight in record["weights"].items()}
    if not (all(w > 0 for w in weights.values()) and sum(weights.values()) <= 1 + 1e-12):
        raise ValueError(f"the weights {weights} are not a blend")
    guard = None
    if (saved := record["guard"]) is not None:
        limits = {name: _number(saved["limits"][name], math.inf) for name in weights}
        guard = Guard(limits, bool(saved["closed"]), bool(saved["weighted"]))
    low, high = record["target_range"]
    release = SavedRelease(
        loss=loss,
        weights=weights,
        guard=guard,
        target_range=Interval(_number(low, -math.inf), _number(high, math.inf)),
        threshold=record.get("threshold"),
        classes=tuple(map(str, record.get("classes") or ())) or None,
        positive=record.get("positive"),
        origin=Origin(**record["data"]),
        record=record,
    )
    stated = (record["released"], record["requires_apply"], record["loss"])
    if stated != (bool(weights), release.requires_apply, loss and loss.name):
        raise ValueError("its verdict, weights, guard and loss do not agree")
    return release


def _number(value: float | None, unbounded: float) -> float:
    return unbounded if value is None else float(value)
