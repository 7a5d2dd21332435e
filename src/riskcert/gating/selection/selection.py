"""`Selection`: the rows that were drawn for labelling, and the gate on their labels."""

import hashlib
import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from riskcert.core.decision import Labelling
from riskcert.core.errors import InputError
from riskcert.core.types import Ints
from riskcert.data.columns import Columns
from riskcert.data.labels import few, is_missing
from riskcert.gating.decision import GateDecision
from riskcert.gating.gate_table import gate_table
from riskcert.gating.holdout import named
from riskcert.gating.selection.draw import Arrays
from riskcert.gating.selection.labels import (
    columns_given,
    filled,
    places_of,
    spelled_ids,
)
from riskcert.gating.selection.reading import MISSING, PRIORITY, DrawnTable
from riskcert.gating.selection.rounds import Rounds
from riskcert.gating.selection.sampling import Sampling
from riskcert.gating.settings import Settings
from riskcert.report import selection as words

IDS = "the ids of the drawn rows"


class Stop(NamedTuple):
    """The end of a round: the rows and units drawn so far, and the next unit's key."""

    rows: int
    units: int
    cutoff: float


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Selection:
    """The result of `riskcert.select`: which rows to label, and all that their gate needs.

    Attributes
    ----------
    rows : ndarray of int
        The positions in the pool of all the rows drawn so far, round after round. With a
        `budget`, each round is in the pool's order; without one, in the order to run them.
    new_rows : ndarray of int
        Those of the latest round.
    ids : sequence of str
        The id of each of `rows`, as text. Without `ids` of your own, it is the position.
    round : int
        The number of the latest round, from 1.
    stops : list of int
        How many of `rows` are labelled at the end of each round.
    seed : int
        The seed of the draw.

    Examples
    --------
    >>> import numpy as np
    >>> import riskcert as rc
    >>> y = np.arange(1000) % 2
    >>> old, new = np.where(np.arange(1000) < 40, 1 - y, y), y
    >>> selection = rc.select(old, {"new": new}, metric="accuracy", budget=20, rng=0)
    >>> bool((selection.rows < 40).all()), selection.gate(y[selection.rows]).released
    (True, True)
    """

    rows: Ints
    ids: Sequence[str]
    seed: int
    fresh: bool
    rounds: Rounds
    ends: Sequence[Stop]
    columns: Columns
    settings: Settings
    sampling: Sampling
    cells: Arrays
    class_names: Mapping[str, Sequence[str]]
    redraw: Callable[..., "Selection"] | None = field(default=None, compare=False)

    @property
    def round(self) -> int:
        return len(self.ends)

    @property
    def stops(self) -> list[int]:
        return [end.rows for end in self.ends]

    @property
    def new_rows(self) -> Ints:
        earlier = self.stops[-2] if self.rounds.budget and self.round > 1 else 0
        return self.rows[earlier:]

    @property
    def is_last(self) -> bool:
        """Whether no round can follow, because the pool or the declared `rounds` ran out."""
        return self._is_last(self.round)

    @property
    def name(self) -> str:
        """A short name that all the rounds of one draw share."""
        first = list(self.ids[: self.stops[0]])
        parts = self.seed, self.sampling.pool, self.rounds.budget, self.rounds.count, first
        return "draw-" + hashlib.sha256(json.dumps(parts, default=int).encode()).hexdigest()[:8]

    @property
    def labelling(self) -> Labelling:
        """The latest round's size and its part of alpha."""
        return self._labelling(self.round)

    def gate(
        self,
        y: Any = None,
        incumbent: Any = None,
        candidates: Any = None,
        *,
        ids: Any = None,
        missing: Literal["error", "worst"] = "error",
        classes: Sequence[object] | None = None,
        positive: object = None,
        accept: str | Sequence[str] = (),
        ledger: Any = None,
        holdout: str | None = None,
    ) -> GateDecision:
        """Gate on the labels of the drawn rows. The claim is about the whole population.

        Parameters
        ----------
        y : array-like or mapping
            The labels of `rows`, in that order; or labels by id. Without a `budget`, they may
            stop early, and count up to the last of `stops` that they reach.
        incumbent, candidates : optional
            For per-item scores, in place of `y`: each model's scores on those rows.
        ids : array-like, optional
            The id of each label, so that the labels may come in any order.
        missing : {"error", "worst"}
            What to do about a drawn row without a label. With "worst", it counts as whatever
            label is least favourable.
        classes, positive, accept
            As for `riskcert.gate`, if `select` was not given them.
        ledger : Ledger, optional
            Charge the gate to this ledger, which knows the rows by their ids.
        holdout : str, optional
            The pool's name in that ledger.

        Returns
        -------
        GateDecision
            Its `labelling` says which round it is, and whether another could settle it.

        Notes
        -----
        With probability at least 1 - alpha, no round releases falsely (docs/proofs/select.md).
        """
        columns = self.columns
        if columns.target is None and not columns.proxies and candidates is not None:
            names = {name: f"candidate {name!r}" for name in named(candidates, "candidate")}
            columns = replace(columns, candidates=names)  # A benchmark's order suits any models.
        if columns.target is not None and (y is None or incumbent is not None):
            raise InputError("Give only the labels of the drawn rows, as `y`.")
        if columns.target is None:
            models = {} if candidates is None else named(candidates, next(iter(columns.candidates)))
            if y is not None or incumbent is None or models.keys() != columns.candidates.keys():
                raise InputError(
                    "Give the scores of the drawn rows, as `incumbent` and as `candidates` named "
                    f"{few(list(columns.candidates))}."
                )
            given = {columns.candidates[name]: scores for name, scores in models.items()}
            given = {columns.incumbent: incumbent} | given
        elif isinstance(y, Mapping):
            given, ids = {columns.target: list(y.values())}, list(y)
        else:
            given = {columns.target: y}
        stated = {"classes": classes, "positive": positive, "accept": accept or None}
        return replace(self, columns=columns).gate_columns(
            given, ids, missing, stated, ledger, holdout
        )

    def gate_columns(
        self,
        given: Mapping[str, Any],
        ids: Any,
        missing: str,
        stated: Mapping[str, Any],
        ledger: Any = None,
        holdout: str | None = None,
    ) -> GateDecision:
        """`gate`, for labels under the names of their columns, with the settings `stated` later."""
        if missing not in ("error", "worst"):
            raise InputError(f"`missing` must be 'error' or 'worst', not {missing!r}.")
        if ledger is not None and ledger.blind:
            raise InputError(
                "A selection serves only its own candidates, so it has no use for a blind ledger.",
                "Leave out `blind=True`.",
            )
        number, cells = self._labelled(given, ids, missing == "worst")
        end, gaps = self.ends[number - 1], int(cells[MISSING].sum())
        labelling = replace(self._labelling(number), missing=gaps)
        sampling = replace(
            self.sampling, drawn=end.units, cutoff=end.cutoff, alpha_share=labelling.alpha_share
        )
        clusters = [name for name in self.cells if name not in (*self.columns.names, PRIORITY)]
        table = DrawnTable(
            cells, self.class_names, clusters, sampling, self.name, number, self.stops[0]
        )
        later = {name: value for name, value in stated.items() if value is not None}
        settings = replace(self.settings, **later)
        if ledger is None:
            decision = gate_table(table, self.columns, settings)
        else:
            decision = ledger.gate_table(table, self.columns, settings, IDS, holdout)
        return self._described(decision, labelling)

    def next_round(self, *models: Any, **columns: Any) -> "Selection":
        """The selection with its next round of rows drawn. It draws the same ones every time.

        Parameters
        ----------
        *models, **columns
            For a selection that was loaded from a file: the pool again, as `riskcert.select` got
            it, without the settings.

        Returns
        -------
        Selection
            Label its `new_rows`, and gate on the labels of all its `rows`.
        """
        if self.redraw is None:
            raise InputError("This selection does not hold its pool.")
        return self.redraw(self, *models, **columns)

    def _is_last(self, number: int) -> bool:
        last = self.rounds.last(self.sampling.pool)
        return number >= last or math.isinf(self.ends[number - 1].cutoff)

    def _labelled(self, given: Mapping[str, Any], ids: Any, worst: bool) -> tuple[int, Arrays]:
        """The round that the labels complete, and the columns of its rows with them."""
        labels = columns_given(given, self.ids if ids is None else None)
        empty = np.logical_and.reduce(list(map(is_missing, labels.values())))
        places, in_order = np.where(empty, -1, np.arange(len(empty))), self.rounds.budget is None
        if ids is not None:
            if len(ids := spelled_ids(ids, "ids")) != len(empty):
                raise InputError(f"There are {len(ids):,} `ids` for {len(empty):,} labels.")
            places = places_of(ids, self.ids, empty)
        elif len(empty) > len(self.rows) or (len(empty) < len(self.rows) and not in_order):
            raise InputError(
                f"{len(self.rows):,} rows were drawn, but there are {len(empty):,} labels.",
                "Give the labels of all the selection's `rows`, from every round, in that order.",
                "Give each label's id as `ids`.",
            )
        number = self.round
        if in_order:
            number = max(int(np.searchsorted(self.stops, places.max(initial=-1) + 1, "right")), 1)
        count = self.stops[number - 1]
        if in_order and not worst and 0 < (reached := places.max(initial=-1) + 1) < count:
            raise InputError(
                f"Only the first {reached:,} rows have labels, and the first stop is at {count:,}.",
                "Go on to that stop, and gate again.",
            )
        found = {name: filled(v, places, count) for name, v in labels.items()}
        gaps = np.logical_or.reduce([gaps for _, gaps in found.values()])
        if gaps.any() and not worst:
            without = few([self.ids[row] for row in np.flatnonzero(gaps).tolist()])
            raise InputError(
                f"{gaps.sum():,} of the {count:,} drawn rows have no label: those with the ids "
                f"{without}. Leaving out rows that "
                "are hard to label would bias the verdict.",
                "Label them, and give the labels of every round so far.",
                "Set `missing` to worst, so that each counts as its least favourable label.",
            )
        cells = {name: values[:count] for name, values in self.cells.items()}
        cells |= {name: column for name, (column, _) in found.items()}
        cells |= {MISSING: gaps, IDS: np.array(self.ids[:count], dtype=object)}
        return number, cells

    def _labelling(self, number: int) -> Labelling:
        return Labelling(
            round=number,
            alpha_share=self.rounds.share(number, self.sampling.pool),
            pool=self.sampling.pool + self.sampling.set_aside,
            drawn=self.ends[number - 1].units,
            unit="row" if self.columns.group is None else "group",
            in_order=self.rounds.budget is None,
        )

    def _described(self, decision: GateDecision, labelling: Labelling) -> GateDecision:
        least = max(0.0, -decision.margin)
        worse = not self.settings.blend and all(
            c.lower > least for c in decision.candidates.values()
        )
        if not (decision.released or worse or self._is_last(labelling.round)):
            size = min(self.rounds.size(labelling.round + 1), self.sampling.pool)
            labelling = replace(labelling, undecided=True, next_size=size)
        notes = words.notes(
            labelling, math.isnan(decision.incumbent_risk), decision.released or worse
        )
        return replace(
            decision,
            seed=self.seed,
            labelling=labelling,
            notes=(*notes, *decision.notes),
            assumptions=(*decision.assumptions, *words.assumptions(self.seed, self.fresh)),
        )

    def __str__(self) -> str:
        return words.drawn(self.labelling, self.stops, self.seed, self.is_last)

    def __repr__(self) -> str:
        return f"Selection(rows={len(self.rows)}, round={self.round}, seed={self.seed})"
