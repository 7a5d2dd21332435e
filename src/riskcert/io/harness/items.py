"""The runs' scores side by side: one row for each item, whatever its number of repeats."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from riskcert.core.arguments import as_interval
from riskcert.core.errors import InputError
from riskcert.core.types import Floats, Ints
from riskcert.io.harness.choices import chosen_filters, chosen_scores, chosen_tasks
from riskcert.io.harness.log import SHARE, Samples, Scale, TaskLog, understood
from riskcert.io.harness.pairing import CHANGED_ITEMS, LogOptions, Pairing
from riskcert.io.harness.runs import listed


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


def read_items(found: Mapping[str, Sequence[TaskLog]], choice: LogOptions) -> Items:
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
    if CHANGED_ITEMS not in choice.accept:
        _refuse_other_terms(logs)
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
    pairing = Pairing(samples, tasks, _scale(samples, names, choice), choice)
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


def _refuse_other_terms(logs: Mapping[str, Sequence[TaskLog]]) -> None:
    for task, each in logs.items():
        for term in each[0].terms:
            known = [str(value) for log in each if (value := log.terms.get(term)) is not None]
            if len(set(known)) > 1:
                raise InputError(
                    f"The runs of {task} differ in its {term} ({listed(known)}), which can change "
                    "the score whatever the model is.",
                    "Run every model on the same terms.",
                    f"If that is part of what you compare, use `accept` {CHANGED_ITEMS}.",
                    check=CHANGED_ITEMS,
                )


def _title(scores: Sequence[str], filters: Iterable[str], pass_at: int | None) -> str:
    ways = [name for name in dict.fromkeys(filters) if name not in ("none", "mean")]
    title = f"pass@{pass_at}" if pass_at else " or ".join(scores)
    return f"{title} ({', '.join(ways)})" if ways else title


def _samples(log: TaskLog, score: str, filter: str) -> Samples:
    if score not in log.scores() and log.scores():
        raise InputError(f"{log.address} has no score {score} for {log.task}, as other runs do.")
    if not log.has_filter(filter):
        raise InputError(f"{log.address} has no filter {filter} for {log.task}, as other runs do.")
    with understood(log.files[0]):
        return log.samples(score, filter)


def _scale(
    samples: Mapping[str, Mapping[str, Samples]], names: Sequence[str], choice: LogOptions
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
    if choice.metric and metric not in (None, choice.metric) and not every[0].scale.assumed:
        better = "higher" if metric in ("score", "f1") else "lower"
        raise InputError(
            f"The logs define {title}, and a {better} one is better, so `metric` cannot be "
            f"{choice.metric}.",
            "Leave out `metric`.",
            "If the task is wrong about that, correct its higher_is_better."
            * (metric in ("score", "loss")),
        )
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
