"""The ledger's file: kills, concurrent writers, old formats, and files that are not ledgers."""

import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import riskcert as rc
from riskcert.gating.accounts import Budget
from riskcert.ledger import store

HERE = Path(__file__).parent


@pytest.fixture
def writers():
    if sys.platform != "linux":
        pytest.skip("The writers are forked.")
    command = [sys.executable, "-W", "ignore", HERE / "writers.py"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as host:

        def ask(*lines):
            print(*lines, sep="\n", file=host.stdin, flush=True)
            return [int(host.stdout.readline()) for _ in lines]

        yield ask


def assert_whole(path="l.db"):
    """Returns the entries, having checked that they hold every result that a writer was shown."""
    (account,) = rc.Ledger(path).accounts()
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    for used, entry in enumerate(account.attempts):
        assert (entry.number, entry.level) == (used + 1, Budget(0.05, used).level)
    entries = [f"{entry.candidates[0]} {entry.number}" for entry in account.attempts]
    assert set(Path("shown").read_text().splitlines()) <= set(entries)
    return entries


def race(writers, *lines):
    """Holds the new ledger until the writers are ready, so that they start together."""
    with store.opened(Path("l.db").absolute(), write=True):
        pass
    with closing(sqlite3.connect("l.db", isolation_level=None)) as barrier:
        barrier.execute("BEGIN IMMEDIATE")
        writers(*lines)
    assert writers("wait", "wait") == [0, 0]


def stop_in_a_write(process):
    for _ in range(2000):
        os.kill(process, signal.SIGSTOP)
        time.sleep(0.001)
        if os.path.exists("l.db-journal"):
            return
        os.kill(process, signal.SIGCONT)
        time.sleep(0.001)


def test_two_concurrent_writers_lose_nothing(writers):
    race(writers, "l.db a 40 shown", "l.db b 40 shown")
    assert sorted(entry[0] for entry in assert_whole()) == ["a"] * 40 + ["b"] * 40


def test_the_same_call_from_two_jobs_is_paid_once(writers):
    race(writers, "l.db a 10 shown", "l.db a 10 shown")
    assert len(assert_whole()) == 10


def test_100_kills_at_random_moments_leave_the_ledger_whole(writers):
    rng, mid_write = np.random.default_rng(0), 0
    for round_ in range(55):
        processes = writers(f"l.db a{round_} 9999 shown", f"l.db b{round_} 9999 shown")
        pauses = np.diff(np.sort(rng.uniform(0, 0.06, 2)), prepend=0)
        for process, pause in zip(processes, pauses, strict=True):
            time.sleep(pause)
            if round_ >= 50:  # A write is brief, so ten more kills wait for one.
                stop_in_a_write(process)
            os.kill(process, signal.SIGKILL)
        assert writers("wait", "wait") == [-signal.SIGKILL] * 2
        mid_write += os.path.exists("l.db-journal")
        if rc.Ledger("l.db").accounts():
            assert_whole()
    assert mid_write
    before = len(assert_whole())
    writers("l.db last 1 shown")
    assert writers("wait") == [0]
    assert len(assert_whole()) == before + 1


def test_the_spend_is_on_disk_before_any_result_is_written(holdout, gate, monkeypatch):
    def full_disk(*_):
        assert len(rc.Ledger("l.db").accounts()[0].attempts) == 1
        raise OSError("No space left on device")

    monkeypatch.setattr("riskcert.cli.gate.write_markdown", full_disk)
    result = gate(holdout(), "good", "--markdown", "r.md")
    assert (result.code, result.out, result.err) == (2, "", "Error: No space left on device\n")
    assert gate(holdout(), "good", "--json").json["ledger"]["repeat"]


def test_a_spend_that_cannot_be_recorded_shows_nothing(holdout, gate, monkeypatch):
    gate(holdout(), "bad")
    monkeypatch.setattr(store, "WAIT_SECONDS", 0)
    with closing(sqlite3.connect("l.db", isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        result = gate(holdout(), "good", "--out", "r.json")
    assert (result.code, result.out, os.path.exists("r.json")) == (2, "", False)
    assert "Another job still holds" in result.err


def fixture_call(ledger, first_id, gain, **options):
    old = np.arange(400) % 8 / 16 + 0.5
    ids = [f"row-{first_id + row}" for row in range(400)]
    return ledger.gate(None, old, {"new": old - gain}, "loss", support=(0, 1), ids=ids, **options)


def numbered_call(ledger, name, first_id=-2000, first_group=0, skip=0):
    rows = np.arange(skip, 300)
    return ledger.gate(
        *(rows % 2, rows / 512, {name: rows / 1024}, "brier"),
        ids=first_id + rows,
        groups=first_group + rows // 2,
        alpha=0.2,
        accept="no-skill",
    )


def test_the_first_format_still_opens_and_knows_its_holdouts():
    """format-1.db was written by these calls in the first release. Never write it again."""
    shutil.copy(HERE / "format-1.db", "l.db")
    shown, blind = rc.Ledger("l.db"), rc.Ledger("l.db", blind=True)
    assert [(a.name, a.alpha, a.blind, len(a.attempts)) for a in shown.accounts()] == [
        ("unnamed-1", 0.05, False, 2),
        ("march", 0.1, True, 1),
        ("unnamed-3", 0.2, False, 1),
    ]
    assert fixture_call(shown, 0, 0.25).ledger.repeat
    assert fixture_call(shown, 399, 0.125).alpha == 0.005
    assert fixture_call(blind, 1000, 0.5, alpha=0.1).ledger.repeat
    assert fixture_call(blind, 5000, 0.25, alpha=0.1, holdout="march").alpha == 0.00625
    assert numbered_call(shown, "new").ledger.repeat
    for known_by, changes in {
        "values": {"first_id": 9000, "first_group": 9000},
        "ids": {"first_group": 9000, "skip": 2},
        "groups": {"first_id": 9000, "skip": 2},
    }.items():
        shutil.copy(HERE / "format-1.db", "l.db")
        assert numbered_call(shown, known_by, **changes).ledger.attempt.number == 2


def other_database():
    with closing(sqlite3.connect("l.db")) as connection:
        connection.execute("CREATE TABLE orders (price)")


def newer_ledger():
    shutil.copy(HERE / "format-1.db", "l.db")
    with closing(sqlite3.connect("l.db")) as connection:
        connection.execute("PRAGMA user_version = 99")


@pytest.mark.parametrize(
    ("write", "complaint"),
    [
        (lambda: Path("l.db").write_text("id,y\n1,0\n"), "not a database"),
        (lambda: Path("l.db").write_text(""), "is empty"),
        (lambda: Path("l.db").write_text("x"), "not a database"),
        (lambda: Path("l.db").write_bytes((HERE / "format-1.db").read_bytes()[:9000]), "damaged"),
        (other_database, "not a ledger"),
        (newer_ledger, "format version 99"),
    ],
)
def test_another_file_is_refused_and_left_alone(holdout, gate, command, write, complaint):
    write()
    before = Path("l.db").read_bytes()
    for result in (gate(holdout(), "good"), command("ledger", "l.db")):
        assert (result.code, result.out) == (2, "")
        assert complaint in result.err
    assert Path("l.db").read_bytes() == before


def test_a_write_asks_for_the_disk_and_not_only_its_cache(tmp_path):
    with store.opened(tmp_path / "ledger.db", write=True) as file:
        assert file._run("PRAGMA fullfsync").fetchone() == (1,)
