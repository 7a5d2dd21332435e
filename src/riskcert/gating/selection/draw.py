"""The passes over a pool that draw units for labelling. See docs/proofs/select.md.

Each unit gets a uniform number from the seed and its place in the pool. Its key is that number
over its priority, and the smallest keys are drawn. Only the best keys so far are held in memory.
"""

import operator
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from riskcert.bounds.summary import Summary
from riskcert.core.errors import InputError
from riskcert.core.types import Floats, Ints
from riskcert.data.hashing import GOLDEN, scramble
from riskcert.data.rows import RowReader, Rows
from riskcert.data.table import Chunk, Request, Table
from riskcert.data.units import check_slice_count, whole
from riskcert.gating.measure import GuardLimits
from riskcert.gating.policy import Policy
from riskcert.gating.selection.metric import judged_values
from riskcert.gating.selection.policy import meaning_of
from riskcert.gating.selection.pool import pool_reader
from riskcert.gating.selection.priorities import (
    FLOOR,
    Interest,
    Priorities,
    needs_survey,
    unit_priorities,
)
from riskcert.gating.selection.reading import subset
from riskcert.gating.selection.sampling import Sampling, judged_key
from riskcert.gating.selection.terms import Combination
from riskcert.metrics.predictions import Predictions
from riskcert.metrics.setup import Mixture

SET_ASIDE = 1 / 16
"""The part of the pool that sets the guard's limits and the metrics' scales, if any are needed."""

Arrays = Mapping[str, NDArray[Any]]


@dataclass(frozen=True)
class Drawn:
    """The units with the smallest keys, and what is kept of all the others.

    `units` holds each one's "key", "priority" and "first" position, and `guesses` a judge's values
    on them. `places` holds the "position" of each of their rows and the "first" of its unit, and
    `cells` those rows' columns.
    """

    keep: int
    units: Arrays
    guesses: Arrays
    places: Arrays
    cells: Arrays
    judged: Mapping[str, Summary] = field(default_factory=dict)
    slices: Mapping[str, frozenset[str]] = field(default_factory=dict)
    counts: Floats = field(default_factory=lambda: np.zeros(3))
    """The units that take part, all units, all rows, and the rows beyond each guard's limit."""

    def __add__(self, other: "Drawn") -> "Drawn":
        def both(part: str) -> Arrays:
            ours, theirs = getattr(self, part), getattr(other, part)
            return {name: np.concatenate([ours[name], theirs[name]]) for name in ours}

        slices = {name: values | other.slices[name] for name, values in self.slices.items()}
        check_slice_count(sum(map(len, slices.values())))
        judged = {key: each + other.judged[key] for key, each in self.judged.items()}
        parts = map(both, ("units", "guesses", "places", "cells"))
        merged = Drawn(self.keep, *parts, judged, slices, self.counts + other.counts)  # type: ignore[arg-type, call-arg]
        return merged.least(self.keep) if len(merged.units["key"]) > 2 * self.keep else merged

    def least(self, count: int) -> "Drawn":
        """That many units with the smallest keys, in order, or all that can be drawn."""
        keys = self.units["key"]
        order = np.argpartition(keys, count)[:count] if count < len(keys) else np.arange(len(keys))
        order = order[np.lexsort((self.units["first"][order], keys[order]))]
        order = order[np.isfinite(keys[order])]
        judged = {
            key: self.judged[key] + Summary.of(np.delete(values, order))
            for key, values in self.guesses.items()
        }
        firsts, places = self.units["first"][order], self.places
        rows = np.flatnonzero(np.isin(places["first"], firsts))
        by_first = np.argsort(firsts)
        ranks = by_first[np.searchsorted(firsts, places["first"][rows], sorter=by_first)]
        rows = rows[np.lexsort((places["position"][rows], ranks))]
        return replace(
            self,
            units=_at(self.units, order),
            guesses=_at(self.guesses, order),
            places=_at(places, rows),
            cells=_at(self.cells, rows),
            judged=judged,
        )


