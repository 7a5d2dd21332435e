"""Finding the logs under a path, and choosing their tasks."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from riskcert.core.errors import InputError
from riskcert.io.harness import inspect_ai, lm_eval, promptfoo
from riskcert.io.harness.log import TaskLog, json_lines, read_json, understood


class NoLogs(InputError):
    """A path holds nothing that a harness wrote. It may still be a table."""


def find_logs(address: str | os.PathLike[str]) -> list[TaskLog]:
    """The logs in a file or anywhere below a folder. "FILE:NAME" is one column of promptfoo's."""
    address = os.fspath(address)
    splits = [len(address), *(at for at, mark in enumerate(address) if mark == ":")]
    end = next((at for at in splits if os.path.exists(address[:at])), None)
    if end is None:
        raise NoLogs(f"There is no file or folder {address}.", where=address)
    path, column = Path(address[:end]), address[end + 1 :]
    logs = _in_folder(path) if path.is_dir() else _in_file(path)
    if not logs:
        raise NoLogs(
            f"{path} holds no log of lm-evaluation-harness, Inspect or promptfoo.",
            "Name the folder or the file that the harness wrote. lm-evaluation-harness needs "
            "--log_samples, and promptfoo an output file in JSON.",
            "For a table of scores, use riskcert gate, or give riskcert rank a `metric`.",
            where=str(path),
        )
    named = [log for at, log in enumerate(logs) if column in ("", log.name, str(at))]
    if not named:
        raise InputError(
            f"{path} has no results of {column!r}.", f"Name one of these: {_addresses(logs)}."
        )
    return named


def _in_file(path: Path) -> list[TaskLog]:
    with understood(path):
        if path.suffix == ".eval":
            return [inspect_ai.log_of(path)]
        if path.suffix == ".jsonl":
            first = next(json_lines(path), None)
            if promptfoo.is_row(first):
                return promptfoo.logs_of(path, json_lines(path))
            is_samples = isinstance(first, dict) and "doc_id" in first
            return [lm_eval.log_of_samples(path)] if is_samples else []
        record = read_json(path) if path.suffix == ".json" else {}
        if inspect_ai.is_log(record):
            return [inspect_ai.log_of(path, record)]
        if lm_eval.is_results(record):
            return lm_eval.logs_of_results(path, record)
        return promptfoo.logs_of(path, promptfoo.rows_of(record) or ())


def _in_folder(folder: Path) -> list[TaskLog]:
    found = sorted(folder.rglob("*"), key=lambda path: (path.suffix == ".jsonl", path))
    logs: list[TaskLog] = []
    claimed: set[Path] = set()  # A file of results claims its files of samples.
    for path in found:
        hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
        if path not in claimed and not hidden and path.is_file():
            new = _in_file(path)
            claimed.update(file for log in new for file in log.files)
            logs += new
    return logs


def with_tasks(logs: Sequence[TaskLog], tasks: Sequence[str]) -> list[TaskLog]:
    """The logs of some tasks, each given by its name, its group's name or a pattern."""
    return [log for log in logs if not tasks or any(is_of_task(log, task) for task in tasks)]


def is_of_task(log: TaskLog, task: str) -> bool:
    return any(name == task or fnmatchcase(name, task) for name in (log.task, *log.groups))


def by_model(logs: Iterable[TaskLog]) -> list[list[TaskLog]]:
    models = defaultdict(list)
    for log in logs:
        models[log.name, log.setup].append(log)
    return list(models.values())


def one_run(logs: Sequence[TaskLog], name: str) -> dict[str, TaskLog]:
    """The log of each task, provided that they are of one model and no task was run twice."""
    run = {log.task: log for log in logs}
    if len(run) < len(logs) or len(by_model(logs)) > 1:
        raise InputError(
            f"There are several runs for {name}: different models, or a task that was run twice.",
            f"Name one of these: {_addresses(logs)}.",
            where=name,
        )
    return run


def _addresses(logs: Iterable[TaskLog]) -> str:
    return listed(log.address for log in logs)


def listed(names: Iterable[str], most: int = 30) -> str:
    """Distinct names for a message, with a count in place of the end of a long list."""
    names = list(dict.fromkeys(names))
    more = len(names) - most
    return ", ".join(names[:most]) + f" and {more:,} more" * (more > 0)
