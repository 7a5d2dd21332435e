"""The files that lm-evaluation-harness writes under `--log_samples`.

A run is a file of results and, with the same time in its name, a file of samples for each task.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import jiter
import numpy as np

from riskcert.core.errors import InputError
from riskcert.io.harness.log import (
    SHARE,
    Samples,
    Scale,
    TaskLog,
    json_lines,
    read_json,
    understood,
)

_TIME = r"_(?P<time>\d{4}-\d\d-\d\dT[\d.:-]+)"
SAMPLES = re.compile(rf"samples_(?P<task>.+?)(?:{_TIME})?\.jsonl")

_UNUSED = ("doc", "arguments", "resps", "filtered_resps", "metrics", "prompt_hash", "target_hash")
_NOT_SCORES = {"doc_id", "target", "filter", "doc_hash"}
_SHARES = re.compile(r"(?:^|_)(?:acc|accuracy|exact|em|f1|pass@\d+|pass_at|math_verify)(?:_|$)")
# How the harness aggregates these metrics, unless a task says otherwise.
_AGGREGATIONS = {
    "perplexity": "perplexity",
    "word_perplexity": "weighted_perplexity",
    "byte_perplexity": "weighted_perplexity",
    "bits_per_byte": "bits_per_byte",
    "brier_score": "brier_score",
}


def is_results(record: Any) -> bool:
    return isinstance(record, dict) and {"results", "versions"} <= record.keys()


def logs_of_results(path: Path, results: Mapping[str, Any]) -> list[TaskLog]:
    """A log for each task of a run, whether or not its samples are there."""
    time = re.search(_TIME + "$", path.stem)
    ending = f"{time[0] if time else ''}.jsonl"
    groups = results.get("group_subtasks", {})
    run = results.get("configs") or results["results"]  # The results list groups as well.
    tasks = [task for task in results["results"] if task in run and not groups.get(task)]
    return [_log(path.with_name(f"samples_{t}{ending}"), t, path, results, path) for t in tasks]


def log_of_samples(path: Path) -> TaskLog:
    """The log in one file of samples, with the results of its run if they lie beside it."""
    found = SAMPLES.fullmatch(path.name)
    beside = sorted(path.parent.glob(f"*_{found['time']}.json")) if found and found["time"] else []
    results = read_json(beside[0]) if beside else {}
    return _log(path, found["task"] if found else "task", path, results, *beside[:1])


def _log(path: Path, task: str, address: Path, results: Mapping[str, Any], *files: Path) -> TaskLog:
    parents = {
        member: group
        for group, members in results.get("group_subtasks", {}).items()
        for member in members
    }
    groups = [task]
    while (parent := parents.get(groups[-1], task)) not in groups:
        groups.append(parent)
    return LmEvalLog(
        address=str(address),
        files=[path, *files],
        task=task,
        name=results.get("model_name") or "",
        setup=str(results["config"].get("model_args") if "config" in results else path.parent),
        groups=groups[1:],
        expected=results.get("results", {}).get(task, {}).get("sample_len") or 0,
        terms={
            "version": results.get("versions", {}).get(task),
            "number of examples in the prompt": results.get("n-shot", {}).get(task),
        },
        results=results,
    )


@dataclass(kw_only=True)
class LmEvalLog(TaskLog):
    results: Mapping[str, Any]

    def _entry(self, section: str) -> Mapping[str, Any]:
        return self.results.get(section, {}).get(self.task) or {}

    @cached_property
    def _rows(self) -> dict[str, list[dict[str, Any]]]:
        """The rows under each filter, without their prompts and answers."""
        if not self.files[0].exists():
            raise InputError(
                f"{self.address} reports the task {self.task!r}, but its samples are not in "
                f"{self.files[0].name} beside it.",
                "Run lm-evaluation-harness with --log_samples, and keep all the files together.",
                "Choose the other tasks with `tasks`.",
            )
        rows, seen = defaultdict(list), Counter[int]()
        listed = [entry["name"] for entry in self._entry("configs").get("filter_list", ())]
        with understood(self.files[0]):
            for row in json_lines(self.files[0], jiter.from_json):
                for key in _UNUSED:
                    row.pop(key, None)
                if "filter" not in row:  # Early versions log an item once for each, unnamed.
                    row["filter"] = (listed or ["none"])[seen[row["doc_id"]]]
                    seen[row["doc_id"]] += 1
                rows[row["filter"]].append(row)
        return dict(rows)

    def filters(self) -> Sequence[str]:
        return list(self._rows)

    def scores(self) -> Sequence[str]:
        return self._scores

    @cached_property
    def _scores(self) -> Sequence[str]:
        return sorted(set().union(*chain.from_iterable(self._rows.values())) - _NOT_SCORES)

    def samples(self, score: str, filter: str) -> Samples:
        # A task may score only some of its items by a metric.
        rows = [row for row in self._rows[filter] if score in row]
        notes = []
        if others := len(self._rows[filter]) - len(rows):
            notes = [f"{others:,} items of {self.task} have no score {score}, and are left out."]
        logged = [row[score] for row in rows]
        listed = {entry["metric"]: entry for entry in self._entry("configs").get("metric_list", ())}
        how = listed.get(score, {}).get("aggregation") or _AGGREGATIONS.get(score)
        try:
            fields = self._converted(logged, score, how)
        except (TypeError, ValueError, LookupError):
            raise self._not_a_mean(score) from None
        samples = Samples(
            items=[str(row["doc_id"]) for row in rows],
            contents=[f"{r['doc_id']} {r['doc_hash']}" if "doc_hash" in r else "" for r in rows],
            notes=notes,
            **fields,
        )
        if how not in ("mean", "nanmean", *_AGGREGATIONS.values()) and samples.target is None:
            self._check_is_mean(samples, score, filter, how)
        return replace(samples, values=np.where(np.isinf(samples.values), np.nan, samples.values))

    def _converted(self, logged: Sequence[Any], score: str, how: str | None) -> dict[str, Any]:
        """The fields of `Samples` that give the harness's own figure."""
        if how in ("weighted_perplexity", "bits_per_byte"):
            likelihood, count = np.array(logged, dtype=float).T
            if how == "bits_per_byte":
                return {"values": -likelihood / math.log(2), "per": count, "scale": Scale("loss")}
            return {"values": -likelihood, "per": count, "scale": Scale("perplexity")}
        if how == "perplexity":
            return {"values": -np.array(logged, dtype=float), "scale": Scale("perplexity")}
        if how == "brier_score":
            values = np.array([_brier(*pair) for pair in logged])
            return {"values": values, "scale": Scale("loss", (0.0, 2.0))}
        higher = self._entry("higher_is_better").get(score)
        share = _SHARES.search(score.lower())
        metric = None if higher is None else "score" if higher else "loss"
        scale = Scale(metric, SHARE.support if share else None)
        if share and not metric:
            scale = SHARE
        if not isinstance(logged[0], list):
            return {"values": np.array(logged, dtype=float), "scale": scale}
        if how == "f1" or (how is None and score == "f1"):
            target, predicted = np.array(logged, dtype=float).T
            return {"values": predicted, "target": target, "scale": Scale("f1")}
        if not all(isinstance(part, bool) for parts in logged for part in parts):
            raise TypeError(score)
        # An item of several parts, such as a prompt with several instructions.
        right, parts = np.array([(sum(parts), len(parts)) for parts in logged], dtype=float).T
        return {"values": right, "per": parts, "scale": scale._replace(support=None)}

    def _check_is_mean(self, samples: Samples, score: str, filter: str, how: str | None) -> None:
        """A task's own function may do anything, so it must be seen to give the mean."""
        reported = self._entry("results").get(f"{score},{filter}")
        if how is None and (reported is None or _SHARES.match(score)) and samples.per is None:
            return
        counts = np.isfinite(samples.values) if samples.per is None else samples.per
        mean = float(np.nansum(samples.values)) / max(float(counts.sum()), 1.0)
        if how == "median" or (reported is not None and not math.isclose(mean, reported)):
            raise self._not_a_mean(score)

    def _not_a_mean(self, score: str) -> InputError:
        others = [name for name in self.scores() if name != score]
        return InputError(
            f"The harness does not compute {score} on {self.task} as an average over items, so "
            "a bound on that average would not be a bound on it.",
            f"Choose another `score`: {', '.join(others)}." if others else "",
            "Score each item by itself, and gate the table of those scores.",
        )


def _brier(gold: int, probabilities: Any) -> float:
    if isinstance(probabilities, str):  # The harness logs an array as NumPy prints it.
        probabilities = probabilities.strip("[]").split()
    errors = np.array(probabilities, dtype=float)
    errors[gold] -= 1
    return float(errors @ errors)