@dataclass(frozen=True, kw_only=True)
class Draw:
    """One draw from one pool. `stream` is a random 64-bit number."""

    policy: Policy
    interests: Mapping[str, Interest]
    stream: int
    steer: bool = False
    priorities: Priorities | None = None
    limits: Mapping[int, float] = field(default_factory=dict)
    set_aside: float = 0.0
    keep: int = 0

    def designed(self, table: Table) -> "Draw":
        """The draw with its priorities, which may need a first pass over the pool."""
        interests = self.interests
        if not any(each.terms.varies for each in interests.values()):
            return self
        draw, means, limits = self, np.ones((len(interests), 2)), np.zeros(0)
        if needs_survey(interests):
            draw = replace(self, set_aside=SET_ASIDE)
            request = self.request("Surveying the pool")
            count, totals, limits = table.fold(request, draw._survey, _merged_surveys)
            means = totals / max(count, 1)
        scales = {
            name: each.scales(*pair)
            for (name, each), pair in zip(interests.items(), means.tolist(), strict=True)
        }
        limits_by_index = dict(enumerate(limits.tolist()))
        return replace(draw, priorities=Priorities(interests, scales), limits=limits_by_index)

    def take(self, table: Table, count: int) -> tuple[Drawn, Sampling]:
        """The `count` units to label, or as many as can be drawn."""
        summarize = replace(self, keep=count + 1)
        found = table.fold(self.request("Drawing the rows"), summarize, operator.add)
        found = found.least(count + 1)
        keys, drawn = found.units["key"], found.least(count)
        pool, units, rows, *beyond = found.counts.tolist()
        # Under steering, the unit whose key is the cutoff has another law than those above it.
        judged = found.judged if self.steer else drawn.judged
        return drawn, Sampling(
            pool=round(pool),
            set_aside=round(units - pool),
            drawn=min(len(keys), count),
            cutoff=float(keys[count]) if len(keys) > count else np.inf,
            covers=self.priorities.covers if self.priorities else {},
            steered_by=self.policy.main.name if self.steer else None,
            judged=judged,
            limits=self.limits,
            reading=meaning_of(self.policy),
            fallback_shares={index: each / max(rows, 1) for index, each in enumerate(beyond)},
            slices={name: sorted(values) for name, values in found.slices.items()},
        )

    @cached_property
    def reader(self) -> RowReader:
        return pool_reader(self.policy)

    def request(self, stage: str) -> Request:
        request = self.reader.request(stage, slices=True)
        numbers = tuple(name for name in request.numbers if name not in self._unscored)
        return replace(request, numbers=numbers)

    def __call__(self, chunk: Chunk) -> Drawn:
        positions, firsts, uniforms = self._uniforms(chunk)
        rows = self._rows(chunk, len(positions))
        taking_part = uniforms >= self.set_aside
        if self.set_aside:
            uniforms = np.where(taking_part, (uniforms - SET_ASIDE) / (1 - SET_ASIDE), np.inf)
        predictions = Predictions(rows, self.policy.setup, self.limits, fixed=True)
        beyond = [
            np.count_nonzero(predictions.max_change(i) > top) for i, top in self.limits.items()
        ]
        counts = np.array(
            [np.count_nonzero(taking_part), len(uniforms), len(positions), *beyond], dtype=float
        )
        slices = {name: frozenset(labels.levels) for name, labels in rows.slices.items()}

        guesses, priorities = self._guesses(rows), np.ones(len(uniforms))
        if self.steer:
            priorities += self._steering(guesses)
        if self.priorities:  # Most units are ruled out by a quick lower limit on their priority.
            keys = _keys(uniforms, self._of_units(predictions, least=True))
            last = np.partition(keys, self.keep)[self.keep] if self.keep < len(keys) else np.inf
            hopeful = np.isfinite(keys) & (keys * FLOOR <= last)
            of_rows = hopeful if chunk.groups is None else hopeful[chunk.groups]
            chunk, positions = subset(chunk, of_rows), positions[of_rows]
            firsts, uniforms, priorities = firsts[hopeful], uniforms[hopeful], priorities[hopeful]
            if len(positions):
                rows = self.reader.rows(chunk)
                priorities = self._of_units(Predictions(rows, self.policy.setup, self.limits, True))
        cells = {name: c.texts() for name, c in chunk.labels.items()}
        return Drawn(
            self.keep,
            {"key": _keys(uniforms, priorities), "priority": priorities, "first": firsts},
            guesses,
            {
                "position": positions,
                "first": firsts if chunk.groups is None else firsts[chunk.groups],
            },
            cells | dict(chunk.numbers),
            {key: Summary.of(np.zeros(0)) for key in guesses},
            slices,
            counts,
        ).least(self.keep)

    @cached_property
    def _unscored(self) -> tuple[str, ...]:
        """Columns of per-item scores, which the pool does not have yet."""
        columns = self.policy.columns
        return columns.models if columns.target is None and not columns.proxies else ()

    def _rows(self, chunk: Chunk, count: int) -> Rows:
        allowed = self.reader.needs.predictions & self.reader.needs.domain
        stand_in = np.broadcast_to(np.clip(0.0, *allowed), count)
        numbers = dict.fromkeys(self._unscored, stand_in) | dict(chunk.numbers)
        return self.reader.rows(replace(chunk, numbers=numbers))

    def _uniforms(self, chunk: Chunk) -> tuple[Ints, Ints, Floats]:
        """Each row's position, and each unit's first position and uniform number."""
        if chunk.positions is None:
            raise InputError("This table cannot tell where its rows are.", "Give arrays or files.")
        positions = firsts = chunk.positions()
        if chunk.groups is not None:
            firsts = np.full(int(chunk.groups.max()) + 1, np.iinfo(np.intp).max)
            np.minimum.at(firsts, chunk.groups, positions)
        return positions, firsts, uniforms_at(firsts, self.stream)

    def _of_units(self, predictions: Predictions, least: bool = False) -> Floats:
        assert self.priorities
        units = whole(predictions.rows, self.policy.setup.pooled)
        by_row = self.priorities.of_rows(predictions, least)
        return unit_priorities(by_row, units, bool(self.policy.columns.slices))

    def _guesses(self, rows: Rows) -> dict[str, Floats]:
        return {
            key: values
            for each in self.interests.values()
            for index in range(len(rows.candidates) * bool(self.policy.columns.proxies))
            for key, values in judged_values(each.terms, rows, None, index, each.criteria).items()
        }

    def _steering(self, guesses: Arrays) -> Floats:
        """The largest change that the judge sees in each unit, as a share of the most possible."""
        name, count = self.policy.main.name, len(self.policy.columns.candidates)
        most = self.interests[name].terms.most(Combination(1.0), Mixture({0: 1.0}))
        changes = [np.abs(guesses[judged_key(name, index, 1.0)]) for index in range(count)]
        return np.max(changes, axis=0) / most

    def _survey(self, chunk: Chunk) -> tuple[int, Floats, Floats]:
        """On the units that are set aside: their rows, each metric's totals, the guard's limits."""
        aside, setup = self._uniforms(chunk)[2] < SET_ASIDE, self.policy.setup
        if not aside.any():
            guarded = len(self.policy.columns.candidates) * bool(setup.guard)
            return 0, np.zeros((len(self.interests), 2)), np.zeros(guarded)
        rows = self.reader.rows(
            subset(chunk, aside if chunk.groups is None else aside[chunk.groups])
        )
        predictions = Predictions(rows, setup)
        totals = [
            [each.changes(predictions).sum(), each.terms.level_sizes(predictions).sum()]
            for each in self.interests.values()
        ]
        return len(rows.y), np.array(totals), GuardLimits.of(predictions).limits


def uniforms_at(positions: Ints, stream: int) -> Floats:
    """Numbers in (0, 1): the outputs of the SplitMix64 generator at these places in its stream."""
    words = scramble(positions.astype(np.uint64) * GOLDEN + np.uint64(stream))
    words >>= np.uint64(12)
    return (words.view(np.int64) + 0.5) * 2.0**-52


def _keys(uniforms: Floats, priorities: Floats) -> Floats:
    if np.isnan(priorities).any():
        raise InputError(
            "The most that a row's loss can change is not a number, so the row could not be drawn.",
            "Check the loss's `max_loss_change`, and look for huge predictions or weights.",
        )
    with np.errstate(divide="ignore", over="ignore"):
        return uniforms / np.abs(priorities)


def _at(arrays: Arrays, rows: Ints) -> Arrays:
    return {name: values[rows] for name, values in arrays.items()}


def _merged_surveys(
    first: tuple[int, Floats, Floats], second: tuple[int, Floats, Floats]
) -> tuple[int, Floats, Floats]:
    return first[0] + second[0], first[1] + second[1], np.maximum(first[2], second[2])
