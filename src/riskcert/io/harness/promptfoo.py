"""The output of promptfoo, as JSON or JSON Lines: each prompt and provider on each test."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from riskcert.io.harness.log import SHARE, Samples, TaskLog

_ERROR = 2  # The `failureReason` of a call or a grader that broke. A failed assertion is 1.
_OWN_SCORES = ("success", "score")
_canonical = json.JSONEncoder(sort_keys=True, ensure_ascii=False).encode


def rows_of(record: Any) -> list[Any] | None:
    """The rows of a JSON file, if promptfoo wrote it."""
    for _ in range(2):
        record = record.get("results") if isinstance(record, dict) else record
    return record if isinstance(record, list) and record and is_row(record[0]) else None


def is_row(record: Any) -> bool:
    return isinstance(record, dict) and {"success", "prompt", "provider"} <= record.keys()


def logs_of(path: Path, rows: Iterable[Mapping[str, Any]]) -> list[TaskLog]:
    """A log for each column of promptfoo's table: one prompt with one provider."""
    columns = defaultdict(list)
    for row in rows:
        provider = row["provider"].get("label") or row["provider"]["id"]
        prompt = "" if "promptIdx" in row else row["prompt"].get("label")  # As in version 2.
        columns[row.get("promptIdx", 0), provider, prompt].append(row)
    providers = Counter(provider for _, provider, _ in columns)
    logs: list[TaskLog] = []
    for number, key in enumerate(sorted(columns)):
        name = key[1] if providers[key[1]] == 1 else f"{key[1]}#{number}"
        address = f"{path}:{name}" if len(columns) > 1 else str(path)
        logs.append(
            PromptfooLog(address=address, files=[path], task="tests", name=name, rows=columns[key])
        )
    return logs


@dataclass(kw_only=True)
class PromptfooLog(TaskLog):
    rows: Sequence[Mapping[str, Any]]

    def scores(self) -> Sequence[str]:
        named = {name: None for row in self.rows for name in row.get("namedScores") or ()}
        return [*_OWN_SCORES, *(name for name in named if name not in _OWN_SCORES)]

    def samples(self, score: str, filter: str) -> Samples:
        items, values, contents = [], [], []
        for row in self.rows:
            scores = row if score in _OWN_SCORES else row.get("namedScores") or {}
            if _failed(row) or score in scores:
                item, content = _identity(row)
                items.append(item)
                contents.append(content)
                values.append(None if _failed(row) else scores[score])
        others = len(self.rows) - len(items)
        return Samples(
            items=items,
            values=np.array(values, dtype=float),
            contents=contents,
            scale=SHARE,
            notes=[f"{others:,} tests have no score {score}, and are left out."] * bool(others),
        )


def _failed(row: Mapping[str, Any]) -> bool:
    if "failureReason" in row:
        return row["failureReason"] == _ERROR
    return bool(row.get("error")) and not row.get("gradingResult")


def _identity(row: Mapping[str, Any]) -> tuple[str, str]:
    """What makes a test the same in every run and repeat, and what it puts to the model.

    `testIdx` will not do: each repeat has its own, and it shifts when a test is added.
    """
    test = row.get("testCase") or {}
    given = (test.get("vars") or row.get("vars") or {}).items()
    # promptfoo adds variables of its own, which differ from run to run.
    asked = _canonical({k: v for k, v in given if not k.startswith("_") and k != "sessionId"})
    checks = [(check.get("type"), check.get("value")) for check in test.get("assert") or ()]
    return f"{asked} {test.get('description') or ''} {checks or ''}".strip(), asked
