"""Keys of several columns, periods, long tables, filters and pairing by position."""

import datetime
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from table_reading import chunks, labels, numbers

from riskcert.core.errors import InputError
from riskcert.io.tables import model_names, open_table, take_rows

pytestmark = pytest.mark.usefixtures("_either_size")

ROW = np.arange(24)
WIDE = pl.DataFrame(
    {
        "subject": np.array(["law", "art", "maths"])[ROW // 8],
        "item": ROW % 8,
        "y": ROW % 2,
        "a": ROW / 32,
        "b": ROW / 64,
        "c": ROW / 128,
    }
)
LONG = WIDE.unpivot(["a", "b", "c"], index=["subject", "item", "y"], variable_name="llm")
AS_LONG = {"id_column": "subject+item", "model": "llm", "value": "value"}


def saved(frame, name="f.csv"):
    frame.write_csv(name) if name.endswith(".csv") else frame.write_parquet(name)
    return name


def test_a_repeated_id_is_met_with_the_column_that_completes_it():
    with pytest.raises(InputError, match=r"Duplicate ids in f.csv: 16") as caught:
        open_table([saved(WIDE)], ["a", "y"], id_column="item")
    assert "--id subject --id item" in caught.value.remedies[0]
    assert open_table(["f.csv"], ["a"], id_column="subject+item").rows == 24


def test_copied_rows_are_not_met_with_advice_to_number_them():
    frame = pl.concat([WIDE[["item", "a"]][:8]] * 2).with_row_index("number")
    with pytest.raises(InputError, match="Duplicate ids") as caught:
        open_table([saved(frame)], ["a"], id_column="item")
    assert not any("number" in remedy for remedy in caught.value.remedies)


def test_unlike_keys_never_read_alike():
    frame = pl.DataFrame({"a": ["x+", "x", "x\\", "x"], "b": ["y", "+y", "+y", "\\+y"]})
    assert len(set(labels(open_table([saved(frame)], ["a+b"]), "a+b"))) == 4


def test_files_are_joined_by_a_key_of_several_columns():
    files = [saved(WIDE.drop("b", "c")), saved(WIDE.drop("a").reverse(), "g.parquet")]
    table = open_table(files, ["y", "a", "b"], id_column="subject+item", group="subject")
    assert numbers(table, "b") == WIDE["b"].to_list()
    found = chunks(table, numbers=("b",), group="subject")
    assert [size for chunk in found for size in np.bincount(chunk.groups)] == [8, 8, 8]
    assert all(np.array_equal(c.positions(), 64 * c.numbers["b"]) for c in found)


HOURS = pl.datetime_range(
    datetime.datetime(2024, 3, 1, 20), datetime.datetime(2024, 3, 2, 1), "1h", eager=True
)


@pytest.mark.parametrize(
    "times",
    [
        HOURS,
        HOURS.dt.replace_time_zone("Asia/Tokyo"),
        HOURS.dt.date(),
        HOURS.dt.to_string("%Y-%m-%d %H:%M"),
        HOURS.dt.to_string("%Y-%m-%dT%H:%M:%S.000Z"),
    ],
    ids=["typed", "zoned", "dates", "minutes", "iso"],
)
@pytest.mark.parametrize("name", ["f.csv", "f.parquet"])
def test_a_period_makes_blocks_of_time(times, name):
    table = open_table([saved(pl.DataFrame({"time": times}), name)], [], group="time:1d")
    assert labels(table, "time:1d") == ["2024-03-01"] * 4 + ["2024-03-02"] * 2


@pytest.mark.parametrize("day", ["%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d", "%d %b %Y"])
def test_days_are_told_apart_however_they_are_written(day):
    name = saved(pl.DataFrame({"time": HOURS.dt.to_string(f"{day} %H:%M"), "p": 1}))
    assert labels(open_table([name], ["time:1d"]), "time:1d") == list(HOURS.dt.to_string(day))
    assert open_table([name], ["p"]).cluster_columns() == ["time:1d"]


def test_numbers_have_periods_too_and_other_text_has_none():
    Path("f.csv").write_text("hour,day,store\n23,01/02/2024,a\n24,02/02/2024,a\n")
    assert labels(open_table(["f.csv"], ["store+hour:24"]), "store+hour:24") == ["a+0", "a+24"]
    with pytest.raises(InputError, match="cannot be cut into periods") as caught:
        open_table(["f.csv"], ["day:7d"])
    assert caught.value.where == "line 2 of f.csv"


@pytest.mark.parametrize("name", ["f.csv", "f.parquet"])
def test_a_long_table_is_the_wide_one(name):
    names = ["y", "a", "B", "subject"]
    table = open_table(
        [saved(LONG.sample(fraction=1, shuffle=True, seed=0), name)], names, **AS_LONG
    )
    wide = open_table([saved(WIDE, "wide.parquet")], names)
    assert (table.rows, table.fingerprint(names)) == (24, wide.fingerprint(names))
    assert table.origin("a") != table.origin("B")
    assert wide.origin("B") == open_table(["wide.parquet"], ["b"]).origin("b")


def test_the_name_of_a_file_can_name_the_model():
    files = [saved(LONG.filter(llm=llm).drop("llm"), f"{llm}.csv") for llm in "ab"]
    table = open_table(files, ["a", "b"], **AS_LONG | {"model": "file"})
    assert numbers(table, "b") == WIDE["b"].to_list()
    apart = open_table(files, ["a", "b"], id_column="subject+item", value="value")
    assert apart.fingerprint(["a", "b"]) == table.fingerprint(["a", "b"])
    assert model_names(files, model="file") == model_names(files) == ["a", "b"]


def test_all_the_models_can_be_listed():
    assert model_names([saved(LONG)], model="llm", where={"y": ["1"]}) == ["a", "b", "c"]
    frame = WIDE.with_columns(user_id=1, d=pl.lit("PASS"))
    assert model_names([saved(frame)], claimed=["y", "subject+item"]) == ["a", "b", "c", "d"]


@pytest.mark.parametrize(
    ("frame", "message", "where"),
    [
        (pl.concat([LONG, LONG[30]]), r"Duplicate ids in 'b' in f.csv: 1", "line 74 of f.csv"),
        (LONG[1:], r"'b' in f.csv that are missing from 'a' in f.csv: 1", "line 25 of f.csv"),
        (LONG.with_columns(y=pl.col("llm") == "a"), "differ in 'y': 24", "line 26 of f.csv"),
        (LONG.with_columns(pl.col("value").replace(1 / 64, None)), "no value", "line 27 of f.csv"),
        (LONG.with_columns(pl.col("llm").replace("c", None)), "no value", "line 50 of f.csv"),
        (LONG.filter(pl.col("llm") != "b"), "'b' is neither a column .* 'a', 'c'", None),
    ],
)
def test_nothing_is_dropped_from_a_long_table(frame, message, where):
    with pytest.raises(InputError, match=message) as caught:
        open_table([saved(frame)], ["y", "a", "b"], **AS_LONG)
    assert caught.value.where == where
    assert caught.value.remedies


def test_the_faults_of_a_model_that_is_not_compared_do_not_matter():
    frame = pl.concat([LONG, LONG[-1].with_columns(value=None)])
    assert open_table([saved(frame)], ["a", "b"], **AS_LONG).rows == 24


@pytest.mark.parametrize("name", ["f.csv", "f.parquet"])
def test_a_filter_keeps_rows_with_any_value_given_for_each_column(name):
    frame = WIDE.with_columns(a=pl.when(pl.col("y") == 1).then("a"))
    table = open_table(
        [saved(frame, name)], ["a"], where={"Subject": ["law", "maths"], "y": ["1.0"]}
    )
    assert (table.rows, numbers(table, "a")) == (8, [k / 32 for k in (1, 3, 5, 7, 17, 19, 21, 23)])
    assert np.concatenate([c.positions() for c in chunks(table, numbers=("a",))]).tolist() == [
        *range(8)
    ]
    with pytest.raises(InputError, match="has 'math' in 'subject', which holds 'law', 'art'"):
        open_table([name], ["a"], where={"subject": ["law", "math"]})
    with pytest.raises(InputError, match="No row of"):
        open_table([name], ["a"], where={"y": ["1"], "item": ["0"]})


def test_a_filter_on_one_of_several_files_hides_no_missing_id():
    law = {"id_column": "a", "where": {"subject": ["law"]}}
    files = [saved(WIDE[["a", "b"]]), saved(WIDE[["a", "subject"]], "truth.csv")]
    table = open_table(files, ["b"], **law)
    assert (table.rows, numbers(table, "b")) == (8, WIDE["b"][:8].to_list())
    saved(WIDE[["a", "subject"]][1:], "truth.csv")
    with pytest.raises(InputError, match=r"missing from truth.csv: 1"):
        open_table(files, ["b"], **law)


def test_rows_are_paired_by_position_only_on_request_and_if_they_agree():
    files = [saved(WIDE[["y", "a"]]), saved(WIDE[["y", "b"]], "g.parquet")]
    assert numbers(open_table(files, ["y", "a", "b"], by_position=True), "b") == WIDE["b"].to_list()
    with pytest.raises(InputError, match="--by-position"):
        open_table(files, ["a", "b"])
    for frame, message in [(WIDE.reverse(), "differ in 'y'"), (WIDE[1:], "24 rows but .* 23")]:
        saved(frame[["y", "b"]], "g.parquet")
        with pytest.raises(InputError, match=message):
            open_table(files, ["y", "a", "b"], by_position=True)


def test_a_whole_target_may_differ_by_its_rounding():
    Path("a.csv").write_text("id,y\n1,25\n")
    Path("b.csv").write_text("id,y\n1,24.999999999999996\n")
    assert numbers(open_table(["a.csv", "b.csv"], ["y"], id_column="id"), "y") == [25]


def test_rows_can_be_taken_in_any_order():
    assert take_rows(open_table([saved(WIDE)], ["a"]), np.array([23, 0, 7])).equals(
        WIDE[[23, 0, 7]]
    )
