"""The items of a suite as a table, with the settings that their logs imply."""

import copy
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from riskcert.core.arguments import as_texts
from riskcert.core.errors import AssumptionError, InputError
from riskcert.data.arrays import ArrayTable
from riskcert.data.columns import Columns
from riskcert.gating.requirements import Requirement
from riskcert.gating.settings import Settings
from riskcert.io.harness.items import Items, read_items
from riskcert.io.harness.log import TaskLog
from riskcert.io.harness.pairing import CHANGED_ITEMS, LogOptions
from riskcert.metrics.as_metric import as_metric
from riskcert.report import suites

R = TypeVar("R")
Address = str | os.PathLike[str]
Names = str | Sequence[str] | None

_METRIC = re.compile(r"score|loss|perplexity|f1|pass@(?P<k>[1-9]\d*)")


@dataclass(frozen=True, kw_only=True)
class Suite:
    """`settings` are the user's, completed from the logs."""

    items: Items
    settings: Settings
    macro: bool
    groups: Any
    reworded: bool

    @classmethod
    def read(
        cls,
        runs: Mapping[str, Sequence[TaskLog]],
        tasks: Names = None,
        score: Names = None,
        filter: Names = None,
        macro: bool = False,
        missing: str = "error",
        **options: Any,
    ) -> "Suite":
        """The runs' items, under the arguments of `riskcert.evals`."""
        metric, accept = options.pop("metric", None), as_texts(options.pop("accept", None))
        settings = Settings(metric="score", **options)
        if metric is not None and not (isinstance(metric, str) and _METRIC.fullmatch(metric)):
            raise InputError(
                f"For a harness's logs, `metric` is score, loss or pass@K, not {metric!r}.",
                "To choose among the scores that the logs hold, give `score`.",
            )
        if "same-model" not in accept:
            _refuse_one_run_twice(runs)
        required = [Requirement.parse(text).metric for text in settings.require]
        passes = [m["k"] for m in map(_METRIC.fullmatch, [metric or "", *required]) if m and m["k"]]
        choice = LogOptions(
            tasks=as_texts(tasks),
            scores=as_texts(score),
            mentioned=required,
            filters=as_texts(filter),
            missing=missing,
            metric=None if passes else metric,
            support=settings.support,
            pass_at=int(passes[0]) if passes else None,
            accept=accept,
        )
        items = read_items(runs, choice)
        groups, size = _groups(items, accept)
        margins = settings.margin, settings.relative_margin, settings.slice_margin
        is_main = metric or not required or margins != (0, None, None)
        settings = replace(
            _with_metric(settings, items, required, bool(is_main)),
            support=items.scale.support,
            average="rows" if size else None,
            max_group_size=size and (settings.max_group_size or size),
            accept=[name for name in accept if name != CHANGED_ITEMS],
        )
        _refuse_unknown_range(items, settings)
        stratified = macro and len(set(items.tasks)) > 1 and not _share_questions(items, groups)
        return cls(
            items=items,
            settings=settings,
            macro=stratified,
            groups=groups,
            reworded=CHANGED_ITEMS in accept,
        )

    def table(self, models: Mapping[str, Any], **others: Any) -> ArrayTable:
        """The items with these columns of values."""
        items = self.items
        shared = {"task": np.array(items.tasks), "question": self.groups, "length": items.per}
        shared |= {"label": items.target, **others}
        return ArrayTable({k: v for k, v in shared.items() if v is not None} | dict(models))

    def columns(self, incumbent: str, candidates: Mapping[str, str], sliced: bool) -> Columns:
        items = self.items
        return Columns(
            target=None if items.target is None else "label",
            incumbent=incumbent,
            candidates=candidates,
            group=None if self.groups is None else "question",
            slices={"task": "task"} if sliced else {},
            per=None if items.per is None else "length",
            strata="task" if self.macro else None,
        )

    def explained(self, result: R, columns: Columns) -> R:
        """A decision or a ranking, with what was read and what its population is."""
        items, described = self.items, vars(result)
        tasks, shared = list(dict.fromkeys(items.tasks)), self.groups is not None
        read = suites.what_was_read(items.title, len(items.ids), tasks, self.macro)
        # A gate's first assumptions are about its columns, which the user has never seen.
        about_columns = 1 + bool(columns.strata) + bool(columns.per)
        assumed = [
            *suites.population(len(tasks), self.macro, shared, self.reworded),
            suites.direction(items.title, items.scale.metric in ("score", "f1")),
            *described["assumptions"][about_columns:],
        ]
        notes = (read, *items.notes, *described["notes"])
        worded: dict[str, Any] = {"assumptions": tuple(assumed), "notes": notes}
        worded |= {"quantity": "macro-average " * self.macro + items.title}
        return replace(result, **worded)  # type: ignore[type-var]


