"""Version 1 of a watch's state file: every key in it, and how its value is written.

The keys here are the format, and never change. If an attribute is renamed or moved, keep its key
and say where it now lives, as `id=("id_column", ...)` does. A key that is added later needs a
default in its class, since older files lack it. The bets and ranges are saved with the wealth, so
a watch goes on with the same martingale in later releases.
"""

import base64
import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from riskcert.bounds.betting import Bets
from riskcert.core.types import Interval
from riskcert.core.updates import Update
from riskcert.data.check_sums import CheckSums
from riskcert.data.classes import ClassReading
from riskcert.data.columns import Columns
from riskcert.data.labels import canonical
from riskcert.data.spelling import spellings
from riskcert.gating.settings import Settings
from riskcert.metrics.as_metric import as_metric
from riskcert.watching.design import WatchDesign
from riskcert.watching.evidence import WatchEvidence
from riskcert.watching.means import MeanSequences
from riskcert.watching.repeats import SeenUnits
from riskcert.watching.scope import ScopeEvidence


@dataclass(frozen=True, kw_only=True)
class Mark:
    """How much of one file of a log has been counted.

    That is its first `rows` rows, whose used cells have the digest `values`. In a text file they
    end with byte `size` and line `lines`; those bytes have the `digest`, and `header` of them come
    before the rows. `stamp` is the file's size and time of change, if nothing is left to count.
    """

    rows: int = 0
    values: int = 0
    size: int = 0
    digest: str = hashlib.sha256().hexdigest()
    header: int = 0
    lines: int = 0
    stamp: tuple[int, int] | None = None


class Form(NamedTuple):
    """How one kind of value becomes JSON, and comes back. None is always null."""

    encode: Callable[[Any], Any]
    decode: Callable[[Any], Any]

    def write(self, value: Any) -> Any:
        return None if value is None else self.encode(value)

    def read(self, value: Any) -> Any:
        return None if value is None else self.decode(value)


def _record(make: Callable[..., Any], /, **keys: Form | tuple[str, Form]) -> Form:
    """An object. A key holds the attribute of the same name, unless it names another."""
    parts = {key: (key, form) if isinstance(form, Form) else form for key, form in keys.items()}
    return Form(
        lambda value: {k: form.write(getattr(value, name)) for k, (name, form) in parts.items()},
        lambda saved: make(**{parts[k][0]: parts[k][1].read(item) for k, item in saved.items()}),
    )


def _each(form: Form) -> Form:
    return Form(lambda items: [*map(form.write, items)], lambda saved: (*map(form.read, saved),))


def _pairs(key: Form, value: Form) -> Form:
    """A mapping, as a list of pairs in its order."""
    return Form(
        lambda mapping: [[key.write(k), value.write(v)] for k, v in mapping.items()],
        lambda saved: {key.read(k): value.read(v) for k, v in saved},
    )


def _array(dtype: str) -> Form:
    def encode(array: np.ndarray) -> dict[str, Any]:
        data = base64.b64encode(array.astype(dtype).tobytes()).decode()
        return {"shape": list(array.shape), "base64": data}

    return Form(
        encode, lambda a: np.frombuffer(base64.b64decode(a["base64"]), dtype).reshape(a["shape"])
    )


_TEXT, _COUNT, _FLAG = Form(str, str), Form(int, int), Form(bool, bool)
_NUMBER = Form(lambda x: float(x) if math.isfinite(x) else str(x), float)
_TEXTS, _NUMBERS, _SET = _each(_TEXT), _each(_NUMBER), Form(sorted, frozenset)
_FLOATS, _WORDS, _FLAGS = _array("<f8"), _array("<u8"), _array("?")

