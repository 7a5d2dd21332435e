"""Long tables, keys and filters through `gate`, `plan`, `watch` and `apply`."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from populations import classification

import riskcert as rc
from riskcert.cli import run

Y, OLD, NEW = classification(600)
ROW = np.arange(600)
WIDE = pl.DataFrame(
    {"task": ROW // 100, "item": ROW % 100, "y": Y, "old": OLD, "new": NEW["better"]}
)
LONG = WIDE.unpivot(["old", "new"], index=["task", "item", "y"], variable_name="llm")
LONG = LONG.sort("task", "item", maintain_order=True)
MODELS = "--incumbent old --candidate new"
BRIER = f"{MODELS} --target y --metric brier"
AS_LONG = "--model llm --value value --id task --id item"


@pytest.fixture
def command(capsys):
    def call(line):
        code = run([*line.split(), *["--json"] * (not line.startswith("apply"))])
        out, error = capsys.readouterr()
        return {
            "code": code,
            "out": out,
            "error": error,
            **json.loads(out if out[:1] == "{" else "{}"),
        }

    return call


def change(rows):
    return pytest.approx(
        rc.gate(Y[rows], OLD[rows], {"new": NEW["better"][rows]}, "brier").estimate
    )


def test_a_long_table_is_gated_and_planned_as_the_wide_one(command):
    LONG.write_csv("long.csv")
    WIDE.write_csv("wide.csv")
    assert command(f"gate long.csv {AS_LONG} {BRIER}")["estimate"] == change(ROW)
    assert command(f"plan long.csv {AS_LONG} {BRIER}") == command(f"plan wide.csv {BRIER}")


def test_a_filter_is_stated_in_the_verdict(command):
    WIDE.write_csv("wide.csv")
    seen = command(f"gate wide.csv {BRIER} --where task=0 --where task=1")
    assert seen["estimate"] == change(ROW[:200])
    assert "task is 0 or 1" in seen["assumptions"][-1]
    assert command(f"gate wide.csv {BRIER} --where task!=0")["code"] == 2


def test_pass_and_fail_are_scores_and_never_losses(command):
    Path("f.csv").write_text("old,new\n" + "FAIL,PASS\nPASS,PASS\n" * 20)
    assert command(f"gate f.csv {MODELS} --metric score --support 0 1")["estimate"] == -0.5
    assert (
        "not a plain number" in command(f"gate f.csv {MODELS} --metric loss --support 0 1")["error"]
    )


def test_a_watch_counts_items_up_to_the_first_that_a_model_lacks(command):
    watch = f"watch long.csv {AS_LONG} {BRIER} --state state.json"
    pl.concat([LONG[:201], LONG[202:400]]).write_csv("long.csv")
    seen = command(watch)
    assert (seen["n"], seen["estimate"]) == (100, change(ROW[:100]))
    assert "line 202 of long.csv" in seen["error"]
    assert "missing from 'new'" in command(f"{watch} --complete")["error"]
    with Path("long.csv").open("a") as log:
        log.write(pl.concat([LONG[201], LONG[400:]]).write_csv(include_header=False)[:-3])
    assert command(watch)["n"] == command(watch)["n"] == 599
    assert "began with another" in command(f"{watch} --where task=1")["error"]


def test_a_watch_follows_one_file_for_each_model_in_whole_groups(command):
    Path("runs").mkdir()
    LONG.filter(llm="old").write_ndjson("runs/old.jsonl")
    LONG.filter(llm="new")[:450].write_ndjson("runs/new.jsonl")
    seen = command(f"watch runs {AS_LONG.replace('llm', 'file')} {BRIER} --group task")
    assert seen["n"] == 400


def test_apply_pairs_files_and_counts_the_rows_that_fall_back(command):
    WIDE.write_csv("wide.csv")
    assert command(f"gate wide.csv {BRIER} --guard --out release.json")["code"] == 0
    Path("old.csv").write_text("p\n0.5\n0\n0.5\n0.5\n")
    Path("new.csv").write_text("p\n0.51\n1\n0.49\n0.5\n")
    seen = command("apply release.json old.csv new.csv --by-position --out served.csv")
    assert pl.read_csv("served.csv")["prediction"].to_list() == [0.51, 0, 0.49, 0.5]
    assert "1 of them (25%)" in seen["out"]


def test_apply_finds_classes_by_name_and_flags_rows_above_the_threshold(command):
    names = {"old_ham": 1 - OLD, "old_spam": OLD, "new_ham": 1 - NEW["better"]}
    frame = pl.DataFrame({"y": np.array(["ham", "spam"])[Y.astype(int)], **names})
    frame.with_columns(new_spam=NEW["better"]).write_csv("f.csv")
    flags = "--incumbent old_* --candidate new_* --target y --metric accuracy --positive spam"
    assert command(f"gate f.csv {flags} --threshold 0.4 --margin -0.5 --out r.json")["code"] == 0
    Path("next.csv").write_text("new_Spam,new_ham\n0.45,0.55\n0.1,0.9\n")
    assert command("apply r.json next.csv --out served.csv")["code"] == 0
    assert pl.read_csv("served.csv")["prediction_positive"].to_list() == [1, 0]
    Path("next.csv").write_text("new_spam,new_eggs\n0.45,0.55\n")
    assert "none for 'ham'" in command("apply r.json next.csv --out other.csv")["error"]