def run_names(addresses: Sequence[Address]) -> list[str]:
    """Each run's file or folder, with as many of its parents as tell the runs apart."""
    paths = [Path(os.path.abspath(address)) for address in addresses]
    ends = (path.suffix in (".eval", ".json", ".jsonl") for path in paths)
    paths = [path.with_suffix("") if end else path for path, end in zip(paths, ends, strict=True)]
    for depth in range(1, 1 + max(len(path.parts) for path in paths)):
        names = ["/".join(path.parts[-depth:]) for path in paths]
        if len(set(names)) == len(names):
            return names
    counts = Counter(map(str, addresses))
    return [f"{a}#{at}" if counts[str(a)] > 1 else str(a) for at, a in enumerate(addresses)]


def _refuse_one_run_twice(runs: Mapping[str, Iterable[TaskLog]]) -> None:
    owners: dict[tuple[str, str], str] = {}
    for name, logs in runs.items():
        for log in logs:
            if (
                owner := owners.setdefault((os.path.realpath(log.files[0]), log.name), name)
            ) != name:
                raise InputError(
                    f"{log.address} is given for both {owner} and {name}.",
                    "Name a different run for each model. For one column of promptfoo's output, "
                    "write FILE:PROVIDER, or FILE:NUMBER counting from 0.",
                    check="same-model",
                )


def _with_metric(
    settings: Settings, items: Items, required: Sequence[str], is_main: bool
) -> Settings:
    """A requirement may call the score by its name in the logs, or just "score"."""
    metric = copy.copy(as_metric(str(items.scale.metric)))
    metric.title = items.title
    names = [items.title, *items.scores, *(s.rpartition(".")[2] for s in items.scores)]
    named = dict.fromkeys([*names, str(items.scale.metric), "score"], metric)
    if others := [name for name in required if name not in named]:
        raise InputError(
            f"A requirement names {others[0]}, but the score that is compared is {items.title}.",
            "Compare one score at a time. If a release needs all of them, each may use the whole "
            "`alpha`.",
        )
    return replace(settings, metric=items.title if is_main else None, named=named)


def _refuse_unknown_range(items: Items, settings: Settings) -> None:
    if not (settings.support or settings.trim or settings.max_change or items.target is not None):
        raise AssumptionError(*suites.unknown_range(items.title, items.per is not None))


def _groups(items: Items, accept: Sequence[str]) -> tuple[Any, int | None]:
    """Related items form a group. The largest size is given if the groups differ in it."""
    sizes = np.bincount(items.questions)
    if sizes.max() == 1 or "dependence" in accept:
        return None, None
    first = np.unique(items.questions, return_index=True)[1]
    largest = None if sizes.min() == sizes.max() else int(sizes.max())
    return np.array(item_keys(items))[first][items.questions], largest


def _share_questions(items: Items, groups: Any) -> bool:
    """Such tasks cannot be strata. If they are of one size, pooling weighs them equally anyway."""
    owners: dict[str, str] = {}
    members = () if groups is None else zip(groups, items.tasks, strict=True)
    pairs = [(owners[g], task) for g, task in members if owners.setdefault(g, task) != task]
    if pairs and len(set(Counter(items.tasks).values())) > 1:
        raise InputError(
            f"The tasks {pairs[0][0]} and {pairs[0][1]} put some of the same questions, so they "
            "are not independent, as a macro average needs them to be.",
            "Keep one of those tasks, with `tasks`.",
            "Pool the tasks, without `macro`. Each shared question then counts as one draw.",
            check="dependence",
        )
    return bool(pairs)


def item_keys(items: Items) -> list[str]:
    return [f"{task}/{item}" for task, item in zip(items.tasks, items.ids, strict=True)]
