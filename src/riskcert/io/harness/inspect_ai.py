"""The logs of Inspect: `.eval` archives and `.json` files, each of one model on one task."""

import json
import math
import sys
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from riskcert.core.errors import InputError
from riskcert.io.harness.log import SHARE, Samples, Scale, TaskLog, damaged, understood

_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
_SHARE_SCORERS = ("exact", "f1")  # They report a mean, where others of range 0 to 1 an accuracy.
_COMPARED = 900  # Characters of an input. A summary cuts it short after about 1,000.
_KEPT = ("id", "epoch", "input", "scores", "metadata", "invalidation")


def is_log(record: Any) -> bool:
    return isinstance(record, dict) and isinstance(record.get("eval"), dict) and "plan" in record


def log_of(path: Path, header: Mapping[str, Any] | None = None) -> TaskLog:
    """The log in an archive, or in a JSON file whose contents are `header`."""
    if header is None:
        with _opened(path) as archive:
            done = "header.json" in archive.namelist()
            header = json.loads(archive.read("header.json" if done else "_journal/start.json"))
    spec = header["eval"]
    return InspectLog(
        address=str(path),
        files=[path],
        task=spec["task"].rpartition("/")[2],
        groups=[spec["task"]],
        name=spec["model"],
        setup=str(spec.get("model_args")),
        terms={
            "version": spec.get("task_version"),
            "grader": ((spec.get("model_roles") or {}).get("grader") or {}).get("model"),
        },
        header=header,
    )


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    if sys.version_info >= (3, 14):
        import zipfile

        from compression.zstd import ZstdError
    else:
        from backports.zstd import ZstdError, zipfile

    try:
        with understood(path), zipfile.ZipFile(path) as archive:
            yield archive
    except (zipfile.BadZipFile, ZstdError, zlib.error, EOFError, RuntimeError) as error:
        raise damaged(path, str(error)) from None


