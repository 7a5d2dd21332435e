"""The sums that the checks judge. They add over chunks, so a gate or a watch can gather them."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np

from riskcert.core.merging import added_if_both
from riskcert.core.types import Floats, Ints
from riskcert.data.chunks import length, taken
from riskcert.data.labels import class_key
from riskcert.data.rows import RowReader, Rows
from riskcert.data.table import Chunk

SAMPLE_ROWS = 1 << 12
"""How many rows are taken from a chunk that has over twice as many."""

WEIGHT, LABEL, LABEL_SQUARED, REORDERED, INCUMBENT = range(5)
"""The terms of `CheckSums.moments`. Each candidate's Brier loss follows the incumbent's."""

TRUE, CORRECT, PREDICTED = "true", "correct", "predicted by {}".format
"""The kinds of count in `CheckSums.tally`. Models are numbered from 0, the incumbent."""

FRACTION, OUTSIDE, FAR = "between 0 and 1", "outside 0 to 1", "outside -0.5 to 1.5"
"""With thresholds, the tally counts each model's scores of these kinds."""

FORWARD, BACKWARD = (("queries", way) for way in ("forward", "backward"))
"""For rankings, it counts the queries whose relevance rises, or falls, with the incumbent."""

_MOST_TALLIED = 5_000


@dataclass(frozen=True, kw_only=True)
class CheckSums:
    """Sums over a sample of each chunk.

    `moments` holds the sum over sampling units of each weighted term, and below that the sums of
    their products. `class_weights` is each class's total weight. `soft` counts each model's rows
    with a probability other than 0 and 1, and `ones` those that are certain of a later class than
    the first. `histogram` has the incumbent's rounded scores, and then the weight of each of two
    classes at each. `tally` counts classes by name. What a metric does not need is None or empty.
    For a numeric target, the terms are 1, the target, the incumbent and the first candidate.
    """

    rows: int
    moments: Floats
    class_weights: Floats | None = None
    soft: Floats | None = None
    ones: Floats | None = None
    histogram: Floats | None = None
    tally: Mapping[tuple[str, str], int] = field(default_factory=dict)

    @classmethod
    def of(cls, reader: RowReader, chunk: Chunk) -> "CheckSums":
        needs = reader.needs
        of_queries = needs.on_order and needs.target == "number"
        if length(chunk) > 2 * SAMPLE_ROWS and not of_queries:
            chunk = taken(chunk, _spread(length(chunk)))
        rows = reader.rows(chunk)
        weights = rows.weights_or_ones()
        if of_queries:
            return cls(rows=len(weights), moments=np.zeros((2, 1)), tally=_query_tally(rows))
        if needs.target == "number":
            plain = replace(rows, weights=None, groups=None)
            terms = [np.ones(len(weights)), rows.y, rows.incumbent, rows.candidates[0]]
            return cls(rows=len(weights), moments=_moments(plain, weights, terms))
        if reader.reading.predicts_labels:
            moments = _moments(rows, weights, [np.ones(len(weights))])
            return cls(rows=len(weights), moments=moments, tally=_label_tally(reader, chunk, rows))
        count = 2 if rows.incumbent.ndim == 1 else rows.incumbent.shape[1]
        models = [rows.incumbent, *rows.candidates]
        if count == 2:
            models = [values if values.ndim == 1 else values[:, 1] for values in models]
        label = rows.y.astype(float) * (count == 2)
        terms, found = [np.ones(len(label)), label, label**2], {}
        if needs.on_probabilities or (count > 2 and needs.probabilities):
            other = 1 - models[0] if count == 2 else models[0][:, _other_order(reader)]
            terms += [_brier(rows.y, values) for values in (other, *models)]
        if needs.on_probabilities or needs.on_order:
            found["soft"], found["ones"] = np.transpose(list(map(_certainty, models))).astype(float)
        if count > 2:
            found["class_weights"] = np.bincount(rows.y, weights, count).astype(float)
        elif needs.on_decisions:
            found["histogram"] = _histogram(models[0], weights, label)
        tally = _class_tally(reader, rows.y, models[0].argmax(axis=1)) if count > 2 else {}
        tally |= _scale_tally(models) if needs.thresholds else {}
        return cls(rows=len(label), moments=_moments(rows, weights, terms), tally=tally, **found)

    def __add__(self, other: "CheckSums") -> "CheckSums":
        if self.moments.shape != other.moments.shape:  # A watch found its predictions to be labels.
            return other
        tally = Counter(self.tally)
        tally.update(other.tally)
        histogram = None
        if self.histogram is not None and other.histogram is not None:
            histogram = _binned(np.hstack([self.histogram, other.histogram]))
        return CheckSums(
            rows=self.rows + other.rows,
            moments=self.moments + other.moments,
            class_weights=added_if_both(self.class_weights, other.class_weights),
            soft=added_if_both(self.soft, other.soft),
            ones=added_if_both(self.ones, other.ones),
            histogram=histogram,
            tally=_common(tally),
        )

    def mean(self, term: int) -> float:
        return float(self.moments[0, term] / self.moments[0, WEIGHT])

    def units(self, contrast: Floats) -> float:
        """How many units of equal weight are worth as much as the weight that `contrast` picks."""
        total, squares = self.moments[0] @ contrast, contrast @ self.moments[1:] @ contrast
        return float(total**2 / squares) if squares > 0 else 0.0

    def term(self, index: int) -> Floats:
        """The contrast that picks one term."""
        return np.eye(1, self.moments.shape[1], index)[0]


