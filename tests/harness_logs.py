"""Logs with chosen scores, in the forms that the harnesses write."""

import json
from pathlib import Path

REAL = Path(__file__).parent / "evals" / "logs"
"""Logs that the real lm-evaluation-harness and Inspect wrote; see evals/make_logs.py."""


def lm_eval_run(folder, tasks, time="2027-01-01T10-00-00.000000", score="acc", topic=None):
    """`tasks` holds each task's scores. With a `topic`, all tasks put the same questions."""
    folder.mkdir(parents=True, exist_ok=True)
    for task, values in tasks.items():
        rows = (
            {"doc_id": i, "filter": "none", "doc_hash": f"{topic or task}{i}", score: float(value)}
            for i, value in enumerate(values)
        )
        (folder / f"samples_{task}_{time}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    results = {
        "results": {task: {"sample_len": len(tasks[task])} for task in tasks},
        "versions": {},
    }
    (folder / f"results_{time}.json").write_text(json.dumps(results))
    return folder


def inspect_log(path, scores, question="question"):
    """`scores` has a row for each item and a column for each epoch. None is a failed sample."""
    samples = [
        {
            "id": item,
            "epoch": epoch,
            "input": f"{question} {item}",
            "scores": {} if right is None else {"match": {"value": "C" if right else "I"}},
        }
        for item, epochs in enumerate(scores)
        for epoch, right in enumerate(epochs, 1)
    ]
    spec = {"task": "quiz", "model": path.stem, "config": {"epochs": len(scores[0])}}
    path.write_text(json.dumps({"eval": spec, "plan": {}, "samples": samples}))
    return path


def promptfoo_rows(providers, repeats=1):
    """`providers` holds each one's scores. None is an error of the provider."""
    return [
        {
            "promptIdx": column,
            "testIdx": test * repeats + repeat,
            "provider": {"id": provider, "label": ""},
            "prompt": {"label": "Answer {{q}}"},
            "testCase": {"vars": {"q": f"q{test}"}, "assert": [{"type": "equals", "value": "a"}]},
            "success": score == 1,
            "score": score or 0,
            "namedScores": {} if score is None or test % 2 else {"tone": score / 2},
            "failureReason": 2 if score is None else int(score < 1),
        }
        for column, (provider, scores) in enumerate(providers.items())
        for test, score in enumerate(scores)
        for repeat in range(repeats)
    ][::-1]


def promptfoo_output(path, providers, repeats=1):
    rows = promptfoo_rows(providers, repeats)
    path.write_text(json.dumps({"results": {"version": 3, "results": rows}}))
    return path
