"""Version 2 of a watch's state file: every key in it, and how its value is written.

The keys here are the format, and change only with a migration. If an attribute is renamed or
moved, keep its key and say where it now lives, as `id=("id_column", ...)` does. A key that is added
later needs a default in its class, since older files lack it. The bets and ranges are saved with
the wealth, so a watch goes on with the same martingale in later releases.
"""

import base64
import hashlib
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from riskcert.bounds.betting import Bets
from riskcert.core.updates import Update
from riskcert.data.check_sums import CheckSums
from riskcert.data.classes import ClassReading
from riskcert.data.columns import Columns
from riskcert.data.labels import canonical
from riskcert.gating.settings import Settings
from riskcert.metrics.as_metric import as_metric
from riskcert.watching.criterion import CriterionEvidence
from riskcert.watching.design import WatchDesign
from riskcert.watching.evidence import WatchEvidence
from riskcert.watching.means import MeanSequences, MeanStream
from riskcert.watching.ranks import AucStream
from riskcert.watching.ratios import RatioStream
from riskcert.watching.repeats import SeenUnits
from riskcert.watching.waiting import WaitingRows


@dataclass(frozen=True, kw_only=True)
class Mark:
    """How much of one file of a log has been counted.

    That is its first `rows` rows, whose used cells have the digest `values`. In a text file they
    end with byte `size` and line `lines`; those bytes have the `digest`, and `header` of them come
    before the rows. `stamp` is the file's size and time of change, if nothing is left to count.
    `runs` holds digests of some runs of its rows, by which a repeated batch is recognized.
    """

    rows: int = 0
    values: int = 0
    size: int = 0
    digest: str = hashlib.sha256().hexdigest()
    header: int = 0
    lines: int = 0
    stamp: tuple[int, int] | None = None
    runs: bytes = b""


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


def _one_of(**kinds: tuple[type, Form]) -> Form:
    """An object of one of several classes, under the name of its kind."""
    return Form(
        lambda value: {
            k: form.write(value) for k, (cls, form) in kinds.items() if type(value) is cls
        },
        lambda saved: next(kinds[kind][1].read(item) for kind, item in saved.items()),
    )


def _thresholds(given: float | Mapping[str, float]) -> float | dict[str, float]:
    if isinstance(given, Mapping):
        return {str(name): float(value) for name, value in given.items()}
    return float(given)


_TEXT, _COUNT, _FLAG = Form(str, str), Form(int, int), Form(bool, bool)
_NUMBER = Form(lambda x: float(x) if math.isfinite(x) else str(x), float)
_TEXTS, _NUMBERS, _SET = _each(_TEXT), _each(_NUMBER), Form(sorted, frozenset)
FLOATS, _WORDS, FLAGS = _array("<f8"), _array("<u8"), _array("?")

SETTINGS = _record(
    Settings,
    metric=Form(lambda metric: as_metric(metric).name, str),
    require=_TEXTS,
    show=_TEXTS,
    threshold=Form(_thresholds, lambda saved: saved),
    average=_TEXT,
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
    max_per=_NUMBER,
    max_group_size=_NUMBER,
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
        runs=Form(lambda data: base64.b64encode(data).decode(), base64.b64decode),
    ),
)
_MEANS = _record(
    MeanSequences,
    low=FLOATS,
    origin=FLOATS,
    high=FLOATS,
    count=_COUNT,
    totals=FLOATS,
    downward=FLOATS,
    upward=FLOATS,
)
_MEAN_STREAM = _record(
    MeanStream,
    changes=_MEANS,
    excess=_MEANS,
    denominators=_MEANS,
    baseline=_MEANS,
    units=_COUNT,
    incumbent_total=_NUMBER,
    pooled=FLOATS,
    moments=FLOATS,
)
_RATIO_STREAM = _record(RatioStream, counts=FLOATS, pooled=FLOATS)
_AUC_STREAM = _record(AucStream, open_rows=FLOATS, count=_COUNT, totals=FLOATS, logs=FLOATS)
_CRITERION = _record(
    CriterionEvidence,
    stream=_one_of(
        mean=(MeanStream, _MEAN_STREAM),
        ratio=(RatioStream, _RATIO_STREAM),
        auc=(AucStream, _AUC_STREAM),
    ),
    **dict.fromkeys(["lower", "upper", "best_lower", "best_upper"], FLOATS),
    **dict.fromkeys(["gained", "harmed", "met", "missed"], FLAGS),
    least_allowed=_NUMBER,
    most_allowed=_NUMBER,
)
_OBJECTS = Form(
    lambda values: [v if isinstance(v, str | int | float | None) else canonical(v) for v in values],
    lambda saved: np.array(saved, dtype=object),
)
_COLUMN = Form(
    lambda values: (_OBJECTS if values.dtype == object else FLOATS).write(values),
    lambda saved: (_OBJECTS if isinstance(saved, list) else FLOATS).read(saved),
)
_KEY = Form(list, lambda saved: (_TEXTS.read(saved[0]), saved[1]))
_DESIGN = _record(
    WatchDesign,
    updates=_each(_record(Update, ray=_each(_each(_COUNT)), steps=_COUNT)),
    shares=FLOATS,
    limits=_NUMBERS,
    nested=_FLAG,
    bets=_record(Bets, stakes=FLOATS, log_prior=FLOATS),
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
        per=_TEXT,
    ),
    id=("id_column", _TEXT),
    reading=_READING,
    sums=_record(
        CheckSums,
        rows=_COUNT,
        moments=FLOATS,
        class_weights=FLOATS,
        soft=FLOATS,
        ones=FLOATS,
        histogram=FLOATS,
        tally=_pairs(_TEXTS, _COUNT),
    ),
    memory=_record(SeenUnits, groups=_WORDS, ids=_WORDS, contents=_WORDS),
    rows=_COUNT,
    copies=_COUNT,
    burnt=_COUNT,
    differing=_COUNT,
    limits=_NUMBERS,
    evidence=_record(
        WatchEvidence,
        design=_DESIGN,
        rows=_pairs(_TEXTS, _COUNT),
        units=_COUNT,
        criteria=_pairs(_KEY, _CRITERION),
        guarded_rows=_COUNT,
        fallbacks=FLOATS,
        has_released=_FLAG,
    ),
    waiting=_record(
        WaitingRows,
        ids=_OBJECTS,
        labels=_OBJECTS,
        columns=_pairs(_TEXT, _COLUMN),
        class_names=_pairs(_TEXT, _TEXTS),
    ),
    decided=_FLAG,
    history=_each(_NUMBERS),
)
