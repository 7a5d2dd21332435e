"""`riskcert watch` on logs that grow, and on logs that misbehave."""

import json
import os
import re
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
from riskcert.io.log import repeats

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
        usual = FLAGS[:-2] if "--state" in flags else FLAGS
        code = run(["watch", log, *usual, "--candidate", candidate, "--json", *flags])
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


@pytest.mark.parametrize("between", [False, True])
@pytest.mark.parametrize("decisions", [False, True])
def test_a_batch_that_is_appended_twice_stops_unless_it_is_accepted(look, between, decisions):
    rows = ROWS.select(pl.col("y", "old", "better").round(0 if decisions else 6))
    for count in (100, 400) if between else ():
        rows[:count].write_csv("log.csv")
        assert look("log.csv")["n"] == count
    pl.concat([rows[:400], rows[100:400], rows[400:500]]).write_csv("log.csv")
    seen = look("log.csv")
    assert (seen["code"], "The check 'dependence' failed" in seen["error"]) == (2, True)
    assert 400 <= int(re.search(r"line (\d+) of log.csv", seen["error"])[1]) <= 410
    assert look("log.csv", "--accept", "dependence")["n"] == 800


@pytest.mark.parametrize("chance", [0.5, 0.1, 0.001])
def test_independent_rows_with_few_values_never_look_repeated(chance):
    rows = (np.random.default_rng(0).random(10**6) < chance).astype(np.uint64)
    assert repeats.first_repeat(repeats.stretches(rows)[1], {}) is None
    assert repeats.first_repeat(repeats.stretches(np.tile(rows[:200_000], 2))[1], {}) is not None


@pytest.mark.parametrize("log", ["log", "log/a.csv", "log/*.csv"])
@pytest.mark.parametrize("rotated", ["a.csv.1", "a.csv-2027-01-02"])
def test_rows_written_just_before_a_rotation_are_counted_or_stop_the_watch(look, log, rotated):
    Path("log").mkdir()
    ROWS[1400:].write_csv("log/a.csv.9")
    os.utime("log/a.csv.9", (0, 0))
    ROWS[:300].write_csv("log/a.csv")
    with_ids = ["--id", "id", "--state", "ids.json"]
    assert look(log)["n"] == look(log, *with_ids)["n"] == 300
    ROWS[:500].write_csv("log/a.csv")
    Path("log/a.csv").rename(f"log/{rotated}")
    ROWS[500:600].write_csv("log/a.csv")
    assert look(log)["code"] == 2
    assert_counted(look(log, *with_ids), 600)
    assert_counted(look(log, *with_ids), 600)
    Path("log/a.csv.2.gz").touch()
    assert "a.csv.2.gz cannot be watched" in look(log, *with_ids)["error"]


def write(rows, name):
    {"csv": rows.write_csv, "jsonl": rows.write_ndjson, "parquet": rows.write_parquet}[
        name.partition(".")[2]
    ](name)


@pytest.mark.parametrize("flags", [[], ["--id", "id"]], ids=str)
@pytest.mark.parametrize("name", ["log.csv", "log.jsonl", "log.parquet"])
def test_rows_from_the_first_empty_label_on_wait_until_it_is_filled_in(look, name, flags):
    for rows, empty in ((50, range(50)), (300, [120, 200]), (500, [200, 499]), (600, [])):
        y = pl.when(~pl.col("id").is_in(empty)).then("y")
        write(ROWS[:rows].with_columns(y=y), name)
        for seen in (look(name, *flags), look(name, *flags)):
            counted = min(empty, default=rows)
            assert (seen.get("n"), seen.get("waiting")) == (counted, rows - counted), seen
    assert_counted(seen, 600)


def test_a_log_without_ids_names_the_line_that_waits_and_keeps_groups_whole(look):
    y = pl.when(pl.col("id") != 23).then("y")
    ROWS[:50].drop("note").with_columns(y=y).write_csv("log.csv")
    seen = look("log.csv", "--group", "day")
    assert (seen["n"], seen["waiting"], seen["first_waiting"]) == (20, 30, "line 25 of log.csv")


@pytest.mark.parametrize("long", [False, True])
@pytest.mark.parametrize("name", ["labels.csv", "labels.jsonl", "labels.parquet"])
def test_a_log_of_labels_is_joined_by_a_key_of_several_columns(look, name, long):
    rows = ROWS.with_columns(id=pl.col("id") % 5)
    log, flags = rows.select("day", "id", "old", "better"), ["--id", "day", "--id", "id"]
    if long:
        log = log.unpivot(index=["day", "id"]).sort("day", "id", maintain_order=True)
        flags += ["--model", "variable", "--value", "value"]
    for predicted, labelled, counted in (
        (100, rows[:0], 0),
        (400, rows[1:300], 0),
        (400, rows[:350], 350),
        (900, rows, 900),
    ):
        log[: predicted * (1 + long)].write_csv("log.csv")
        write(labelled.select("id", "y", "day").sort("y", descending=True), name)
        seen = look("log.csv", "--labels", name, *flags)
        assert (seen.get("n"), seen.get("waiting")) == (counted, predicted - counted), seen
    assert_counted(seen, 900)


def test_labels_need_ids_and_a_half_written_label_waits(look):
    ROWS[:3].drop("y").write_csv("log.csv")
    Path("labels.csv").write_text("id,y\n0,1\n1,")
    assert "--id" in look("log.csv", "--labels", "labels.csv")["error"]
    assert look("log.csv", "--labels", "labels.csv", "--id", "id")["waiting"] == 2


def test_a_filtered_log_is_watched_under_a_policy(look):
    policy = ["--require", "auc >= incumbent", "--require", "recall >= 0.3", "--threshold", "0.4"]
    for count in (400, 1500):
        ROWS[:count].with_columns(side=pl.col("id") % 2).write_csv("log.csv")
        seen = look("log.csv", "--id", "id", "--where", "side=1", *policy)
    options = {"require": policy[1:4:2], "threshold": 0.4}
    expected = rc.Watch("brier", **options).update(Y[1:1500:2], OLD[1::2], NEW["better"][1::2])
    assert [each["lower"] for each in seen["criteria"]] == pytest.approx(
        [each.lower for each in expected.criteria], rel=1e-5
    )


def test_the_same_state_goes_on_once_the_average_is_given(look):
    sizes = np.where(np.arange(300) % 20, 1, 60)
    user = np.repeat(np.arange(300), sizes)
    large = sizes[user] > 1
    y = np.arange(user.size) % 2
    rows = {
        "user": user,
        "y": y,
        "old": abs(y - 0.4),
        "better": abs(y - np.where(large, 0.6, 0.05)),
    }
    pl.DataFrame(rows).write_parquet("log.parquet")
    assert "--average" in look("log.parquet", "--group", "user")["error"]
    assert look("log.parquet", "--group", "user", "--average", "groups")["outcome"] == "better"


@pytest.mark.parametrize("flags", [[], ["--id", "id"]], ids=str)
def test_json_records_may_lack_the_key_of_a_label_that_is_not_known(look, flags):
    ROWS[:100].write_ndjson("log.jsonl")
    look("log.jsonl", *flags)
    with Path("log.jsonl").open("a", encoding="utf-8") as log:
        log.write(ROWS[100:130].drop("y").write_ndjson())
    seen = look("log.jsonl", *flags)
    assert (seen["n"], seen["waiting"], seen["first_waiting"]) == (100, 30, "line 101 of log.jsonl")
    ROWS[:200].write_ndjson("log.jsonl")
    assert_counted(look("log.jsonl", *flags), 200)
