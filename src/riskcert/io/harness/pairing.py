"""Pairing the samples of several runs by item, and reducing each item's repeats to one value."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np

from riskcert.core.errors import AssumptionError, InputError
from riskcert.core.types import Floats, Ints
from riskcert.io.harness.log import Samples, Scale
from riskcert.metrics.repeats import pass_at_k
from riskcert.report.phrases import counted

CHANGED_ITEMS = "changed-items"
_WORST = "Use `missing` worst, which counts each such score as the worst case for the claim."


@dataclass(frozen=True, kw_only=True)
class LogOptions:
    """What the user chose of the logs, and said about the score in place of them.

    A score that is `mentioned` in a requirement is chosen unless `scores` chooses.
    """

    tasks: Sequence[str] = ()
    scores: Sequence[str] = ()
    mentioned: Sequence[str] = ()
    filters: Sequence[str] = ()
    missing: str = "error"
    metric: str | None = None
    support: Sequence[float] | None = None
    pass_at: int | None = None
    accept: Collection[str] = ()


class Pairing:
    """Numbers the items of all the runs, and finds each run's samples among them."""

    def __init__(
        self,
        samples: Mapping[str, Mapping[str, Samples]],
        tasks: Sequence[str],
        scale: Scale,
        choice: LogOptions,
    ) -> None:
        self.scale, self.choice = scale, choice
        self.ids: list[str] = []
        self.tasks: list[str] = []
        self.notes = [note for run in samples.values() for s in run.values() for note in s.notes]
        places: dict[str, list[int]] = {name: [] for name in samples}
        for task in tasks:
            of_task = {name: run[task].items for name, run in samples.items() if task in run}
            # Sorted, so that neither a ledger nor rounding can see the order of the logs.
            items = sorted(set().union(*of_task.values()))
            number = dict(zip(items, range(len(self.ids), len(self.ids) + len(items)), strict=True))
            self.ids += items
            self.tasks += [task] * len(items)
            for name, each in of_task.items():
                places[name] += map(number.__getitem__, each)
        self.places = {name: np.array(each, dtype=np.intp) for name, each in places.items()}
        self.runs = {name: [run[t] for t in tasks if t in run] for name, run in samples.items()}
        self.per, self.target = self._shared("per"), self._shared("target")
        self.contents = self._shared("contents")
        for name in samples:
            self._check(name)

    def _joined(self, name: str, field: str) -> Any:
        kind = object if field == "contents" else float
        parts = [np.array(getattr(samples, field), dtype=kind) for samples in self.runs[name]]
        return np.concatenate([np.empty(0, kind), *parts])

    def _where(self, place: int) -> str:
        return f"item {self.ids[place][:80]} of {self.tasks[place]}"

    def _shared(self, field: str) -> Any:
        """What the logs say about each item itself, which must be the same in all of them."""
        if any(getattr(samples, field) is None for run in self.runs.values() for samples in run):
            return None
        given = {name: self._joined(name, field) for name in self.runs}
        blank = "" if field == "contents" else np.inf
        shared = np.full(len(self.ids), blank, dtype=object if field == "contents" else float)
        for name, values in reversed(given.items()):
            shared[self.places[name][values != blank]] = values[values != blank]
        for name, values in given.items():
            changed = np.unique(
                self.places[name][(shared[self.places[name]] != values) & (values != blank)]
            )
            if changed.size and not (field == "contents" and CHANGED_ITEMS in self.choice.accept):
                raise InputError(
                    f"{changed.size:,} items of {name} are not the items that another run has "
                    f"under the same ids (the first is {self._where(changed[0])}). The data set "
                    "may have changed, or have been shuffled before it was numbered.",
                    "Run every model on the same version of the task, with the same seed.",
                    f"If only their wording differs, use `accept` {CHANGED_ITEMS}."
                    * (field == "contents"),
                    where=self._where(changed[0]),
                    check=CHANGED_ITEMS,
                )
        return shared

    def _check(self, name: str) -> None:
        values, places = self._joined(name, "values"), self.places[name]
        repeats = np.bincount(places, minlength=len(self.ids))
        if self.scale.support and self.per is None:
            low, high = self.scale.support
            if (outside := np.flatnonzero((values < low - 1e-9) | (values > high + 1e-9))).size:
                where = self._where(places[outside[0]])
                raise AssumptionError(
                    f"{name} scores {values[outside[0]]:g} on {where}, which is outside the range "
                    f"from {low:g} to {high:g}.",
                    "If that is a real score, and not a mark of failure, declare the scorer's "
                    "whole range with `support`. Do not take it from these logs.",
                    where=where,
                )
        absent, failed = np.flatnonzero(repeats == 0), places[np.isnan(values)]
        faults = {
            f"The run of {name} lacks {counted(absent.size, 'item')} of another run": absent,
            f"{counted(failed.size, 'sample')} failed in the run of {name}": failed,
        }
        for fault, at in faults.items():
            if at.size and self.choice.missing == "error":
                raise InputError(
                    f"{fault} (first: {self._where(at[0])}). Leaving such items out could favour "
                    "either model.",
                    "Run them again, so that every model has a score on every item.",
                    _WORST,
                    where=self._where(at[0]),
                )
            if at.size:
                self.notes.append(
                    f"{fault}. A missing score counts as the worst case for each claim, and the "
                    "figures here are those of that case."
                )
        if repeats.max(initial=0) > 1:
            low, high = repeats[repeats > 0].min(), repeats.max()
            times = f"{low} to {high}" if low < high else high
            self.notes.append(f"Each item was run {times} times, and counts once.")

    def values(self, name: str, best: int) -> Floats:
        """A model's value on each item, with what is missing at its worst or at its best."""
        values, places = self._joined(name, "values"), self.places[name]
        repeats = np.bincount(places, minlength=len(self.ids))
        fill = np.zeros(len(self.ids))
        if np.isnan(values).any() or not repeats.all():
            fill = self._extreme(best)
            values = np.where(np.isnan(values), fill[places], values)
        if self.scale.support and self.per is None:
            values = np.clip(values, *self.scale.support)  # Only rounding has left the range.
        if self.choice.pass_at:
            ran = repeats > 0
            passed = np.bincount(places, values >= 1, len(self.ids))
            fill[ran] = pass_at_k(repeats[ran], passed[ran], self.choice.pass_at)
            return fill
        means = np.bincount(places, values, len(self.ids)) / np.maximum(repeats, 1)
        means = np.clip(means, values.min(initial=np.inf), values.max(initial=-np.inf))
        return np.where(repeats > 0, means, fill)

    def _extreme(self, best: int) -> Floats:
        if self.target is not None:
            return self.target if best else 1 - self.target
        support = self.scale.support
        end = support[best if self.scale.metric == "score" else 1 - best] if support else np.inf
        if not np.isfinite(end):
            raise AssumptionError(
                "Some scores are missing, and a score with no known range has no worst case.",
                "Run the missing samples again.",
                "Declare the range of the score with `support`.",
            )
        return np.full(len(self.ids), float(end))

    def questions(self) -> Ints:
        """Numbers that are equal for items of one cluster, or that put the same question."""
        keys = [content or place for place, content in enumerate(self.contents)]
        for name, run in self.runs.items():
            starts = accumulate((len(samples.items) for samples in run), initial=0)
            for start, samples in zip(starts, run, strict=False):
                for place, cluster in zip(
                    self.places[name][start:], samples.clusters, strict=False
                ):
                    keys[place] = f"{self.tasks[place]} {cluster}" if cluster else keys[place]
        # Items that share a question stay together, in the cluster of the first of them.
        first: dict[str | int, str | int] = {}
        numbers: dict[str | int, int] = {}
        keys = [
            first.setdefault(c, k) if c else k for c, k in zip(self.contents, keys, strict=True)
        ]
        return np.array([numbers.setdefault(key, len(numbers)) for key in keys], dtype=np.intp)
