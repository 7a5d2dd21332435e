"""What a table tells the `dependence` check about its files."""

import datetime
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from table_reading import chunks, labels

from riskcert.io.tables import dependence, open_table

RNG = np.random.default_rng(0)
ROW = np.arange(2400)
FRAME = pl.DataFrame(
    {
        "id": ROW,
        "user_id": ROW // 4,
        "shop_id": ROW % 30,
        "time": [datetime.datetime(2024, 1, 1) + datetime.timedelta(hours=int(k)) for k in ROW],
        "note": "text",
        "score": RNG.integers(0, 2, ROW.size),
        "p": RNG.random(ROW.size),
    }
)


def folder(*frames):
    Path("d").mkdir(exist_ok=True)
    for number, frame in enumerate(frames):
        frame.write_csv(f"d/{number}.csv")
    return "d"


@pytest.mark.parametrize(
    ("column", "last", "copied"),
    [
        ("p", FRAME[:200].reverse(), True),
        ("score", FRAME[:200], True),
        ("score", FRAME[:200].sort("score"), False),
        ("p", FRAME[:199], False),
    ],
)
def test_copies_are_told_from_files_that_agree_by_chance(column, last, copied):
    table = open_table([folder(FRAME[:200], FRAME[200:400], last)], [column])
    assert table.copied_files() == (
        tuple(str(Path(f"d/{k}.csv")) for k in "02") if copied else None
    )


@pytest.mark.parametrize("name", ["f.csv", "f.parquet"])
def test_unused_ids_and_dates_that_repeat_can_group_the_rows(name):
    FRAME.write_csv(name) if name == "f.csv" else FRAME.write_parquet(name)
    table = open_table([name], ["p", "shop_id"])
    assert table.cluster_columns() == [
        "user_id",
        *(f"time:{n}" for n in ("1d", "3d", "1w", "2w", "1mo")),
    ]
    (chunk,) = chunks(table.sampled_by("time:1d"), numbers=("p",), group="time:1d")
    assert np.array_equal(chunk.groups, ROW // 24)
    assert np.array_equal(chunk.numbers["p"], FRAME["p"])


def test_a_large_file_gives_whole_clusters_or_else_some_rows_of_all(monkeypatch):
    monkeypatch.setattr(dependence, "SAMPLE_ROWS", 600)
    table = open_table([folder(FRAME[:1202], FRAME[1202:])], ["p"])
    users = pl.Series(labels(table.sampled_by("user_id"), "user_id")).unique_counts()
    assert set(users) == {4}
    assert 100 < len(users) < 200
    shops = labels(table.sampled_by("shop_id"), "shop_id")
    assert len(set(shops)) == 30
    assert 450 < len(shops) < 750


def test_rows_without_a_value_are_units_of_their_own():
    Path("f.csv").write_text("p,user_id\n1,a\n1,a\n1,\n1,\n")
    assert len(set(labels(open_table(["f.csv"], ["p"]).sampled_by("user_id"), "user_id"))) == 3


def test_a_large_text_file_is_parsed_again_only_for_ids_that_repeat(monkeypatch):
    asked, samples = [], dependence._samples
    monkeypatch.setattr(dependence, "SAMPLE_ROWS", 600)
    monkeypatch.setattr(dependence, "_samples", lambda *a: asked.append(a[1]) or samples(*a))
    # Each pair has a row in either file, so no single piece shows a repeat.
    frame = FRAME.select("id", "p", pair_id=ROW % 1200)
    table = open_table([folder(frame[:1200], frame[1200:])], ["p"])
    assert table.cluster_columns() == asked == ["pair_id"]


@pytest.mark.parametrize("long", [False, True])
@pytest.mark.parametrize(("rows", "found"), [(2400, ["epoch", "question"]), (2399, [])])
def test_the_parts_of_an_id_can_group_the_rows_if_they_repeat_equally(long, rows, found):
    frame = pl.DataFrame({"question": ROW // 8, "epoch": ROW % 8, "a": FRAME["p"], "b": 0.5})[:rows]
    layout = {"model": "variable", "value": "value"} if long else {}
    (frame.unpivot(index=["question", "epoch"]) if long else frame).write_csv("f.csv")
    table = open_table(["f.csv"], ["a", "b"], id_column="epoch+question", **layout)
    assert table.cluster_columns() == found