SETTINGS = _record(
    Settings,
    loss=("metric", Form(lambda metric: as_metric(metric).name, str)),
    alpha=_NUMBER,
    margin=_NUMBER,
    relative_margin=_NUMBER,
    slice_margin=_NUMBER,
    blend=_FLAG,
    guard=_FLAG,
    support=_NUMBERS,
    max_change=_NUMBER,
    target_range=_NUMBERS,
    max_weight=_NUMBER,
    classes=_each(Form(canonical, str)),
    positive=Form(canonical, str),
    accept=_TEXTS,
)
MARKS = _pairs(
    _TEXT,
    _record(
        Mark,
        rows=_COUNT,
        values=Form("{:016x}".format, lambda digits: int(digits, 16)),
        size=_COUNT,
        digest=_TEXT,
        header=_COUNT,
        lines=_COUNT,
        stamp=_each(_COUNT),
    ),
)
_MEANS = _record(
    MeanSequences,
    low=_FLOATS,
    origin=_FLOATS,
    high=_FLOATS,
    count=_COUNT,
    totals=_FLOATS,
    downward=_FLOATS,
    upward=_FLOATS,
)
_ACCOUNT = _record(
    ScopeEvidence,
    rows=_COUNT,
    units=_COUNT,
    incumbent_total=_NUMBER,
    changes=_MEANS,
    weights=_MEANS,
    baseline=_MEANS,
    lower=_FLOATS,
    upper=_FLOATS,
    best_lower=_FLOATS,
    best_upper=_FLOATS,
)
_DESIGN = _record(
    WatchDesign,
    updates=_each(_record(Update, ray=_each(_each(_COUNT)), sixteenths=("steps", _COUNT))),
    shares=_FLOATS,
    ranges=_each(_record(Interval, low=_NUMBER, high=_NUMBER)),
    limits=_NUMBERS,
    nested=_FLAG,
    bets=_record(Bets, stakes=_FLOATS, log_prior=_FLOATS),
)
_READING = _record(
    ClassReading,
    width=_COUNT,
    names=_TEXTS,
    labels=_SET,
    guesses=_SET,
    classes=_TEXTS,
    by_label=("predicts_labels", _FLAG),
    stated=_TEXTS,
    plain=_TEXTS,
    ties=_FLAG,
)


def _reading(saved: dict[str, Any]) -> ClassReading:
    """An older file may have sorted its text labels, and its watch goes on in that order."""
    saved = {key: value for key, value in saved.items() if key not in ("moments", "spellings")}
    return _READING.read({"stated": saved["classes"] if _has_text(saved) else None} | saved)


def _has_text(saved: dict[str, Any]) -> bool:
    return not all(label.isdecimal() and len(label) == 1 for label in saved["classes"] or ())


_SLICE = Form(list, lambda saved: (saved[0], str(spellings(saved[1:])[0])))
STATE = _record(
    dict,  # A state also needs the settings, which the file holds only once.
    columns=_record(
        Columns,
        target=_TEXT,
        incumbent=_TEXT,
        candidates=_pairs(_TEXT, _TEXT),
        group=_TEXT,
        slices=_pairs(_TEXT, _TEXT),
        weight=_TEXT,
    ),
    id=("id_column", _TEXT),
    reading=Form(_READING.encode, _reading),
    sums=_record(
        CheckSums,
        rows=_COUNT,
        moments=_FLOATS,
        class_weights=_FLOATS,
        soft=_FLOATS,
        ones=_FLOATS,
        histogram=_FLOATS,
        tally=_pairs(_TEXTS, _COUNT),
    ),
    memory=_record(SeenUnits, groups=_WORDS, ids=_WORDS, contents=_WORDS),
    rows=_COUNT,
    copies=_COUNT,
    burnt=_COUNT,
    differing=_COUNT,
    limits=_NUMBERS,
    book=_record(
        WatchEvidence,
        design=_DESIGN,
        overall=_ACCOUNT,
        slices=_pairs(_SLICE, _ACCOUNT),
        gained=_FLAGS,
        harmed=_FLAGS,
        margin=_NUMBER,
        lenient_margin=_NUMBER,
        stopped=_FLAG,
    ),
    decided=_FLAG,
    history=_each(_NUMBERS),
)
