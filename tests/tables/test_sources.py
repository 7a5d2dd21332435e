import pickle
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from table_reading import chunks, labels, numbers

from riskcert.core.errors import InputError
from riskcert.data.table import CHUNK_ROWS
from riskcert.io.tables import open_table, store


def workbook(**sheets):
    with xlsxwriter.Workbook("f.xlsx") as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 1, row)
    return open_table(["f.xlsx"], ["y", "p"])


def test_a_workbook_is_read_to_the_last_digit_from_the_sheet_with_the_names():
    rows = [[], ["Title"], ["Y", "p "], [1, 0.1234567890123456], [], ["0", 1e-12]]
    table = workbook(notes=[["y is the target"]], data=rows)
    assert numbers(table, "y") == [1, 0]
    assert numbers(table, "p") == [0.1234567890123456, 1e-12]
    assert chunks(table, numbers=("p",))[0].locate(1) == "row 6 of f.xlsx, sheet 'data'"


def test_two_sheets_with_the_names_are_not_chosen_between():
    with pytest.raises(InputError, match=r"Several sheets.*'train', 'test'"):
        workbook(train=[["y", "p"], [1, 1]], test=[["y", "p"], [0, 0]])


def test_a_row_of_totals_is_not_a_row_of_data():
    rows = [["", "y", "p"], *[["", k, k + 0.5] for k in range(1, 6)]]
    assert workbook(data=rows).rows == 5
    with pytest.raises(InputError, match=r"row 7 of f.xlsx, holds the totals"):
        workbook(data=[*rows, ["Summe", 15, 17.5]])


@pytest.fixture
def folder():
    for region, dtype in [("north", pl.Int8), ("south", pl.Float32)]:
        Path(f"data/region={region}").mkdir(parents=True)
        frame = pl.DataFrame({"y": pl.Series(range(20), dtype=dtype), "p": [0.5] * 20})
        frame.write_parquet(f"data/region={region}/part[0].parquet")
    Path("data/_SUCCESS").touch()


@pytest.mark.usefixtures("folder", "_either_size")
@pytest.mark.parametrize("source", ["data", "data/*/*.parquet", "data/**", "all=data"])
def test_folders_and_globs_are_one_table_with_their_partitions(source):
    table = open_table([source], ["y", "p", "region"])
    assert numbers(table, "y") == [*range(20)] * 2
    assert labels(table, "region") == ["north"] * 20 + ["south"] * 20
    assert sum(c.groups.max() + 1 for c in chunks(table, group="y")) == 20


@pytest.mark.usefixtures("folder", "_either_size")
def test_a_missing_parquet_cell_is_placed_in_its_own_file():
    pl.DataFrame({"y": [1] * 18 + [None, None], "p": 0.5}).write_parquet("data/z.parquet")
    with pytest.raises(InputError, match=r"'y' has no value in row 19 of data.z.parquet"):
        numbers(open_table(["data"], ["y", "p"]), "y")


@pytest.mark.usefixtures("folder")
@pytest.mark.parametrize(
    ("extra", "source", "message"),
    [
        ("data/x.csv", "data", "several formats"),
        ("data/x.parquet", "data", "Cannot read data.x.parquet as Parquet"),
        ("x.csv.gz", "x.csv.gz", "Not a gzipped file"),
        ("x.sav", "x.sav", "not a format"),
        ("x.xlsx", "x.xlsx", "Cannot read x.xlsx as xlsx"),
        ("x.csv", "old=y.csv", "There is no file y.csv"),
    ],
)
def test_unusable_sources(extra, source, message):
    Path(extra).write_text("y,p\n1,1\n")
    with pytest.raises(InputError, match=message):
        open_table([source], ["y", "p"])


@pytest.mark.usefixtures("_either_size")
def test_patterns_give_each_class_its_column_whatever_their_order():
    Path("f.csv").write_text("Old cat,Old dog,old_y,new_dog,new_cat,older\n.1,.9,cat,.7,.3,5\n")
    table = open_table(["f.csv"], ["old_y", "old_*", "new_*"])
    assert table.class_names("old_*") == table.class_names("new_*") == ("cat", "dog")
    assert table.class_names("old_y") is None
    assert numbers(table, "old_*") == [[0.1, 0.9]]
    assert numbers(table, "new_*") == [[0.3, 0.7]]


