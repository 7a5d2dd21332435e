"""The time of each metric and option of the gate at three sizes, in Python and as a command.

The inputs are synthetic, with heavy tails, rare positives and groups of uneven size.
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, roc_auc_score

import riskcert as rc
from benchmarks.common import duration, print_table, seconds
from riskcert.data.checks import CHECKS

Job = Callable[[], object]
SCORES, AMOUNTS = ("y", "old", "new"), ("amount", "old_amount", "new_amount")
RANKS, ITEMS = ("grade", "old_rank", "new_rank"), (None, "old_right", "new_right")
COLUMN_FLAGS = {"groups": "group", "slices": "slice", "sample_weight": "weight", "strata": "strata"}
FOUR_MORE = [
    "recall >= incumbent - 0.02",
    "precision >= incumbent - 0.02",
    "accuracy >= incumbent - 0.01",
    "log <= incumbent * 1.01",
]


class Case(NamedTuple):
    """The columns of the target and the models, and the options. Some of those name columns."""

    metric: str
    options: dict[str, Any] = {}  # noqa: RUF012
    columns: tuple[str | None, ...] = SCORES
    command: str = "gate"


CASES = {
    "Brier": Case("brier"),
    "Brier, all checks accepted": Case("brier", {"accept": list(CHECKS)}),
    "Five criteria": Case("brier", {"require": FOUR_MORE}),
    "Five criteria, 20 slices": Case(
        "brier", {"require": [f"{r} for each region" for r in FOUR_MORE], "slices": "region"}
    ),
    "Five criteria, blend": Case("brier", {"require": FOUR_MORE, "blend": True}),
    "Recall": Case("recall", {"threshold": 0.2}),
    "Cost": Case("cost:1,5"),
    "F1": Case("f1"),
    "F1, blend": Case("f1", {"blend": True}),
    "F1, weights": Case("f1", {"sample_weight": "weight", "max_weight": 1}),
    "F1, groups": Case("f1", {"groups": "user", "average": "groups"}),
    "F1, 20 slices": Case("f1", {"slices": "region"}),
    "Macro-F1, 10 classes": Case("macro_f1", {}, ("kind", "old_kind", "new_kind")),
    "AUC": Case("auc"),
    "AUC, blend": Case("auc", {"blend": True}),
    "AUC, weights": Case("auc", {"sample_weight": "weight", "max_weight": 1}),
    "AUC, groups": Case("auc", {"groups": "user", "average": "groups"}),
    "AUC, 20 slices": Case("auc", {"slices": "region"}),
    "Recall at 1% false positives": Case("recall@fpr:0.01"),
    "RMSE, trim": Case("rmse", {"trim": True}, AMOUNTS),
    "WAPE, trim": Case("wape", {"trim": True}, AMOUNTS),
    "NDCG@10": Case("ndcg@10", {"groups": "query"}, RANKS),
    "MRR": Case("mrr", {"groups": "query"}, RANKS),
    "Scores, 20 strata": Case("score", {"strata": "region", "support": (0, 1)}, ITEMS),
    "pass@1": Case("pass@1", {"groups": "query"}, ITEMS),
    "`plan`, log": Case("log", command="plan"),
    "`plan`, F1": Case("f1", command="plan"),
    "`plan`, AUC": Case("auc", command="plan"),
    "`plan`, five criteria": Case("brier", {"require": FOUR_MORE}, command="plan"),
}


def holdout(n: int) -> pl.DataFrame:
    rng = np.random.default_rng(n)
    logit, amount = 1.5 * rng.standard_t(5, n) - 3, rng.lognormal(3, 1, n)
    kind, grade = rng.integers(10, size=n), rng.binomial(3, 0.15, n)
    columns = {
        "y": (rng.logistic(size=n) < logit).astype(np.int8),
        "amount": amount,
        "kind": kind,
        "grade": grade,
        "user": (rng.random(n) ** 1.5 * n / 5).astype(int),
        "query": np.arange(n) // 20,
        "region": (20 * rng.random(n) ** 2).astype(int),
        "weight": rng.random(n),
    }
    for name, noise in {"old": 0.7, "new": 0.5}.items():
        columns |= {
            name: 1 / (1 + np.exp(-rng.normal(logit, noise))),
            f"{name}_amount": amount * rng.lognormal(0, noise / 3, n),
            f"{name}_kind": np.where(rng.random(n) < noise / 3, rng.integers(10, size=n), kind),
            f"{name}_rank": rng.normal(grade, noise),
            f"{name}_right": 1.0 * (rng.random(n) > noise / 2),
        }
    return pl.DataFrame(columns)


def in_python(frame: pl.DataFrame, folder: Path) -> dict[str, Job]:
    column = {cells.name: cells.to_numpy() for cells in frame}

    def decided(case: Case) -> Any:
        options = dict(case.options)
        options |= {key: column[options[key]] for key in options.keys() & COLUMN_FLAGS}
        options |= {"slices": {"region": options["slices"]}} if "slices" in options else {}
        return getattr(rc, case.command)(*map(column.get, case.columns), case.metric, **options)

    y, *scores = map(column.get, SCORES)
    X = np.column_stack(scores)
    models = [LogisticRegression().fit(X[:rows], y[:rows]) for rows in (300, 1000)]
    return {
        "Peer: `roc_auc_score`, twice": lambda: [roc_auc_score(y, each) for each in scores],
        "Peer: `f1_score`, twice": lambda: [f1_score(y, each > 0.5) for each in scores],
        "Peer: `predict_proba`, twice": lambda: [model.predict_proba(X) for model in models],
        **{name: partial(decided, case) for name, case in CASES.items()},
        "Brier, two models and `X=`": lambda: rc.gate(y, *models, "brier", X=X),
        "Brier, printed with its AUC": lambda: str(decided(CASES["Brier"])),
        "AUC, printed": lambda: str(decided(CASES["AUC"])),
        "Brier, HTML report": lambda: rc.save_report(decided(CASES["Brier"]), folder / "r.html"),
    }


def arguments(case: Case) -> list[str]:
    named = zip(("--target", "--incumbent", "--candidate"), case.columns, strict=True)
    words = [case.command, "h.parquet", "--metric", case.metric]
    words += [word for flag, name in named if name for word in (flag, name)]
    for key, value in case.options.items():
        flag = "--" + COLUMN_FLAGS.get(key, key).replace("_", "-")
        for each in value if isinstance(value, list) else [value]:
            values = () if each is True else each if isinstance(each, tuple) else (each,)
            words += [flag, *map(str, values)]
    # The file's other columns of ids are there for other cases, and its rows are independent.
    return words + ["--accept", "dependence"] * ("accept" not in case.options)


def as_commands(frame: pl.DataFrame, folder: Path) -> dict[str, Job]:
    frame.write_parquet(folder / "h.parquet")

    def process(*words: str) -> None:
        done = subprocess.run([sys.executable, *words], cwd=folder, capture_output=True, text=True)
        if done.returncode > 1:
            raise rc.InputError(done.stderr)

    command = partial(process, "-m", "riskcert")
    read = "import numpy, scipy.special, polars as pl; pl.read_parquet('h.parquet', columns=%r)"
    return {
        "Peer: import, and read three columns": partial(process, "-c", read % list(SCORES)),
        **{name: partial(command, *arguments(case)) for name, case in CASES.items()},
        "Brier, HTML report": partial(command, *arguments(CASES["Brier"]), "--report", "r.html"),
    }


def _time(job: Job, repeats: int) -> str:
    try:
        return duration(seconds(job, repeats))
    except rc.InputError as error:
        print(error, file=sys.stderr)
        return "refused"


def run(data: Path | None, quick: bool) -> None:
    sizes = [10**3] if quick else [10**3, 10**5, 10**7]
    for title, make in {"in Python": in_python, "on the command line": as_commands}.items():
        cells: dict[str, list[str]] = {}
        for n in sizes:
            with tempfile.TemporaryDirectory() as folder:
                for name, job in make(holdout(n), Path(folder)).items():
                    cells.setdefault(name, []).append(_time(job, 1 if quick or n > 10**6 else 2))
        header = ["Work", *(f"{n:,} rows" for n in sizes)]
        print_table(f"Metrics and options, {title}", header, ([k, *v] for k, v in cells.items()))
