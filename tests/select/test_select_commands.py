"""`riskcert select`, `gate --selection` and `gate --proxy`, from a pool to a verdict."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import riskcert as rc
from riskcert.cli import run

SIZE = 4000
_rng = np.random.default_rng(0)
NEW = _rng.uniform(0.02, 0.98, SIZE).round(4)
OLD = np.clip(NEW + _rng.normal(0, 0.25, SIZE), 0.01, 0.99).round(4)
Y = (_rng.random(SIZE) < NEW).astype(int)
IDS = [f"{i:05d}" if i % 2 else f"-a{i}" for i in range(SIZE)]
MODELS = "--id id --incumbent old --candidate new"
SELECT = f"select pool.csv {MODELS} --metric brier --seed 0 --state s.json"


@pytest.fixture(autouse=True)
def pool(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pl.DataFrame({"id": IDS, "row": range(SIZE), "old": OLD, "new": NEW}).write_csv("pool.csv")


def riskcert(line):
    return run(line.split())


def read(path):
    return pl.read_excel(path) if path.endswith("xlsx") else pl.read_csv(path, infer_schema=False)


def fill(path, out, **columns):
    frame = read(path).reverse()
    rows = frame["row"].cast(int).to_numpy()
    frame.with_columns(**{name: values[rows] for name, values in columns.items()}).write_csv(out)


def verdict(capsys, line):
    capsys.readouterr()
    code = riskcert(line + " --json")
    return code, json.loads(capsys.readouterr().out)


@pytest.mark.parametrize("out", ["rows.csv", "rows.xlsx"])
def test_from_a_pool_to_what_is_served(out, capsys):
    assert riskcert(f"{SELECT} --budget 400 --blend --out {out}") == 0
    assert read(out).columns == ["id", "row", "riskcert_draw", "label"]
    fill(out, "done.csv", y=np.array(["ok", "fraud"])[Y])
    line = "gate done.csv --selection s.json --target y --positive fraud"
    code, record = verdict(capsys, f"{line} --out release.json --report r.html --ledger l.db")
    selection = rc.select(OLD, {"new": NEW}, "brier", budget=400, blend=True, rng=0)
    assert code == 0
    assert record["labelling"]["round"] == 1
    assert Path("r.html").exists()
    assert verdict(capsys, line)[1]["upper"] == selection.gate(Y[selection.rows]).upper
    assert riskcert("apply release.json pool.csv --out served.csv") == 0
    served = rc.load_release("release.json").apply(OLD, {"new": NEW})
    assert np.array_equal(pl.read_csv("served.csv", infer_schema_length=None)["prediction"], served)


def test_rounds(capsys):
    assert riskcert(f"{SELECT} --budget 10 --out r1.csv --show-predictions") == 0
    assert {"old", "new"} < set(read("r1.csv").columns)
    files, code = [], 1
    while code == 1:
        files.append(f"done{len(files) + 1}.csv")
        fill(f"r{len(files)}.csv", files[-1], label=Y)
        code, record = verdict(capsys, f"gate {' '.join(files)} --selection s.json")
        assert record["labelling"]["undecided"] == (code == 1)
        line = f"select pool.csv --state s.json --next-round --out r{len(files) + 1}.csv"
        assert riskcert(line) == 0
    assert code == 0
    assert len(files) > 1
    assert riskcert(f"gate {' '.join(files)} --selection s.json") == 2
    read("pool.csv").reverse().write_csv("other.csv")
    assert riskcert("select other.csv --state s.json --next-round --out more.csv") == 2


def test_nothing_is_redrawn_overwritten_or_changed():
    assert riskcert(f"{SELECT} --budget 400 --out rows.csv") == 0
    fill("rows.csv", "done.csv", label=Y)
    before = [Path(name).read_bytes() for name in ("s.json", "done.csv")]
    assert riskcert(f"{SELECT} --budget 400 --out again.csv") == 2
    assert riskcert(f"{SELECT} --next-round --out done.csv") == 2
    assert riskcert(f"{SELECT} --next-round --budget 9 --out again.csv") == 2
    assert riskcert("gate done.csv --selection s.json --out s.json") == 2
    assert before == [Path(name).read_bytes() for name in ("s.json", "done.csv")]
    assert riskcert(f"gate done.csv --selection s.json {MODELS} --metric brier") == 0
    assert riskcert("gate done.csv --selection s.json --margin -1") == 2
    assert riskcert("gate rows.csv --selection s.json") == 2
    Path("s.json").write_text(Path("s.json").read_text().replace("0.05", "0.25"))
    assert riskcert("gate done.csv --selection s.json") == 2


def test_a_foreign_state_file_is_refused_even_if_it_drew_the_same_rows():
    for name, seed in (("a", 1), ("b", 2)):
        line = f"select pool.csv {MODELS} --metric accuracy --budget {SIZE} --seed {seed}"
        assert riskcert(f"{line} --out {name}.csv --state {name}.json") == 0
    fill("a.csv", "done.csv", label=Y)
    assert [riskcert(f"gate done.csv --selection {name}.json") for name in "ab"] == [0, 2]


def test_a_column_of_the_pool_is_never_taken_for_the_labels():
    read("pool.csv").with_columns(label=0).write_csv("pool.csv")
    assert riskcert(f"{SELECT} --budget 40 --out rows.csv") == 2
    assert riskcert(f"{SELECT} --budget 40 --out rows.csv --target truth") == 0
    assert riskcert("gate rows.csv --selection s.json") == 2


def test_missing_labels(capsys):
    riskcert(f"{SELECT} --budget 400 --out rows.csv")
    fill("rows.csv", "done.csv", label=Y)
    done = read("done.csv")
    done[1:].with_columns(label=done["label"][1:].scatter(0, None)).write_csv("gaps.csv")
    assert riskcert("gate gaps.csv --selection s.json") == 2
    code, record = verdict(capsys, "gate gaps.csv --selection s.json --missing worst")
    assert code == 0
    assert record["labelling"]["missing"] == 2


def test_rows_that_an_unused_id_clusters_stop_a_release(capsys):
    users = np.arange(SIZE) % 40
    pl.DataFrame(
        {"id": IDS, "row": range(SIZE), "user_id": users, "old": 0.4, "new": 0.6}
    ).write_csv("pool.csv")
    riskcert(f"{SELECT} --budget 1500 --out rows.csv")
    fill("rows.csv", "done.csv", label=1 * (users < 23))
    assert riskcert("gate done.csv --selection s.json") == 2
    assert "user_id" in capsys.readouterr().err
    assert riskcert("gate done.csv --selection s.json --accept dependence") == 0


def test_a_judge_and_a_benchmark(capsys):
    old, new = 1.0 * (OLD > 0.5), np.maximum(OLD > 0.5, NEW > 0.6) * 1.0
    pl.DataFrame({"id": IDS, "row": range(SIZE), "j_old": old, "j_new": new}).write_csv("pool.csv")
    scores = f"{MODELS} --metric score --support 0 1"
    judge = "--proxy old=j_old --proxy new=j_new"
    line = f"select pool.csv {scores} {judge} --budget 300 --rounds 1 --out r.csv --state j.json"
    assert riskcert(line) == 0
    assert "j_old" not in read("r.csv").columns
    fill("r.csv", "done.csv", old=np.array(["FAIL", "PASS"])[old.astype(int)], new=new)
    code, drawn = verdict(capsys, "gate done.csv --selection j.json")
    people = read("done.csv").select("row", "old", "new")
    read("pool.csv").join(people, on="row", how="left").write_csv("all.csv")
    assert verdict(capsys, f"gate all.csv {scores} {judge}")[1]["upper"] == pytest.approx(
        drawn["upper"]
    )
    assert code == 0
    assert riskcert(f"gate all.csv {scores} --proxy old=j_old") == 2
    assert "proxy" in verdict(capsys, f"plan all.csv {scores} {judge} --pool 4000")[1]["labels"]

    assert riskcert(f"select pool.csv {scores} --out order.csv --state b.json") == 0
    fill("order.csv", "done.csv", old=old, new=new)
    read("done.csv").tail(600).write_csv("head.csv")
    code, record = verdict(capsys, "gate head.csv --selection b.json")
    assert (code, record["n"]) == (0, 506)


@pytest.mark.parametrize("command", ["gate", "plan"])
def test_drawn_rows_are_not_taken_for_a_random_holdout(command):
    riskcert(f"{SELECT} --budget 400 --out rows.csv --show-predictions")
    fill("rows.csv", "done.csv", y=Y)
    read("done.csv").drop("riskcert_draw").write_csv("unmarked.csv")
    line = f"{MODELS} --target y --metric brier"
    assert [riskcert(f"{command} {name}.csv {line}") for name in ("done", "unmarked")] == [2, 0]


def test_ids_that_lost_their_leading_zeros_are_found_unless_that_is_ambiguous(capsys):
    riskcert(f"{SELECT} --budget 400 --out rows.csv")
    fill("rows.csv", "done.csv", label=Y)
    read("done.csv").with_columns(pl.col("id").str.strip_chars_start("0")).write_csv("saved.csv")
    done, saved = (verdict(capsys, f"gate {f}.csv --selection s.json") for f in ("done", "saved"))
    assert done == saved

    ids = ["7", "07", "08", "008"]
    selection = rc.select([0.1] * 4, {"new": [0.9] * 4}, "brier", budget=4, ids=ids, rng=0)
    assert selection.gate([1] * 4, ids=ids).n == 4
    with pytest.raises(rc.InputError):
        selection.gate([1] * 4, ids=["7", "07", "8", "008"])


@pytest.mark.parametrize(
    "options", ["--metric rmse --blend", "--metric mse --guard", "--metric mae"]
)
def test_a_range_that_the_gate_will_need_is_asked_for_before_any_label(options, capsys):
    line = f"select pool.csv {MODELS} {options} --budget 100 --out rows.csv --state s.json"
    assert riskcert(line) == 2
    assert "--trim" not in capsys.readouterr().err
    assert riskcert(f"{line} --target-range 0 1") == 0
    fill("rows.csv", "done.csv", label=Y)
    assert riskcert("gate done.csv --selection s.json") < 2


@pytest.mark.parametrize("budget", [50, 60, 70, 80])
def test_a_gain_on_every_drawn_row_is_not_taken_for_dependence(budget):
    days = np.datetime64("2024-01-01") + np.arange(SIZE) // 30
    old = np.where(np.arange(SIZE) % 13, Y, 1 - Y)
    pool = {"id": IDS, "row": range(SIZE), "day": days, "old": old, "new": Y}
    pl.DataFrame(pool).write_csv("pool.csv")
    riskcert(f"{SELECT.replace('brier', 'accuracy')} --budget {budget} --out rows.csv")
    fill("rows.csv", "done.csv", label=Y)
    assert riskcert("gate done.csv --selection s.json") == 0
