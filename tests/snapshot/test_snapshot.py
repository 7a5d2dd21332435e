"""Seeded bounds and verdicts from every entry point, compared with those on record.

A change that moves one of them on purpose records it again, and says why in its commit:

    python tests/snapshot/test_snapshot.py NAME...
"""

import json
import math
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

import riskcert as rc

RECORD = Path(__file__).with_name("snapshot.json")
FIELDS = ("released", "estimate", "lower", "upper", "alpha", "n", "weights", "units", "outcome")


def classifiers(n=4000, seed=0):
    rng = np.random.default_rng(seed)
    logit = rng.normal(0, 1.5, n)
    y = (rng.random(n) < expit(logit)).astype(int)
    old, a, b = (expit(logit + rng.normal(0, noise, n)) for noise in (0.9, 0.5, 0.8))
    return y, old, {"a": a, "b": b}


def regressors(n=3000, seed=1):
    rng = np.random.default_rng(seed)
    y = rng.uniform(0, 10, n)
    old, a, b = (np.clip(y + rng.normal(0, noise, n), 0, 10) for noise in (1.0, 0.8, 1.1))
    return y, old, {"a": a, "b": b}


def three_classes(n=3000):
    rng = np.random.default_rng(2)
    y = rng.integers(3, size=n)
    old, new = (np.exp(lift * np.eye(3)[y] + rng.normal(size=(n, 3))) for lift in (1.0, 1.3))
    return y, old / old.sum(1, keepdims=True), {"new": new / new.sum(1, keepdims=True)}


def scores(n=2000):
    old, new = np.random.default_rng(3).random((2, n)) < [[0.70], [0.76]]
    return None, old, {"new": new}


def linear(k, loss="log", n=3000, **options):
    rng = np.random.default_rng(4)
    X = rng.uniform(-1, 1, (n, k))
    y = 2 * X[:, 0] - X[:, 1] + rng.logistic(size=n) > 0
    return rc.LinearProblem(X, y, np.full(k, 0.3), loss, **{"norm_bound": k**0.5} | options)


def fields(decision):
    found = {name: getattr(decision, name) for name in FIELDS if hasattr(decision, name)}
    for name, each in getattr(decision, "candidates", {}).items():
        found[f"candidate {name}"] = [each.estimate, each.lower, each.upper, each.proved]
    for each in getattr(decision, "slices", ()):
        found[f"slice {each.value}"] = [each.n, each.estimate, each.lower, each.upper]
    if band := getattr(decision, "band", None):
        found["band"] = [*band.weights, *band.lower, *band.upper]
    if hasattr(decision, "theta"):
        found["theta"] = list(decision.theta.ravel())
    return found


def gated(data, loss, **options):
    return lambda: fields(rc.gate(*data(), loss, **options))


def watched(data, loss, columns=None, **options):
    def run():
        (y, old, new), watch = data(), rc.Watch(loss, **options)
        for rows in np.split(np.arange(len(old)), 4):
            decision = watch.update(
                y[rows],
                old[rows],
                {name: values[rows] for name, values in new.items()},
                **{name: values[rows] for name, values in (columns or {}).items()},
            )
        return fields(decision)

    return run


def ledgered(blind):
    with tempfile.TemporaryDirectory() as folder:
        ledger, (y, old, new) = rc.Ledger(Path(folder, "ledger.db"), blind=blind), classifiers()
        ids = np.arange(len(y))
        return {
            name: fields(ledger.gate(y, old, {name: new[name]}, "brier", ids=ids)) for name in "ba"
        }


def banded(k, loss="log", **options):
    band = rc.band(linear(k, loss), rc.Ball(0.5), **options)
    steps = 0.4 * np.vstack([np.eye(k)[:2], -np.eye(k)[:2]])
    return {"lower": list(band.lower(steps)), "upper": list(band.upper(steps))}


