"""Release files: what was certified, in a form that can be applied later."""

import hashlib
import json
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from riskcert.core.errors import InputError
from riskcert.core.json_text import to_json
from riskcert.core.text import timestamp
from riskcert.core.types import Interval
from riskcert.gating.decision import PredictionDecision
from riskcert.gating.release import Guard, Release
from riskcert.io.records import Format, write_line
from riskcert.metrics.as_metric import MetricLike, as_metric
from riskcert.metrics.losses import Loss, as_loss
from riskcert.metrics.losses.function import FunctionLoss

_FORMAT = Format(
    "riskcert-release", 2, "is not a release file. Write one with `riskcert gate --out`.", (1,)
)
_RESTORE = ("Restore it from a copy.", "Write it again from the gate.")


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
    """Write what a decision certified to a JSON file, for `load_release` or `riskcert apply`.

    The file also holds the bounds, the metric, the classes, the threshold, the time and a checksum.

    Parameters
    ----------
    decision : GateDecision or WatchDecision
        The file of a retain serves the incumbent.
    path : str or path
        It is written atomically, and replaces nothing but another release file.
    origin : Origin, optional
        The names of the holdout's columns. The command line fills this in.

    Examples
    --------
    >>> import tempfile
    >>> import riskcert as rc
    >>> decision = rc.gate([0, 1] * 50, [0.5] * 100, {"new": [0.1, 0.9] * 50}, "brier")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     rc.save_release(decision, f"{folder}/release.json")
    ...     rc.load_release(f"{folder}/release.json").record["metric"]
    'brier'
    """
    if not isinstance(decision, PredictionDecision):
        raise InputError(
            "A release file says how to combine models' predictions, so it is for the decision of "
            f"a gate or a watch, and not for a {type(decision).__name__}.",
            "To keep a record of it, use `save_report`, `to_markdown` or its `to_dict`.",
            "To keep a step's coefficients or a merged model, save those themselves.",
        )
    release = decision.release
    body = {
        "time": timestamp(),
        "metric": next((each.metric for each in decision.criteria), decision.quantity),
        **decision.to_dict(),
        "own_loss": _own(release.loss),
        "target_range": release.target_range,
        "data": asdict(origin or Origin()),
    }
    record = json.loads(to_json(_FORMAT.stamped(body)))
    write_line(path, to_json(record | {"checksum": _checksum(record)}))


def load_release(path: str | os.PathLike[str], loss: MetricLike | None = None) -> SavedRelease:
    """Read a file that `save_release` or `riskcert gate --out` wrote.

    Parameters
    ----------
    path : str or path
        A file whose values were changed since is refused.
    loss : Loss, optional
        A blend or a guard that was certified under a `Loss` of your own needs it again.

    Returns
    -------
    Release
        Its `record` holds all that the file says, such as the bounds and the `time`.

    Examples
    --------
    >>> import tempfile
    >>> import riskcert as rc
    >>> decision = rc.gate([0, 1] * 50, [0.5] * 100, {"new": [0.1, 0.9] * 50}, "brier")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     rc.save_release(decision, f"{folder}/release.json")
    ...     release = rc.load_release(f"{folder}/release.json")
    >>> release.apply([0.5], {"new": [0.8]})
    array([0.8])
    """
    record = _FORMAT.read(path)
    checked = record["version"] > 1 or "checksum" in record
    if checked and record.get("checksum") != _checksum(record):
        raise InputError(f"{path} is damaged, or was edited: its checksum is wrong.", *_RESTORE)
    found = _loss(record, loss, path)
    try:
        return _release(record, found)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged, or was edited: {error!r}.", *_RESTORE) from None


def _checksum(record: Mapping[str, Any]) -> str:
    """A digest of the values, which a change of layout, of order or of 1.0 to 1 leaves alone."""
    text = json.dumps({key: value for key, value in record.items() if key != "checksum"})
    values = json.loads(text, parse_int=float)
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def _named(name: str) -> Loss | None:
    try:
        return as_loss(name)
    except InputError:
        return None


def _own(loss: Loss | None) -> str | None:
    """What the user's own loss is, since its name may be that of a built-in one."""
    if loss is None or type(_named(loss.name)) is type(loss):
        return None
    return "function" if isinstance(loss, FunctionLoss) else "class"


def _loss(record: Mapping[str, Any], given: MetricLike | None, path: object) -> Loss | None:
    """A loss matters to serving only through its domain and its guard. A function has neither."""
    name, own = record.get("loss"), record.get("own_loss")
    if name is None:
        return None
    if given is not None:
        loss = as_metric(given).loss
        if loss is None or loss.name != name:
            raise InputError(f"{path} was certified under the loss {name!r}.", "Give that loss.")
        return None if own == "function" else loss
    loss = None if own else _named(name)
    if loss is None and own != "function" and record.get("requires_apply"):
        raise InputError(
            f"{path} holds a blend or a guard under a loss of your own, {name!r}.",
            "In Python, give that loss to `load_release`.",
        )
    return loss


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
    # Version 1 has no checksum, so what it says twice must agree.
    bounded = record.get("considered", weights) if weights else {}
    stated = (record["released"], record["requires_apply"], bounded, bool(guard and not loss))
    if stated != (bool(weights), release.requires_apply, weights, False):
        raise ValueError("its verdict, weights, guard and loss do not agree")
    return release


def _number(value: float | None, unbounded: float) -> float:
    return unbounded if value is None else float(value)
