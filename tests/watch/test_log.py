"""`riskcert watch` on logs that grow, and on logs that misbehave."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from filelock import FileLock
from populations import classification

import riskcert as rc
from riskcert.cli import run

Y, OLD, NEW = classification(1500)
ROWS = pl.DataFrame(
    {"id": np.arange(1500), "day": np.arange(1500) // 5, "y": Y, "old": OLD, **NEW}
).with_columns(note=pl.when(pl.col("id") % 3 == 0).then(pl.lit('é, "two"\nlines')))
FLAGS = ["--target", "y", "--incumbent", "old", "--loss", "brier", "--state", "state.json"]


@pytest.fixture
def look(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("riskcert.io.log.catching_up._PAUSE", 0)

    def look(log, *flags, candidate="better"):
        code = run(["watch", log, *FLAGS, "--candidate", candidate, "--json", *flags])
        out, error = capsys.readouterr()
        return {"code": code, "error": error, **(json.loads(out) if out else {})}

    return look


def assert_counted(seen, rows, **columns):
    expected = rc.Watch("brier").update(Y[:rows], OLD[:rows], NEW["better"][:rows], **columns)
    assert seen["n"] == rows, seen
    assert (seen["estimate"], seen["upper"]) == pytest.approx(
        (expected.estimate, expected.upper), rel=1e-5
    )


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("log.csv", ROWS.write_csv()),
        (
            "log.txt",
            "\ufeffShadow traffic\r\n"
            + ROWS.write_csv(separator=";", decimal_comma=True, line_terminator="\r\n"),
        ),
        ("log.jsonl", ROWS.write_ndjson()),
    ],
    ids=["csv", "spreadsheet", "jsonl"],
)
def test_a_log_cut_at_any_byte_counts_each_row_once(look, name, text, grouped):
    data, flags = text.encode(), ["--group", "day"] * grouped
    inside = [data.index("é".encode(), 2000) + 1, data.index(b"lines", 3000) + 2]
    cuts = [0, 30, 90, *inside, *np.random.default_rng(0).integers(len(data), size=8)]
    for cut in sorted(cuts):
        Path(name).write_bytes(data[:cut])
        seen = look(name, *flags)
        assert seen["code"] in (0, 1), seen
    Path(name).write_bytes(data)
    if grouped:
        assert_counted(look(name, *flags), 1495, groups=ROWS["day"][:1495])
        assert_counted(look(name, *flags, "--complete"), 1500, groups=ROWS["day"])
    else:
        assert_counted(look(name), 1500)


def test_a_rerun_changes_nothing_and_exit_codes_follow_the_gate(look):
    ROWS[:20].write_csv("log.csv")
    assert (look("log.csv")["code"], look("log.csv")["outcome"]) == (1, "undecided")
    ROWS.write_csv("log.csv")
    first, saved = look("log.csv", "--out", "release.json"), Path("state.json").read_bytes()
    assert (first["code"], first["outcome"]) == (0, "better")
    assert look("log.csv") == first
    assert Path("state.json").read_bytes() == saved
    assert rc.load_release("release.json").weights == {"better": 1.0}
    Path("state.json").unlink()
    worse = look("log.csv", candidate="worse")
    assert (worse["code"], worse["outcome"]) == (1, "worse")


def test_a_last_line_with_no_end_waits_unless_the_log_is_complete(look):
    Path("log.csv").write_text("y,old,better\n1,0.5,0.6\n1,0.5,0.7")
    seen = look("log.csv")
    assert (seen["n"], "unfinished end of log.csv" in seen["error"]) == (1, True)
    assert look("log.csv", "--complete")["n"] == 2
    Path("log.csv").write_text("y,old,better\n1,0.5,0.6\n1,0.5,0.75\n")
    assert "no longer begins" in look("log.csv")["error"]
    Path("log.csv").write_text("y,old,better\n1,0.5,0.6\n1,0.5,0.7\n0,0.5,0.1\n")
    assert look("log.csv")["n"] == 3


@pytest.mark.parametrize("grouped", [False, True])
def test_a_folder_of_parquet_files_with_one_half_written(look, grouped):
    flags = ["--group", "day"] * grouped
    Path("log").mkdir()
    assert look("log", *flags)["n"] == 0
    for number, (start, stop) in enumerate([(0, 3), (3, 502), (502, 1001), (1001, 1500)], 8):
        path = Path(f"log/part-{number}.parquet")
        ROWS[start:stop].write_parquet(path)
        if number != 9:
            whole = path.read_bytes()
            path.write_bytes(whole[:200])
            assert "unfinished" in look("log", *flags)["error"]
            path.write_bytes(whole)
    columns = {"groups": ROWS["day"]} if grouped else {}
    assert_counted(look("log", *flags, "--complete"), 1500, **columns)
    Path("log/part-9.parquet").rename("log/merged.parquet")
    assert "part-9.parquet is no longer in log" in look("log", *flags)["error"]


def test_a_group_may_be_a_partition_folder(look):
    for day in range(4):
        Path(f"log/day={day}").mkdir(parents=True)
        ROWS.filter(day=day).drop("day").write_parquet(f"log/day={day}/rows.parquet")
        assert look("log", "--group", "day")["units"] == day


@pytest.mark.parametrize("rows", [ROWS[:50], ROWS[100:400], ROWS[:400].reverse()])
def test_a_truncated_rotated_or_rewritten_log_needs_ids(look, rows):
    ROWS[:100].write_csv("log.csv")
    look("log.csv")
    look("log.csv", "--id", "id", "--state", "ids.json")
    saved = Path("state.json").read_bytes()
    rows.write_csv("log.csv")
    seen = look("log.csv")
    assert (seen["code"], "--id" in seen["error"]) == (2, True)
    assert Path("state.json").read_bytes() == saved
    seen = look("log.csv", "--id", "id", "--state", "ids.json")
    assert_counted(seen, max(100, rows["id"].max() + 1))


def test_ids_follow_a_log_through_compaction_into_another_format(look):
    Path("log").mkdir()
    ROWS[:700].write_csv("log/today.csv")
    look("log", "--id", "id")
    Path("log/today.csv").unlink()
    ROWS.write_parquet("log/all.parquet")
    seen = look("log", "--id", "id")
    assert_counted(seen, 1500)
    assert seen["copies_skipped"] == 700


def test_a_bad_row_is_named_by_its_line_in_the_log_and_can_be_corrected(look):
    good = "y,old,better\n" + "1,0.5,0.6\n" * 10
    Path("log.csv").write_text(good)
    look("log.csv")
    Path("log.csv").write_text(good + "1,0.5,0.6\n1,0.5,7.5\n")
    assert "7.5 at line 13 of log.csv" in look("log.csv")["error"]
    Path("log.csv").write_text(good + "1,0.5,0.6\n1,0.5,0.75\n")
    assert look("log.csv")["n"] == 12


def test_a_group_that_returns_is_refused(look):
    ROWS[:20].write_csv("log.csv")
    look("log.csv", "--group", "day")
    pl.concat([ROWS[:20], ROWS[:1], ROWS[20:30]]).write_csv("log.csv")
    assert "'0' of day returns" in look("log.csv", "--group", "day")["error"]


def test_changed_settings_and_misplaced_state_are_refused(look):
    ROWS.write_csv("log.csv")
    look("log.csv")
    assert "alpha was 0.05, now 0.2" in look("log.csv", "--alpha", "0.2")["error"]
    assert "candidates ['equal']" in look("log.csv", candidate="equal")["error"]
    assert "already an input" in look("log.csv", "--state", "log.csv")["error"]
    rc.save_watch(rc.load_watch("state.json"), "state.json")
    assert "saved from Python" in look("log.csv")["error"]


@pytest.mark.parametrize("saving", [True, False])
def test_follow_looks_until_there_is_a_verdict(look, monkeypatch, capsys, saving):
    sizes = iter(range(20, 1500, 100))
    monkeypatch.setattr("time.sleep", lambda seconds: ROWS[: next(sizes)].write_csv("log.csv"))
    ROWS[:0].write_csv("log.csv")
    flags = FLAGS if saving else FLAGS[:-2]
    assert run(["watch", "log.csv", *flags, "--candidate", "better", "--follow", "--json"]) == 0
    out, error = capsys.readouterr()
    assert "20 rows: undecided" in error
    assert_counted(json.loads(out), next(sizes) - 100)


def test_runs_at_once_take_turns(look):
    ROWS[:700].write_csv("log.csv")
    look("log.csv")
    ROWS.write_csv("log.csv")
    command = [sys.executable, "-m", "riskcert", "watch", "log.csv", *FLAGS]
    command += ["--candidate", "better", "--json"]
    for process in [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(3)]:
        assert_counted(json.loads(process.communicate()[0]), 1500)
    assert_counted(look("log.csv"), 1500)


def test_a_run_waits_for_the_one_that_holds_the_state(look):
    ROWS.write_csv("log.csv")
    with ThreadPoolExecutor() as pool, FileLock(Path("state.json.lock").resolve()):
        waiting = pool.submit(look, "log.csv")
        assert not wait([waiting], timeout=0.5).done
        assert not Path("state.json").exists()
    assert_counted(waiting.result(), 1500)


def test_a_run_that_dies_before_saving_loses_no_row(look, monkeypatch):
    ROWS[:700].write_csv("log.csv")
    look("log.csv")
    ROWS.write_csv("log.csv")

    def die(descriptor):
        raise OSError("The disk is full.")

    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", die)
        seen = look("log.csv")
    assert (seen["code"], "released" in seen) == (2, False)
    assert_counted(look("log.csv"), 1500)


WRITERS = {
    "log.parquet": lambda rows, turn: rows.write_parquet("log.parquet", row_group_size=99 + turn),
    "log.csv": lambda rows, turn: rows.write_csv("log.csv", line_terminator="\r\n"[turn % 2 :]),
    "log.jsonl": lambda rows, turn: rows.write_ndjson("log.jsonl"),
}


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("name", WRITERS)
def test_a_log_that_is_written_anew_with_its_old_rows_first_resumes(look, name, grouped):
    flags = ["--group", "day"] * grouped
    for turn, count in enumerate([3, 403, 403, 404, 1000, 1500]):
        rows = ROWS[:count].with_columns(
            pl.col("y").cast([pl.Int64, pl.Float64][turn % 2]),
            pl.col("old") * (1 + 2e-16 * turn),
            turn=turn,
        )
        WRITERS[name](rows, turn)
        assert look(name, *flags)["n"] == ((count - 1) // 5 * 5 if grouped else count)
    columns = {"groups": ROWS["day"]} if grouped else {}
    assert_counted(look(name, *flags, "--complete"), 1500, **columns)
    for other in (ROWS[:1499], ROWS.reverse(), ROWS[:0], ROWS.with_columns(y=1 - pl.col("y"))):
        WRITERS[name](other, 0)
        assert "no longer begins with the 1,500 rows" in look(name, *flags)["error"]


def test_a_log_that_is_caught_while_it_is_written_anew_gets_time(look, monkeypatch):
    ROWS[:700].write_csv("log.csv")
    look("log.csv")
    sizes = iter([300, 1500])
    monkeypatch.setattr("time.sleep", lambda seconds: ROWS[: next(sizes)].write_csv("log.csv"))
    Path("log.csv").write_text("")
    assert_counted(look("log.csv"), 1500)


def test_a_group_may_go_on_in_a_file_that_sorts_before_the_older_ones(look):
    Path("log").mkdir()
    for name, start, stop in [("z", 0, 3), ("m", 3, 502), ("c", 502, 1001), ("a", 1001, 1500)]:
        ROWS[start:stop].write_parquet(f"log/{name}.parquet")
        assert look("log", "--group", "day")["n"] == (stop - 1) // 5 * 5


@pytest.mark.parametrize("between", [False, True])
def test_snapshots_of_the_log_so_far_are_not_counted_twice(look, between):
    Path("log").mkdir()
    ROWS[:700].write_parquet("log/monday.parquet")
    if between:
        look("log")
    ROWS.write_parquet("log/friday.parquet")
    assert "friday.parquet repeats the rows of monday.parquet" in look("log")["error"]
    assert_counted(look("log", "--id", "id", "--state", "ids.json"), 1500)


def test_files_that_agree_by_chance_all_count(look):
    Path("log").mkdir()
    for name in "ab":
        Path(f"log/{name}.csv").write_text("y,old,better\n0,0,1\n" + "1,1,1\n" * 99)
    assert look("log")["n"] == 200


def test_a_look_before_any_row_fixes_no_setting(look):
    ROWS[:0].write_csv("log.csv")
    look("log.csv", "--alpha", "0.2", candidate="equal")
    ROWS.write_csv("log.csv")
    assert_counted(look("log.csv"), 1500)


def fixture_log(rows, ending):
    lines = [f"{i % 2},0.5,{0.2 + i % 2 / 2 + i % 7 / 50:.2f},day {i // 3}" for i in range(rows)]
    Path("log.csv").write_bytes(ending.join(["y,old,better,day", *lines, ""]).encode())


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_the_first_state_format_resumes_a_log(look, ending):
    Path("state.json").write_bytes(Path(__file__).with_name("log-state-v1.json").read_bytes())
    fixture_log(61, ending)
    seen = look("log.csv", "--group", "day")
    assert (seen["n"], seen["units"]) == (60, 20)
    assert rc.load_watch("state.json").state.history[0][0] == 9