@dataclass(kw_only=True)
class InspectLog(TaskLog):
    header: Mapping[str, Any]

    @cached_property
    def _samples(self) -> dict[tuple[str, int], Mapping[str, Any]]:
        """Each sample by its id and epoch. One that was run again is its last attempt."""
        samples = self.header.get("samples") or []
        if self.files[0].suffix == ".eval":
            with _opened(self.files[0]) as archive:
                names = dict.fromkeys(archive.namelist())
                if "summaries.json" in names and not self.header.get("invalidated"):
                    samples = json.loads(archive.read("summaries.json"))
                if not any(sample.get("scores") for sample in samples):  # As in older logs.
                    whole = (json.loads(archive.read(n)) for n in names if n.startswith("samples/"))
                    samples = [{key: sample.get(key) for key in _KEPT} for sample in whole]
        return {(str(sample["id"]), sample.get("epoch", 1)): sample for sample in samples}

    @cached_property
    def _values(self) -> dict[tuple[str, int], dict[str, Any]]:
        return {
            key: _flat(sample.get("scores") or {})
            for key, sample in self._samples.items()
            if not sample.get("invalidation")
        }

    def scores(self) -> Sequence[str]:
        names = {name: None for values in self._values.values() for name in values}
        # A sample that a scorer gave up on has NaN in place of a whole dictionary.
        return [name for name in names if not any(n.startswith(f"{name}.") for n in names)]

    def filters(self) -> Sequence[str]:
        return self.header["eval"].get("config", {}).get("epochs_reducer") or ["mean"]

    def has_filter(self, name: str) -> bool:
        return name == "mean" or name in self.filters()

    def samples(self, score: str, filter: str) -> Samples:
        spec = self.header["eval"]
        count = spec.get("config", {}).get("epochs") or 1
        # Samples that were planned and never logged have failed too.
        planned = map(str, spec.get("dataset", {}).get("sample_ids") or ())
        inputs = dict.fromkeys(planned, "")
        inputs |= {item: _text(sample.get("input")) for (item, _), sample in self._samples.items()}
        keys = {(item, epoch): None for item in inputs for epoch in range(1, count + 1)}
        keys |= dict.fromkeys(self._samples)
        logged = [self._values.get(key, {}).get(score) for key in keys]
        items, values = [item for item, _ in keys], self._numbers(logged, score)
        reducer = ""
        if filter != "mean":
            failed = {item for item, value in zip(items, values, strict=True) if math.isnan(value)}
            reduced, items = self._reduced(score, filter), list(inputs)
            values = self._numbers([None if i in failed else reduced.get(i) for i in items], score)
            # Only the estimates of pass@k and pass^k mean the same for any number of epochs.
            reducer = filter if filter.startswith("pass_") else f"{filter} of {count} epochs"
        return Samples(
            items=items,
            values=values,
            contents=[inputs[item] and f"{item} {inputs[item]}" for item in items],
            scale=SHARE if self._is_share(score, logged) else Scale("score", assumed=True),
            clusters=self._clusters(items),
            reducer=reducer,
        )

    def _clusters(self, items: Sequence[str]) -> list[str]:
        """A task that reports `stderr(cluster=KEY)` says that items with one KEY are related."""
        spec = self.header["eval"]
        metrics = [spec.get("metrics"), spec.get("scorers"), self.header.get("results")]
        if not (key := next(_cluster_keys(metrics), None)):
            return []
        found = {item: (s.get("metadata") or {}).get(key) for (item, _), s in self._samples.items()}
        return ["" if found.get(item) is None else f"{key}={found[item]}" for item in items]

    def _reduced(self, score: str, reducer: str) -> dict[str, Any]:
        """Each item's score as Inspect itself reduced the epochs, which covers any reducer."""
        reductions = self.header.get("reductions") or []
        if self.files[0].suffix == ".eval":
            with _opened(self.files[0]) as archive:
                if "reductions.json" in archive.namelist():
                    reductions = json.loads(archive.read("reductions.json"))
        reduced = {
            str(sample["sample_id"]): values[score]
            for reduction in reductions
            if reduction.get("reducer") == reducer
            for sample in reduction["samples"]
            if score in (values := _flat({reduction["scorer"]: sample}))
        }
        if not reduced:
            raise InputError(
                f"{self.address} does not hold the scores that {reducer} gave, as when a run "
                "did not finish.",
                "Finish the run with inspect eval-retry.",
                "Take the mean of the epochs, with `filter` mean.",
            )
        return reduced

    def _is_share(self, score: str, logged: Sequence[Any]) -> bool:
        """Whether the score is one of right and wrong, which lies between 0 and 1."""
        typed = set(zip(map(type, logged), logged, strict=True))  # True equals 1, but says more.
        kinds = (value for _, value in typed if value is not None and value == value)
        if all(isinstance(v, bool) or v in _GRADES or str(v).lower() in _WORDS for v in kinds):
            return True
        reported = (self.header.get("results") or {}).get("scores") or ()
        return score in _SHARE_SCORERS or any(
            score in (entry["name"], f"{entry.get('scorer')}.{entry['name']}")
            and any(name.endswith("accuracy") for name in entry["metrics"])
            for entry in reported
        )

    def _numbers(self, logged: Sequence[Any], score: str) -> Any:
        def number(value: Any) -> float:
            if isinstance(value, str):
                value = _GRADES.get(value, _WORDS.get(value.lower(), value))
            try:
                return math.nan if value is None or math.isinf(float(value)) else float(value)
            except (TypeError, ValueError):
                raise InputError(
                    f"The score {score} in {self.address} has the value {value!r}, which is "
                    "neither a number nor one of Inspect's grades (C, P, I and N).",
                    "Choose another `score`, or have the scorer return a number.",
                ) from None

        numbers = {value: number(value) for value in dict.fromkeys(logged)}
        return np.array(list(map(numbers.__getitem__, logged)))


def _cluster_keys(metrics: Any) -> Iterator[str]:
    """A task's metrics are lists and dictionaries, nested to any depth."""
    if isinstance(metrics, dict) and isinstance(metrics.get("cluster"), str):
        yield metrics["cluster"]
    elif isinstance(metrics, dict | list):
        for part in metrics.values() if isinstance(metrics, dict) else metrics:
            yield from _cluster_keys(part)


def _flat(scores: Mapping[str, Any]) -> dict[str, Any]:
    """A sample's values by name: "scorer", or "scorer.key" within a dictionary or a list."""
    flat: dict[str, Any] = {}
    for scorer, score in scores.items():
        value = score.get("value")
        if isinstance(value, dict | list):
            parts = value.items() if isinstance(value, dict) else enumerate(value)
            flat |= {f"{scorer}.{key}": part for key, part in parts}
        else:
            flat[scorer] = value
    return flat


def _text(given: Any) -> str:
    """The start of a sample's input, without the ids of its messages, which are random."""
    if isinstance(given, list):
        asked = [message["content"] for message in given if message.get("role") == "user"]
        given = asked[-1] if asked else ""
    if isinstance(given, list):
        # A summary has "(Image)" in place of an image.
        texts = (part.get("text") or f"({part['type'].capitalize()})" for part in given)
        given = " ".join(texts)
    return " ".join((given or "").split())[:_COMPARED]
