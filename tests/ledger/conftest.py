import json
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

from riskcert.cli import run


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("riskcert.ledger.store.SYNC", "OFF")  # Not for the killed writers.


@pytest.fixture
def holdout():
    """Makes a holdout on which `good` is plainly better than `old`, and `bad` plainly worse."""

    def make(seed=0, n=1500, first_id=0):
        rng = np.random.default_rng(seed)
        truth = rng.uniform(0.05, 0.95, n)

        def model(noise):
            return np.clip(truth + rng.normal(0, noise, n), 0.01, 0.99).round(6)

        columns = {"id": first_id + np.arange(n), "y": (rng.random(n) < truth).astype(int)}
        columns |= {"old": model(0.3), "good": model(0.02), "fair": model(0.1), "bad": model(0.6)}
        return pl.DataFrame(columns | {"region": rng.choice(["north", "south"], n)})

    return make


@pytest.fixture
def command(capsys):
    def call(*words):
        code = run([str(word) for word in words])
        out, err = capsys.readouterr()
        record = json.loads(out) if out.startswith("{") else None
        return SimpleNamespace(code=code, out=out, err=err, json=record)

    return call


@pytest.fixture
def gate(command):
    """Saves a frame and gates one of its columns under the ledger in the folder."""
    writers = {"csv": "csv", "parquet": "parquet", "jsonl": "ndjson", "xlsx": "excel"}

    def call(frame, candidate, *more, suffix="parquet", known=("--id", "id")):
        getattr(frame, f"write_{writers[suffix]}")(f"holdout.{suffix}")
        columns = ["--target", "y", "--incumbent", "old", "--candidate", candidate, *known]
        loss = [] if "--loss" in more else ["--loss", "brier"]
        return command("gate", f"holdout.{suffix}", *columns, *loss, "--ledger", "l.db", *more)

    return call
