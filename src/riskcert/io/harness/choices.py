"""Choosing the tasks, the score and the filter. Where there are several, the user must choose."""

from collections.abc import Iterable, Mapping, Sequence

from riskcert.core.errors import InputError
from riskcert.io.harness.log import TaskLog
from riskcert.io.harness.runs import is_of_task, listed, one_run, with_tasks

Runs = Mapping[str, Mapping[str, TaskLog]]
"""Each model's log of each task."""


def chosen_tasks(found: Mapping[str, Sequence[TaskLog]], tasks: Sequence[str]) -> Runs:
    everything = [log for logs in found.values() for log in logs]
    for task in tasks:
        if not any(is_of_task(log, task) for log in everything):
            names = [name for log in everything for name in (*log.groups[::-1], log.task)]
            raise InputError(
                f"No run has the task {task!r}.", f"Choose `tasks` from: {listed(names)}."
            )
    return {name: one_run(with_tasks(logs, tasks), name) for name, logs in found.items()}


def chosen_scores(
    logs: Mapping[str, Sequence[TaskLog]], wanted: Sequence[str], mentioned: Sequence[str]
) -> dict[str, str]:
    """Each task's score: the first of `wanted` that it has, or else the only one there is."""
    offered = {task: _union(log.scores() for log in each) for task, each in logs.items()}
    if empty := [task for task, scores in offered.items() if not scores]:
        raise InputError(
            f"No scores were logged for {listed(empty)}.",
            "Score the run, and log its samples.",
            "Choose the other `tasks`." * (len(empty) < len(logs)),
        )
    every = _union(offered.values())
    wanted = wanted or [name for name in mentioned if name in every][:1]
    if not wanted and len(every) > 1:
        raise InputError(
            f"The logs hold several scores: {_by_task(offered)}.",
            "Choose one with `score`, before you look at the results.",
        )
    wanted = [_full_name(name, every, offered) for name in wanted] or every
    chosen = {task: [s for s in wanted if s in scores] for task, scores in offered.items()}
    if lacking := {task: offered[task] for task, scores in chosen.items() if not scores}:
        raise InputError(
            f"Some tasks have no score {' or '.join(wanted)}. They have: {_by_task(lacking)}.",
            f"Choose the `tasks` that have it: {listed(t for t in logs if t not in lacking)}.",
            "Give a `score` for each kind of task. A task takes the first one that it has.",
        )
    return {task: scores[0] for task, scores in chosen.items()}


def _full_name(name: str, every: Sequence[str], offered: Mapping[str, Sequence[str]]) -> str:
    """A key of a dictionary of scores may go without its scorer's name."""
    matches = [name] if name in every else [s for s in every if s.endswith(f".{name}")]
    if len(matches) != 1:
        raise InputError(
            f"No one score is called {name!r}.", f"Choose a `score` from: {_by_task(offered)}."
        )
    return matches[0]


def chosen_filters(logs: Mapping[str, Sequence[TaskLog]], wanted: Sequence[str]) -> dict[str, str]:
    """Each task's filter: the first of `wanted` that it has, or else its only one."""
    offered = {task: _union(log.filters() for log in each) for task, each in logs.items()}
    usable = {t: [f for f in wanted if any(log.has_filter(f) for log in logs[t])] for t in logs}
    if unknown := [name for name in wanted if not any(name in each for each in usable.values())]:
        raise InputError(
            f"No task has the filter {unknown[0]!r}.",
            f"Choose a `filter` from: {_by_task(offered)}.",
        )
    chosen = {task: usable[task][:1] or offered[task] for task in logs}
    if several := {task: filters for task, filters in chosen.items() if len(filters) > 1}:
        raise InputError(
            f"The logs score the answers in several ways: {_by_task(several)}.",
            "Choose one with `filter`, before you look at the results.",
        )
    return {task: filters[0] for task, filters in chosen.items()}


def _union(lists: Iterable[Iterable[str]]) -> list[str]:
    return list(dict.fromkeys(name for names in lists for name in names))


def _by_task(offered: Mapping[str, Sequence[str]]) -> str:
    """The choices, with the tasks that have them unless all tasks have the same."""
    tasks: dict[str, list[str]] = {}
    for task, names in offered.items():
        tasks.setdefault(listed(names), []).append(task)
    if len(tasks) == 1 and len(offered) > 3:
        return next(iter(tasks))
    return "; ".join(f"{names} (in {listed(each, most=3)})" for names, each in tasks.items())
