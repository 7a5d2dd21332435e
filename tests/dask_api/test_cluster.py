import operator
import os
import signal
import socket
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import riskcert as rc
from riskcert.core.errors import InputError
from riskcert.dask import cluster, local_cluster, on_scheduler
from riskcert.data.columns import Columns
from riskcert.data.table import Request
from riskcert.gating.gate_table import gate_table
from riskcert.gating.settings import Settings
from riskcert.io.tables import open_table, parquet, source, store

distributed = pytest.importorskip("distributed")

RNG = np.random.default_rng(0)
Y = RNG.normal(size=4000)
FRAME = pl.DataFrame(
    {
        "y": Y,
        "old": Y + RNG.normal(size=4000),
        "new": Y + RNG.normal(size=4000),
        "user": RNG.integers(0, 2000, 4000),
    }
)


@pytest.fixture(scope="module")
def address():
    with local_cluster(2) as running:
        yield running.scheduler_address


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(source, "SMALL_CELLS", 0)
    monkeypatch.setattr(parquet, "PIECE_ROWS", 512)
    monkeypatch.setattr(store, "MEMORY_BYTES", 0)
    monkeypatch.setattr(store, "BUCKET_CELLS", 4000)
    FRAME.write_parquet("f.parquet")
    return open_table(["f.parquet"], FRAME.columns)


def verdict(table, group=None):
    columns = Columns(target="y", incumbent="old", candidates={"new": "new"}, group=group)
    decision = gate_table(table, columns, Settings(metric="absolute", blend=True))
    assert decision.released
    return decision.weights, decision.guard, decision.estimate, decision.lower, decision.upper


@pytest.mark.parametrize("group", [None, "user"])
def test_workers_give_the_verdict_of_one_machine_to_the_last_bit(table, address, group):
    with on_scheduler(table, address) as remote:
        assert verdict(remote, group) == verdict(table, group)
        assert remote.fingerprint(FRAME.columns) == table.fingerprint(FRAME.columns)


def test_streamed_and_in_memory_verdicts_agree(table):
    decision = rc.gate(FRAME["y"], FRAME["old"], {"new": FRAME["new"]}, "absolute", blend=True)
    weights, guard, *bounds = verdict(table)
    assert (weights, guard) == (decision.weights, decision.guard)
    assert bounds == pytest.approx([decision.estimate, decision.lower, decision.upper], rel=1e-8)


def test_a_fault_found_by_a_worker_is_the_same_error(table, address):
    FRAME.with_columns(FRAME["new"].clone().scatter([3000, 3900], None)).write_csv("f.csv")
    pl.read_csv("f.csv").write_parquet("g.parquet")
    with (
        on_scheduler(open_table(["g.parquet"], FRAME.columns), address) as remote,
        pytest.raises(InputError, match="'new' has no value in row 3001 of g"),
    ):
        verdict(remote)


def test_a_worker_killed_in_mid_run_changes_nothing(table, address, tmp_path):
    here, marker, fatal = os.getpid(), tmp_path / "killed", Y[2048]

    def summarize(chunk):
        if chunk.numbers["y"][0] == fatal and os.getpid() != here and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGTERM if os.name == "nt" else signal.SIGKILL)
        return [chunk.numbers["y"].sum()]

    request = Request(numbers=("y",))
    with on_scheduler(table, address) as remote:
        sums = remote.fold(request, summarize, operator.add)
    assert marker.exists()
    assert sums == table.fold(request, summarize, operator.add)


def test_workers_that_cannot_see_the_files_are_named(table, address):
    Path("f.parquet").unlink()
    with pytest.raises(InputError, match="cannot see"), on_scheduler(table, address):
        pass


def test_local_runs_in_other_processes(table, monkeypatch):
    monkeypatch.setattr(cluster, "WORKERS", 1)
    with on_scheduler(table, "local") as remote:
        processes = remote.fold(Request(numbers=("y",)), lambda _: {os.getpid()}, operator.or_)
    assert os.getpid() not in processes


def test_an_unreachable_scheduler_is_an_error(table, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.3)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # Reserved, and never listening.
        with (
            pytest.raises(InputError, match="Cannot reach a Dask scheduler"),
            on_scheduler(table, f"tcp://127.0.0.1:{closed.getsockname()[1]}"),
        ):
            pass


def test_a_scheduler_without_workers_is_an_error(table, monkeypatch):
    monkeypatch.setattr(cluster, "WORKER_SECONDS", 0.2)
    with (
        local_cluster(0) as empty,
        pytest.raises(InputError, match="no workers"),
        on_scheduler(table, empty.scheduler_address),
    ):
        pass
