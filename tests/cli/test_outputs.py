"""No output replaces a file of another kind, passes for a fresh one, or leaves a draft."""

import errno
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import riskcert as rc
from riskcert.cli import run

COLUMNS = ["rows.csv", "--incumbent", "old", "--candidate", "new", "--metric", "score"]
COLUMNS += ["--support", "0", "1"]
OUTPUTS = {"--out": "r.json", "--report": "r.html", "--markdown": "r.md"}
WRITE_ALL = [word for pair in OUTPUTS.items() for word in pair]


@pytest.fixture(autouse=True)
def _rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("rows.csv").write_text("old,new\n" + "0,1\n1,1\n" * 40)


def files():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


def decision():
    return rc.gate(None, [0] * 40, [1] * 40, "score", support=(0, 1))


def test_no_output_replaces_a_file_of_another_kind():
    assert run(["gate", *COLUMNS, *WRITE_ALL, "--ledger", "l.db", "--holdout", "h"]) == 0
    watch = rc.Watch("score", support=(0, 1))
    rc.save_watch(watch, "w.json")
    others = {"data.csv": "a\n1\n", "notes.md": "### Notes\n", "a.json": "{}", "a.png": "text"}
    for name, text in (others | {"index.html": "<!doctype html><title>Home</title>"}).items():
        Path(name).write_text(text)
    before = files()
    savers = {
        "r.json": lambda path: rc.save_release(decision(), path),
        "r.html": lambda path: rc.save_report(decision(), path),
        "w.json": lambda path: rc.save_watch(watch, path),
    }
    for name in before:
        for flag in (flag for flag, own in OUTPUTS.items() if own != name):
            assert run(["gate", *COLUMNS, flag, name]) == 2
        for save in (save for own, save in savers.items() if own != name):
            with pytest.raises(rc.InputError, match="is not replaced"):
                save(name)
        assert run(["plan", *COLUMNS, "--plot", name]) == 2
    assert run(["watch", *COLUMNS, "--state", "r.json"]) == 2
    assert {name: data for name, data in files().items() if name in before} == before
    assert not list(Path().glob(".*"))


def test_an_empty_file_or_one_of_the_same_kind_is_replaced_and_dated():
    for name in OUTPUTS.values():
        Path(name).touch()
    for _ in range(2):
        assert run(["gate", *COLUMNS, *WRITE_ALL]) == 0
        assert run(["plan", *COLUMNS, "--plot", "power.svg"]) == 0
    for name in OUTPUTS.values():
        assert re.search(r"20\d\d-\d\d-\d\d", Path(name).read_text("utf-8"))


@pytest.mark.parametrize("slip", [["--target", "absent"], ["--no-such-flag"], ["--alpha", "2"]])
def test_after_an_error_earlier_outputs_are_kept_and_named(slip, capsys):
    assert run(["gate", *COLUMNS, *WRITE_ALL]) == 0
    Path("policy.toml").write_text('markdown = "r.md"')
    before = files()
    outputs = ["--out=r.json", "--report", "r.html", "--config", "policy.toml"]
    assert run(["gate", *COLUMNS, *outputs, *slip]) == 2
    stale = re.findall(r"(\S+) is from an earlier run", capsys.readouterr().err)
    assert stale == ["r.json", "r.html", *["r.md"] * (slip != ["--no-such-flag"])]
    assert files() == before


def test_a_full_disk_names_the_file_and_leaves_no_draft(monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    rc.save_release(decision(), "r.json")
    before = files()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(rc.InputError, match="No space") as caught:
        rc.save_release(decision(), "r.json")
    assert (caught.value.where, files()) == ("r.json", before)


@pytest.mark.skipif(sys.platform == "win32", reason="It needs POSIX signals.")
def test_a_signal_in_a_write_names_the_file_and_leaves_no_draft():
    program = (
        "import os, signal, riskcert.cli as cli\n"
        f"os.fsync = lambda _: signal.raise_signal({signal.SIGTERM:d})\n"
        "cli.main()"
    )
    command = [sys.executable, "-c", program, "gate", *COLUMNS, "--out", "r.json"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stdout, list(files())) == (2, "", ["rows.csv"])
    assert "SIGTERM. r.json was not written" in result.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="It needs a POSIX shell.")
@pytest.mark.parametrize(("closed", "code"), [(">&-", 2), ("2>&-", 0)])
def test_a_closed_stream_is_never_taken_for_a_retain(closed, code):
    command = f"'{sys.executable}' -m riskcert gate {' '.join(COLUMNS)} {closed}"
    result = subprocess.run(command, shell=True, capture_output=True, text=True, check=False)
    assert (result.returncode, "Traceback" in result.stderr) == (code, False)