def command(*flags):
    y, old, new = classifiers()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "holdout.csv")
        pl.DataFrame({"y": y, "old": old, **new, "user": GROUPS, "part": PARTS}).write_csv(path)
        models = ["--target", "y", "--incumbent", "old", "--candidate", "a", "--candidate", "b"]
        words = [sys.executable, "-m", "riskcert", "gate", path, *models, "--json", *flags]
        record = json.loads(subprocess.run(words, capture_output=True).stdout)
    return {name: record[name] for name in FIELDS if name in record}


def on_dask():
    import dask.array as da

    y, old, new = classifiers()
    lazy = {name: da.from_array(values, 1500) for name, values in new.items()}
    return fields(
        rc.gate(da.from_array(y, 1500), da.from_array(old, 1500), lazy, "log", blend=True)
    )


def estimator():
    from sklearn.linear_model import LinearRegression
    from sklearn.tree import DecisionTreeRegressor

    from riskcert.sklearn import SafeUpdateRegressor

    rng = np.random.default_rng(5)
    X = rng.uniform(-1, 1, (3000, 2))
    y = 3 * X[:, 0] + rng.normal(size=3000)
    old = DecisionTreeRegressor(max_depth=1).fit(X[:100], y[:100])
    model = SafeUpdateRegressor(old, challenger=LinearRegression(), random_state=0)
    return {"released": model.fit(X[100:], y[100:]).decision_.released}


def merged():
    import torch

    from riskcert.torch import certify_merge

    torch.manual_seed(0)
    base, tuned, x = torch.nn.Linear(3, 3), torch.nn.Linear(3, 3), torch.randn(600, 3)
    tuned.load_state_dict({"weight": 4 * torch.eye(3), "bias": torch.zeros(3)})
    rows = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(x, x.argmax(1)), 200)
    return {"released": certify_merge(base, {"tuned": tuned}, rows, rng=0).released}


def stopped():
    y, old, new = classifiers()
    steps = [(1 - t) * old + t * new["a"] for t in (0.2, 0.4, 0.6, 1.0)]
    decision = rc.safe_stop(y, old, steps, "brier")
    return fields(decision) | {"best": decision.best}


def tied():
    y, old, _ = regressors()
    return y, old + 1, {"a": old + 0.25}