@pytest.mark.usefixtures("_either_size")
def test_lists_of_probabilities_in_every_format():
    rows = [[0.25, 0.75], [1.0, 0.0]]
    frame = pl.DataFrame({"p": rows})
    frame.write_parquet("list.parquet")
    frame.cast(pl.Array(pl.Float32, 2)).write_parquet("array.parquet")
    frame.write_ndjson("f.jsonl")
    Path("f.csv").write_text('p,x\n"[0.25, 0.75]",a\n[1.   0.  ],b\n')
    tables = [open_table([n], ["p"]) for n in ("list.parquet", "array.parquet", "f.jsonl", "f.csv")]
    assert all(table.width("p") == 2 and numbers(table, "p") == rows for table in tables)
    assert len({table.fingerprint(["p"]) for table in tables}) == 1
    pl.DataFrame({"p": [*rows, [1.0]]}).write_parquet("f.parquet")
    with pytest.raises(InputError, match=r"1 numbers in row 3 of f.parquet but 2"):
        numbers(open_table(["f.parquet"], ["p"]), "p")


@pytest.mark.usefixtures("_either_size")
@pytest.mark.parametrize("name", ["f.parquet", "f.csv"])
def test_no_group_is_split_and_no_row_is_lost(name):
    users = np.random.default_rng(0).integers(0, 15, 60)
    frame = pl.DataFrame({"user": [f"u{user}" for user in users], "row": range(60)})
    frame.write_csv(name) if name == "f.csv" else frame.write_parquet(name)
    table = open_table([name], ["row"], group="user")
    found = []
    for chunk in chunks(table, numbers=("row",), group="user"):
        rows = chunk.numbers["row"]
        found += [rows[chunk.groups == group].tolist() for group in range(chunk.groups.max() + 1)]
        assert chunk.locate(0).split()[1] == str(int(rows[0]) + 1 + (name == "f.csv"))
    assert sorted(found) == sorted(np.flatnonzero(users == user).tolist() for user in set(users))
    again = pickle.loads(pickle.dumps(table.pieces))
    assert sum(len(piece.read(["0#"])) for piece in again) == 60


@pytest.mark.usefixtures("_either_size")
@pytest.mark.parametrize("name", ["f.parquet", "f.csv"])
def test_a_group_is_whole_whatever_the_size_of_its_neighbours(name):
    users = [*range(-8, 8)] * 2 + [k if k % 2 else 10**12 for k in range(-8, 8)] * 2
    frame = pl.DataFrame({"user": users})
    frame.write_csv(name) if name == "f.csv" else frame.write_parquet(name)
    found = chunks(open_table([name], [], group="user"), group="user")
    assert sum(chunk.groups.max() + 1 for chunk in found) == len(set(users))


def test_repetitive_text_in_a_large_file_has_one_spelling():
    pl.DataFrame({"g": ["b", "a", " a"] * CHUNK_ROWS}).write_parquet("f.parquet")
    table = open_table(["f.parquet"], ["g"])
    assert labels(table, "g") == ["b", "a", "a"] * CHUNK_ROWS
    assert sum(chunk.groups.max() + 1 for chunk in chunks(table, group="g")) == 2


def test_chunks_stay_small_unless_a_group_is_large(monkeypatch):
    monkeypatch.setattr(store, "BUCKET_CELLS", CHUNK_ROWS)
    n = 3 * CHUNK_ROWS
    pl.DataFrame({"g": np.maximum(np.arange(n), n // 2)}).write_parquet("f.parquet")
    calls = []
    table = open_table(["f.parquet"], ["g"], progress=lambda *call: calls.append(call))
    assert max(len(c.numbers["g"]) for c in chunks(table, numbers=("g",))) <= CHUNK_ROWS
    assert calls[-1] == ("Reading", n, n)
    grouped = chunks(table, group="g")
    assert len(grouped) > 1
    assert sum(chunk.groups.max() + 1 for chunk in grouped) == n // 2


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([1.0, -0.0, 0.0, 2.5], ["1", "0", "0", "2.5"]),
        ([True, False, True], ["true", "false", "true"]),
        (pl.Series([2**63 + 1, 2**63, 5], dtype=pl.UInt64), [str(2**63 + 1), str(2**63), "5"]),
        (pl.Series(["b", " a", "a"], dtype=pl.Categorical), ["b", "a", "a"]),
    ],
)
def test_typed_labels_are_spelt_as_text_would_be(cells, expected):
    pl.DataFrame({"g": cells}).write_parquet("f.parquet")
    table = open_table(["f.parquet"], ["g"])
    assert labels(table, "g") == expected
    assert chunks(table, group="g")[0].groups.max() + 1 == len(set(expected))


def test_nan_is_a_missing_group():
    pl.DataFrame({"g": [1.0, np.nan]}).write_parquet("f.parquet")
    with pytest.raises(InputError, match="'g' has no value in row 2"):
        chunks(open_table(["f.parquet"], ["g"]), group="g")
