"""The runs' scores side by side: one row for each item, whatever its number of repeats."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from riskcert.core.arguments import as_interval
from riskcert.core.errors import AssumptionError, InputError
from riskcert.core.types import Floats, Ints
from riskcert.io.harness.choices import chosen_filters, chosen_scores, chosen_tasks
from riskcert.io.harness.log import SHARE, Log, Samples, Scale, understood
from riskcert.io.harness.runs import listed
from riskcert.metrics.repeats import pass_at_k
from riskcert.report.phrases import counted

CHANGED_ITEMS = "changed-items"
_WORST = "Use `missing` worst, which counts each such score as the worst case for the claim."


@dataclass(frozen=True, kw_only=True)
class Choice:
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


@dataclass(frozen=True, kw_only=True)
class Items:
    """Each model's value on each item.

    `worst` and `best` differ only where a score is missing. Items with the same number in
    `questions` put the same question to the model, so they are not independent.
    """

    ids: Sequence[str]
    tasks: Sequence[str]
    questions: Ints
    worst: Mapping[str, Floats]
    best: Mapping[str, Floats]
    per: Floats | None
    target: Floats | None
    title: str
    scores: Sequence[str]
    scale: Scale
    notes: Sequence[str]


def read_items(found: Mapping[str, Sequence[Log]], choice: Choice) -> Items:
    """The chosen score of every model, paired by task and item."""
    if choice.missing not in ("error", "worst"):
        raise InputError(f"`missing` must be error or worst, not {choice.missing!r}.")
    runs = chosen_tasks(found, choice.tasks)
    tasks = sorted({task for run in runs.values() for task in run})
    for name, run in runs.items():
        if choice.missing == "error" and (lacking := [t for t in tasks if t not in run]):
            shared = [task for task in tasks if all(task in each for each in runs.values())]
            raise InputError(
                f"The runs differ in their tasks: {name} lacks {listed(lacking)}.",
                "Run the same tasks for every model.",
                f"Choose `tasks` that all have: {listed(shared)}." * bool(shared),
            )
    logs = {task: [run[task] for run in runs.values() if task in run] for task in tasks}
    scores = chosen_scores(logs, choice.scores, choice.mentioned)
    names = list(dict.fromkeys(scores.values()))
    if f"pass@{choice.pass_at}" in names:  # The harness has estimated it already.
        choice = replace(choice, pass_at=None)
    # pass@k is itself a way to combine epochs, so it needs them as they were logged.
    unreduced = choice.pass_at and all(each[0].has_filter("mean") for each in logs.values())
    filters = chosen_filters(logs, ["mean"] if unreduced else choice.filters)
    samples = {
        name: {task: _samples(log, scores[task], filters[task]) for task, log in run.items()}
        for name, run in runs.items()
    }
    pairing = _Pairing(samples, tasks, _scale(samples, names, choice), choice)
    for task, count in Counter(pairing.tasks).items():
        if short := [log for log in logs[task] if log.expected > count]:
            raise InputError(
                f"{short[0].files[0]} holds {count:,} of the {short[0].expected:,} items that "
                "its run scored.",
                "Copy the file again, or run the evaluation again.",
            )
    worst, best = ({name: pairing.values(name, side) for name in runs} for side in (0, 1))
    return Items(
        ids=pairing.ids,
        tasks=pairing.tasks,
        questions=pairing.questions(),
        worst=worst,
        best=best,
        per=pairing.per,
        target=pairing.target,
        title=_title(names, filters.values(), choice.pass_at),
        scores=[] if choice.pass_at else names,
        scale=pairing.scale,
        notes=list(dict.fromkeys(pairing.notes)),
    )


def _title(scores: Sequence[str], filters: Iterable[str], pass_at: int | None) -> str:
    ways = [name for name in dict.fromkeys(filters) if name not in ("none", "mean")]
    title = f"pass@{pass_at}" if pass_at else " or ".join(scores)
    return f"{title} ({', '.join(ways)})" if ways else title


def _samples(log: Log, score: str, filter: str) -> Samples:
    if score not in log.scores() and log.scores():
        raise InputError(f"{log.address} has no score {score} for {log.task}, as other runs do.")
    if not log.has_filter(filter):
        raise InputError(f"{log.address} has no filter {filter} for {log.task}, as other runs do.")
    with understood(log.files[0]):
        return log.samples(score, filter)


def _scale(
    samples: Mapping[str, Mapping[str, Samples]], names: Sequence[str], choice: Choice
) -> Scale:
    """The one scale of all the tasks' scores, with what the user declared in place of the logs."""
    every = [each for run in samples.values() for each in run.values()]
    title = " and ".join(names)
    for task in {task for run in samples.values() for task in run}:
        if len(ways := {run[task].reducer for run in samples.values() if task in run}) > 1:
            raise InputError(
                f"The runs combine the epochs of {task} differently: {listed(sorted(ways))}.",
                "Take the mean of the epochs, with `filter` mean.",
                "Run every model with the same number of epochs.",
            )
    if len({(each.scale.metric, each.per is None) for each in every}) > 1:
        raise InputError(
            f"The tasks' scores ({title}) differ in direction or in kind, so they have no average.",
            "Choose `tasks` of one kind.",
        )
    metric = every[0].scale.metric
    if choice.metric and metric not in (None, "score", "loss", choice.metric):
        raise InputError(f"The score {title} is a {metric}, so `metric` cannot be {choice.metric}.")
    if not (metric := choice.metric or metric):
        raise InputError(
            f"The logs do not say whether a higher {title} is better.",
            "If it is, give `metric` score.",
            "If a lower one is, give `metric` loss.",
        )
    supports = {each.scale.support for each in every}
    support: Any = choice.support or (supports.pop() if len(supports) == 1 else None)
    if choice.pass_at and (metric != "score" or tuple(support or ()) != SHARE.support):
        raise InputError(
            f"pass@k needs a score from 0 to 1, where 1 is a pass. {title} is not one."
        )
    return Scale(metric, support and as_interval(support, "`support`"))


class _Pairing:
    """Numbers the items of all the runs, and finds each run's samples among them."""

    def __init__(
        self,
        samples: Mapping[str, Mapping[str, Samples]],
        tasks: Sequence[str],
        scale: Scale,
        choice: Choice,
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
        numbers: dict[str | int, int] = {}
        keys = (content or place for place, content in enumerate(self.contents))
        return np.array([numbers.setdefault(key, len(numbers)) for key in keys], dtype=np.intp)