GROUPS, PARTS, WEIGHTS = np.arange(4000) // 4, np.arange(4000) % 3, 1.0 + np.arange(4000) % 5
SAMPLE = np.random.default_rng(6).beta(1, 4, 500)
SCENARIOS = {
    **{
        f"mean_bounds {method}": lambda method=method: fields(
            rc.mean_bounds(SAMPLE, (0, 1), side="both", method=method)
        )
        for method in ("dirichlet", "betting", "bernstein", "hoeffding")
    },
    **{f"gate {loss}": gated(classifiers, loss) for loss in ("log", "brier", "zero_one")},
    **{f"gate {loss} blend": gated(classifiers, loss, blend=True) for loss in ("log", "brier")},
    **{
        f"gate {loss} guard": gated(regressors, loss, guard=True, target_range=(0, 10))
        for loss in ("absolute", "squared", "huber:1", "pinball:0.9")
    },
    "gate zero_one blend": gated(classifiers, "zero_one", blend=True),
    "gate labels": lambda: fields(
        rc.gate(*(part.argmax(1) if part.ndim > 1 else part for part in labelled()), "zero_one")
    ),
    "gate large": gated(lambda: classifiers(300_000), "log", guard=True),
    "gate large blend": gated(lambda: classifiers(300_000), "brier", blend=True),
    "gate classes": gated(three_classes, "log", blend=True),
    "gate scores": gated(scores, "score", support=(0, 1)),
    "gate max_change": gated(regressors, "absolute", max_change=6, blend=True),
    "gate target_range": gated(regressors, "squared", target_range=(0, 10)),
    "gate ties": gated(tied, "absolute", guard=True),
    "gate margin": gated(classifiers, "brier", margin=0.005),
    "gate margin blend": gated(classifiers, "brier", margin=0.005, blend=True),
    "gate negative margin": gated(classifiers, "log", margin=-0.01, guard=True),
    "gate relative_margin": gated(classifiers, "brier", relative_margin=-0.01),
    "gate groups": gated(classifiers, "brier", groups=GROUPS),
    "gate groups blend": gated(classifiers, "log", groups=GROUPS, blend=True),
    "gate weights": gated(classifiers, "brier", sample_weight=WEIGHTS, max_weight=5),
    "gate weights guard": gated(classifiers, "log", sample_weight=WEIGHTS, guard=True),
    "gate slices": gated(classifiers, "brier", slices=PARTS),
    "gate slices blend": gated(classifiers, "log", slices=PARTS, blend=True),
    "gate slice_margin": gated(classifiers, "brier", slices=PARTS, slice_margin=-0.01),
    "command": lambda: command("--loss", "log", "--blend"),
    "command groups": lambda: command("--loss", "brier", "--group", "user", "--slice", "part"),
    "dask": on_dask,
    "plan": lambda: rc.plan(*classifiers(), "log").rows_needed,
    "watch": watched(classifiers, "brier"),
    "watch blend": watched(classifiers, "log", blend=True),
    "watch groups": watched(classifiers, "brier", {"groups": GROUPS}),
    "watch weights": watched(classifiers, "brier", {"sample_weight": WEIGHTS}, max_weight=5),
    "watch slices": watched(classifiers, "brier", {"slices": PARTS}, slice_margin=-0.05),
    "watch relative_margin": watched(classifiers, "brier", relative_margin=-0.01),
    "ledger": lambda: ledgered(blind=False),
    "ledger blind": lambda: ledgered(blind=True),
    "band plane": lambda: banded(2),
    "band hinge": lambda: banded(2, "hinge"),
    "band five": lambda: banded(5),
    "band bernstein": lambda: banded(2, "hinge", method="bernstein"),
    "paper gate": lambda: fields(
        rc.paper.proposal_gate(linear(2, "hinge"), [0.2, -0.2], radius=0.4)
    ),
    "safe_step": lambda: fields(rc.safe_step(linear(4), rc.Ball(2.0), rng=0)),
    "safe_step guard": lambda: fields(
        rc.safe_step(linear(4, norm_bound=None), rc.Ball(2.0), guard=True, rng=0)
    ),
    "safe_path": lambda: fields(rc.safe_path(linear(4), rc.Ball(2.0), rng=0)),
    "safe_stop": stopped,
    "sklearn": estimator,
    "torch": merged,
}


def labelled():
    y, old, new = three_classes()
    return y, old, new["new"]


def flattened(value, key=""):
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return {k: v for name, item in items for k, v in flattened(item, f"{key}/{name}").items()}
    value = value.item() if isinstance(value, np.generic) else value
    return {key: str(value) if isinstance(value, float) and not math.isfinite(value) else value}


@pytest.mark.parametrize("name", SCENARIOS)
def test_result_is_as_recorded(name):
    if name in ("dask", "torch") and not find_spec(name):
        pytest.skip(f"needs {name}")
    recorded, found = json.loads(RECORD.read_text())[name], flattened(SCENARIOS[name]())
    for key, value in recorded.items():
        expected = pytest.approx(value, rel=1e-5, abs=1e-9) if isinstance(value, float) else value
        assert found.get(key) == expected, key


if __name__ == "__main__":
    record = json.loads(RECORD.read_text()) if RECORD.exists() else {}
    record |= {name: flattened(SCENARIOS[name]()) for name in sys.argv[1:] or SCENARIOS}
    lines = (f"{json.dumps(name)}: {json.dumps(record[name])}" for name in sorted(record))
    RECORD.write_text("{\n" + ",\n\n".join(lines) + "\n}\n")
