"""`evals` and `rank`: miss rates, a suite, a quantised language model, and time."""

import copy
import hashlib
import json
import math
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np

import riskcert as rc
from benchmarks.common import duration, print_table, rate, rows, rows_needed, seconds

ALPHA, MOST_TOKENS = 0.05, 48
SCORES = {"metric": "score", "support": (0, 1)}
_HASHES = ("doc_hash", "prompt_hash", "target_hash")


def perplexities(count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Paragraphs of Python's own help under distilgpt2 and under its weights rounded to 8 bits.

    Returns each one's negative log-likelihood under the two, and its number of predicted tokens.
    """
    from pydoc_data.topics import topics

    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    name = "distilbert/distilgpt2"
    tokenizer, full = (
        AutoTokenizer.from_pretrained(name),
        AutoModelForCausalLM.from_pretrained(name),
    )
    rounded = copy.deepcopy(full.eval())
    for weight in rounded.transformer.h.parameters():
        if weight.ndim == 2:  # One scale for each output, as weight-only quantisers use.
            step = weight.data.abs().amax(dim=0) / 127
            weight.data = (weight.data / step).round() * step
    paragraphs = {" ".join(part.split()) for text in topics.values() for part in text.split("\n\n")}
    prose = sorted(text for text in paragraphs if len(text) > 80 and text.endswith("."))
    texts = np.random.default_rng(0).choice(prose, count, replace=False).tolist()
    documents = sorted(tokenizer(texts, truncation=True, max_length=MOST_TOKENS).input_ids, key=len)
    losses: list[list[float]] = [[], []]
    for start in range(0, count, 16):
        batch = list(map(torch.tensor, documents[start : start + 16]))
        ids = torch.nn.utils.rnn.pad_sequence(batch, batch_first=True, padding_value=-100)
        for model, totals in zip((full, rounded), losses, strict=True):
            with torch.inference_mode():
                logits = model(ids[:, :-1].clamp(min=0)).logits.flatten(0, 1)
            loss = torch.nn.functional.cross_entropy(logits, ids[:, 1:].flatten(), reduction="none")
            totals += loss.view(len(batch), -1).double().sum(dim=1).tolist()
    return *map(np.array, losses), np.array([len(tokens) - 1.0 for tokens in documents])


def quantised(old: np.ndarray, new: np.ndarray, tokens: np.ndarray, repetitions: int) -> None:
    """Gate "perplexity at most 1% worse" on the documents, and on samples drawn from them."""
    worst = math.log(1.01)

    def bootstrap_upper(at: np.ndarray, rng: np.random.Generator) -> float:
        again = rng.choice(at, (2000, len(at)))
        changes = (new - old)[again].sum(axis=1) / tokens[again].sum(axis=1)
        return float(np.quantile(changes, 1 - ALPHA))

    def gated(at: np.ndarray, **ranges: object) -> rc.GateDecision:
        options = {"per": tokens[at], "relative_margin": -0.01, **ranges}
        return rc.gate(None, old[at], {"8-bit": new[at]}, "perplexity", **options)

    def needed(releases: Callable[[np.ndarray, np.random.Generator], bool], fewest: int) -> str:
        def trial(n: int, rng: np.random.Generator) -> bool:
            return n >= fewest and releases(rng.integers(len(old), size=n), rng)

        return rows(rows_needed(trial, 200, repetitions))

    every, rng = np.arange(len(old)), np.random.default_rng(0)
    trimmed = gated(every, trim=True).criteria[0]
    ranged = {"max_change": 2.0 * MOST_TOKENS, "max_per": MOST_TOKENS}
    print_table(
        f"distilgpt2 with 8-bit weights on {len(old)} paragraphs: perplexity "
        f"{trimmed.incumbent:.2f} → {trimmed.candidate:.2f}, gated at 1% worse",
        ["Method", "Claim", "Released", "Documents for 80% of samples to release"],
        [
            [
                "Percentile bootstrap",
                f"none; its limit is {math.expm1(bootstrap_upper(every, rng)):+.2%}",
                bootstrap_upper(every, rng) <= worst,
                needed(lambda at, rng: bootstrap_upper(at, rng) <= worst, 1),
            ],
            [
                "`trim`",
                f"all but the worst {trimmed.left_out:.1%} of documents",
                trimmed.met,
                needed(lambda at, _: gated(at, trim=True).released, 104),
            ],
            [
                "A declared range: 2 nats for each token of the longest document",
                "all documents",
                gated(every, **ranged).released,
                needed(lambda at, _: gated(at, **ranged).released, 1),
            ],
        ],
    )


def write_run(folder: Path, tasks: Mapping[str, np.ndarray], prompt: int = 0) -> Path:
    """Samples in the form of lm-evaluation-harness: four choices, after a prompt of that length."""
    folder.mkdir(exist_ok=True)
    for task, scores in tasks.items():
        with open(folder / f"samples_{task}_2027-01-01T00-00-00.000000.jsonl", "w") as file:
            for item, score in enumerate(scores):
                question = f"Question {item} of {task}. " + "word " * (prompt // 5)
                choices = [{"arg_0": question, "arg_1": f" {letter}"} for letter in "ABCD"]
                row = {
                    "doc_id": item,
                    "doc": {"question": question[:200], "choices": list("ABCD"), "answer": 1},
                    "target": "1",
                    "arguments": {f"gen_args_{at}": each for at, each in enumerate(choices)},
                    "resps": [[["-1.3862943611", "False"]]] * 4,
                    "filtered_resps": [["-1.3862943611", "False"]] * 4,
                    "filter": "none",
                    "metrics": ["acc"],
                    **dict.fromkeys(_HASHES, hashlib.sha256(question.encode()).hexdigest()),
                    "acc": float(score),
                }
                print(json.dumps(row), file=file)
    return folder


def miss_rates(folder: Path, repetitions: int) -> Iterator[list[str]]:
    def epochs(rng: np.random.Generator) -> np.ndarray:
        return rng.random((2, 100, 8)) < rng.beta(0.3, 0.3, (2, 100, 1))

    def from_logs(_: int, rng: np.random.Generator) -> bool:
        for name, scores in zip(("old", "new"), epochs(rng), strict=True):
            samples = [
                {"id": item, "epoch": 1 + epoch, "scores": {"match": {"value": "IC"[int(right)]}}}
                for (item, epoch), right in np.ndenumerate(scores)
            ]
            spec = {"task": "quiz", "model": name, "config": {"epochs": 8}}
            log = {"eval": spec, "plan": {}, "samples": samples}
            (folder / f"{name}.json").write_text(json.dumps(log))
        return rc.evals(folder / "old.json", folder / "new.json").released

    def ungrouped(_: int, rng: np.random.Generator) -> bool:
        return rc.gate(None, *epochs(rng).reshape(2, -1), **SCORES).released

    def ranked(n: int, rng: np.random.Generator) -> bool:
        return bool(rc.rank(dict(enumerate(rng.random((10, n)) < 0.6)), **SCORES).better)

    def extremes(n: int, rng: np.random.Generator) -> bool:
        worst, *_, best = sorted(rng.random((10, n)) < 0.6, key=np.mean)
        return rc.gate(None, worst, best, **SCORES).released

    for law, *trials in [
        ("Equal models, 100 problems × 8 epochs", from_logs, ungrouped),
        ("Ten equal models on 1,000 items, best against worst", ranked, extremes),
    ]:
        yield [law, *(f"{rate(trial, 1000, repetitions):.1%}" for trial in trials)]


def leaderboards(items: int) -> Iterator[list[object]]:
    rng = np.random.default_rng(0)
    difficulty, tasks = rng.normal(size=items), rng.integers(57, size=items)
    for name, spread, options in [
        ("Spread out", 1.0, {}),
        ("Spread out, macro average of 57 tasks", 1.0, {"strata": tasks}),
        ("Close together", 0.1, {}),
        ("Equal", 0.0, {}),
    ]:
        skills = spread * rng.normal(size=(100, 1))
        models = dict(enumerate(skills + rng.normal(size=(100, items)) > difficulty))
        ranked = partial(rc.rank, models, **SCORES, **options)
        ranking = ranked()
        level = f"{ranking.level / (ALPHA / 9900):.2f}"
        yield [name, f"{len(ranking.better):,}", level, duration(seconds(ranked, 1))]


def reading_times(folder: Path) -> Iterator[list[str]]:
    def parse() -> None:
        for path in folder.glob("*/samples_*"):
            with open(path) as file:
                for line in file:
                    json.loads(line)

    rng = np.random.default_rng(0)
    for tasks, prompt in [(1, 0), (57, 0), (57, 500), (57, 3000)]:
        runs = []
        for name, accuracy in [("old", 0.6), ("new", 0.62)]:
            shutil.rmtree(folder / name, ignore_errors=True)
            scores = np.array_split(rng.random(14_000) < accuracy, tasks)
            runs.append(
                write_run(folder / name, {f"t{k}": s for k, s in enumerate(scores)}, prompt)
            )
        ours, theirs = seconds(partial(rc.evals, *runs), 3), seconds(parse, 3)
        logs = f"lm-eval, {tasks} tasks, prompts of {prompt + 20:,} characters"
        yield [logs, duration(ours), duration(theirs), f"{ours / theirs:.2f}"]


def single_file_times(folder: Path) -> Iterator[list[str]]:
    """Inspect's and promptfoo's JSON, with a short question and answer for each item."""
    answer = {"output": "word " * 100, "usage": dict.fromkeys(("input", "output", "total"), 100)}

    def inspect(name: str, scores: np.ndarray) -> object:
        samples = [
            {
                "id": item,
                "epoch": 1,
                "input": f"Question {item}",
                "messages": [{"role": role, "content": "word " * 50} for role in ("user", "model")],
                "output": answer,
                "scores": {"success": {"value": "IC"[int(right)], "answer": "B"}},
            }
            for item, right in enumerate(scores)
        ]
        return {"eval": {"task": "quiz", "model": name}, "plan": {}, "samples": samples}

    def promptfoo(name: str, scores: np.ndarray) -> object:
        check = {"type": "equals", "value": "B"}
        results = [
            {
                "promptIdx": 0,
                "provider": {"id": name},
                "prompt": {"raw": f"Question {item}", "label": "Question {{q}}"},
                "testCase": {"vars": {"q": item}, "assert": [check]},
                "response": answer,
                "gradingResult": {"componentResults": [{"assertion": check, "pass": right}]},
                "success": right,
                "score": float(right),
                "failureReason": int(not right),
            }
            for item, right in enumerate(scores.tolist())
        ]
        return {"results": {"version": 3, "results": results}}

    rng, paths = np.random.default_rng(0), [folder / "old.json", folder / "new.json"]
    for harness, form in [("Inspect", inspect), ("promptfoo", promptfoo)]:
        for path in paths:
            path.write_text(json.dumps(form(path.stem, rng.random(14_000) < 0.6), indent=2))
        ours = seconds(partial(rc.evals, *paths, score="success"), 3)
        theirs = seconds(lambda: [json.loads(path.read_bytes()) for path in paths], 3)
        yield [harness, duration(ours), duration(theirs), f"{ours / theirs:.2f}"]


def run(data: Path | None, quick: bool) -> None:
    repetitions = 40 if quick else 400
    with tempfile.TemporaryDirectory() as name:
        print_table(
            f"False releases in {repetitions} samples",
            ["Law", "`evals` or `rank`", "A gate that ignores the epochs or the other models"],
            miss_rates(Path(name), repetitions),
        )
        print_table(
            "`evals` on two runs of 14,000 items",
            ["Logs", "`evals`", "Parsing with `json`", "Ratio"],
            [*reading_times(Path(name)), *single_file_times(Path(name))],
        )
    items = 1000 if quick else 14_000
    print_table(
        f"`rank` on 100 models and {items:,} items",
        ["Models", "Pairs proved, of 4,950", "Level over Bonferroni's", "Time"],
        leaderboards(items),
    )
    if find_spec("transformers") and not quick:
        quantised(*perplexities(400), repetitions // 4)