def _other_order(reader: RowReader) -> list[int]:
    """Each class's column, had they been sorted as text; or, if they are already, reversed."""
    classes = reader.reading.classes or ()
    order = np.argsort(np.argsort(classes)).tolist()
    return order[::-1] if order == sorted(order) else order


@lru_cache(maxsize=8)
def _spread(count: int) -> Ints:
    """A fixed random choice of rows, which no period in their order can bias."""
    return np.sort(np.random.default_rng(0).choice(count, SAMPLE_ROWS, replace=False))


def _moments(rows: Rows, weights: Floats, terms: list[Floats]) -> Floats:
    values = np.array(terms) if rows.weights is None else np.array(terms) * weights
    if rows.groups is not None:
        values = np.array([np.bincount(rows.groups, term) for term in values])
    with np.errstate(over="ignore", invalid="ignore"):
        return np.vstack([values.sum(axis=1), values @ values.T])


def _brier(y: Ints, values: Floats) -> Floats:
    """Scaled to lie between 0 and 1 for any number of classes."""
    if values.ndim == 1:
        return np.square(values - y)
    return (np.einsum("ij,ij->i", values, values) + 1) / 2 - values[np.arange(len(y)), y]


def _certainty(values: Floats) -> tuple[int, int]:
    top = values if values.ndim == 1 else values.max(axis=1)
    ones = top == 1 if values.ndim == 1 else (top == 1) & (values[:, 0] != 1)
    return int(np.count_nonzero((top != 0) & (top != 1))), int(np.count_nonzero(ones))


def _histogram(scores: Floats, weights: Floats, label: Floats) -> Floats:
    """Keeping 16 of each score's 32 bits merges only scores within 1% of each other."""
    with np.errstate(over="ignore"):
        keys = (scores.astype(np.float32).view(np.uint32) >> 16).astype(np.intp)
    keys -= (least := keys.min())
    total, positives = np.bincount(keys, weights), np.bincount(keys, weights * label)
    used = np.flatnonzero(total)
    rounded = ((used + least) << 16).astype(np.uint32).view(np.float32)
    order = np.argsort(rounded)
    return np.array([rounded, (total - positives)[used], positives[used]])[:, order]


def _binned(cells: Floats) -> Floats:
    scores, place = np.unique(cells[0], return_inverse=True)
    return np.array([scores, np.bincount(place, cells[1]), np.bincount(place, cells[2])])


def _class_tally(reader: RowReader, y: Ints, predicted: Ints) -> dict[tuple[str, str], int]:
    classes = reader.reading.classes or ()
    kinds = {TRUE: y, CORRECT: y[y == predicted], PREDICTED(0): predicted}
    return {
        (kind, label): count
        for kind, indices in kinds.items()
        for label, count in zip(classes, np.bincount(indices).tolist(), strict=False)
        if count
    }


def _scale_tally(models: list[Floats]) -> dict[tuple[str, str], int]:
    tally: dict[tuple[str, str], int] = {}
    for index, scores in enumerate(models):
        distance = np.abs(scores - 0.5)
        kinds = {FRACTION: distance < 0.5, OUTSIDE: distance > 0.5, FAR: distance > 1}
        tally |= {(PREDICTED(index), kind): int(found.sum()) for kind, found in kinds.items()}
    return tally


def _query_tally(rows: Rows) -> dict[tuple[str, str], int]:
    """Scores need not be comparable between queries, so each query is judged by itself."""
    assert rows.groups is not None
    query, sizes = rows.groups, np.bincount(rows.groups)
    y, scores = (v - (np.bincount(query, v) / sizes)[query] for v in (rows.y, rows.incumbent))
    slopes = np.bincount(query, y * scores)
    rounding = 1e-9 * np.bincount(query, np.abs(rows.y * rows.incumbent))
    return {FORWARD: int((slopes > rounding).sum()), BACKWARD: int((slopes < -rounding).sum())}


def _label_tally(reader: RowReader, chunk: Chunk, rows: Rows) -> Mapping[tuple[str, str], int]:
    truth = chunk.labels[str(reader.columns.target)]
    kinds = {TRUE: truth, CORRECT: (truth.codes[rows.y == rows.incumbent], truth.levels)}
    kinds |= {PREDICTED(i): chunk.labels[name] for i, name in enumerate(reader.columns.models)}
    tally: Counter[tuple[str, str]] = Counter()
    for kind, (codes, levels) in kinds.items():
        for level, count in zip(levels, np.bincount(codes).tolist(), strict=False):
            tally[kind, class_key(level)] += count
    return _common(+tally)


def _common(tally: Counter[tuple[str, str]]) -> Mapping[tuple[str, str], int]:
    """Free text has too many labels to keep. A rare label's counts are dropped together."""
    if len(tally) <= 2 * _MOST_TALLIED:
        return dict(tally)
    kept = {label for (_, label), _ in tally.most_common(_MOST_TALLIED // 4)}
    return {key: count for key, count in tally.items() if key[1] in kept}
