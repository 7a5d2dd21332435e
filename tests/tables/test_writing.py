import datetime
import os
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from table_reading import numbers

from riskcert.core.atomic import atomic_write
from riskcert.core.errors import InputError
from riskcert.data.table import Request
from riskcert.io.tables import open_table, write_rows

WRITERS = {"parquet": "parquet", "csv": "csv", "jsonl": "ndjson", "xlsx": "excel"}
FRAME = pl.DataFrame(
    {
        "zip": ["00123", "45678"] * 20,
        "note": ['a, "b"\nc', None] * 20,
        "count": [None] * 39 + [7],
        "flag": [True, False] * 20,
        "p": [0.0] * 38 + [0.125, 0.5],
    }
)


def double(sources, out, name="twice", column="p", names=(), **options):
    table = open_table(sources, [column, *names], **options)
    request = Request(numbers=(column,))
    return write_rows(table, request, lambda chunk: {name: 2 * chunk.numbers[column]}, out)


@pytest.mark.usefixtures("_either_size")
@pytest.mark.parametrize("suffix", WRITERS)
def test_every_column_keeps_its_values_and_type(suffix):
    getattr(FRAME, f"write_{WRITERS[suffix]}")(f"f.{suffix}")
    assert double([f"f.{suffix}"], "out.parquet") == 40
    written = pl.read_parquet("out.parquet")
    expected = FRAME.with_columns(twice=2 * pl.col("p"))
    assert (written.schema, written.rows()) == (expected.schema, expected.rows())


@pytest.mark.usefixtures("_either_size")
@pytest.mark.parametrize("suffix", ["parquet", "csv", "tsv", "jsonl", "xlsx"])
def test_every_format_reads_back(suffix):
    extra = {"list": pl.lit([1, 2]), "day": datetime.date(2024, 1, 2), "raw": b"\xff"}
    FRAME.with_columns(**extra).write_parquet("f.parquet")
    double(["f.parquet"], f"out.{suffix}")
    names = ["zip", "flag", "list", "day", "raw"]
    written = open_table([f"out.{suffix}"], [*names, "twice"])
    assert numbers(written, "twice") == (2 * FRAME["p"]).to_list()
    assert written.fingerprint(names) == open_table(["f.parquet"], names).fingerprint(names)


def test_csv_cells_stay_as_typed_but_for_decimal_commas():
    Path("f.csv").write_text("Title\n;v;p;n\n1;3.10;0,25;NA\n\n2;3.1;1;5\n")
    double(["f.csv"], "out.csv")
    assert Path("out.csv").read_text().splitlines() == [
        "(column 1),v,p,n,twice",
        "1,3.10,0.25,NA,0.5",
        "2,3.1,1.0,5,2.0",
    ]


@pytest.mark.parametrize("out", ["out.csv", "out.parquet"])
def test_a_very_wide_file_is_copied_whole(out):
    frame = pl.DataFrame({f"c{number}": [0.5] for number in range(1100)} | {"p": [0.5]})
    frame.write_csv("f.csv")
    double(["f.csv"], out)
    written = pl.read_csv(out) if out == "out.csv" else pl.read_parquet(out)
    assert written.equals(frame.with_columns(twice=1.0))


def test_text_stays_text_in_a_csv_file():
    notes = {"+A1": "'+A1", "-2+3": "'-2+3", "@B2": "'@B2", "-0.5": "-0.5", "a=b": "a=b"}
    pl.DataFrame({"note": list(notes), "p": 0.5}).write_parquet("f.parquet")
    double(["f.parquet"], "out.csv")
    assert pl.read_csv("out.csv")["note"].to_list() == list(notes.values())


def test_a_failed_workbook_leaves_no_draft_of_its_rows(monkeypatch):
    Path("tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", "tmp")
    pl.DataFrame({"note": ["short", "x" * 40_000], "p": 0.5}).write_parquet("f.parquet")
    with pytest.raises(InputError, match="40,000 characters"):
        double(["f.parquet"], "out.xlsx")
    assert sorted(path.name for path in Path().rglob("*")) == ["f.parquet", "tmp"]


def test_text_stays_text_in_a_workbook():
    notes = ["=1+1", "{=A1}", "https://example.org", "007", "<r>a & b</r>"]
    pl.DataFrame({"=note": notes, "id": 2**60 + 1, "p": 0.5}).write_parquet("f.parquet")
    double(["f.parquet"], "out.xlsx")
    written = pl.read_excel("out.xlsx")
    assert written["=note"].to_list() == notes
    assert written["id"][0] == str(2**60 + 1)
    sheet = zipfile.ZipFile("out.xlsx").read("xl/worksheets/sheet1.xml")
    assert b"</f>" not in sheet
    assert b"hyperlink" not in sheet


@pytest.mark.usefixtures("_either_size")
def test_joined_files_are_written_in_the_order_of_the_first():
    old = pl.DataFrame({"id": np.arange(40)[::-1], "pred": np.arange(40) / 64})
    old.write_parquet("old.parquet")
    old.with_columns(pl.col("pred") + 1).reverse().write_csv("new.csv")
    double(["old.parquet", "new.csv"], "out.parquet", column="new", names=["old"], id_column="id")
    new = pl.col("pred") + 1
    expected = old.with_columns(new.alias("new.pred"), twice=2 * new)
    assert pl.read_parquet("out.parquet").equals(expected)


@pytest.mark.parametrize(
    ("source", "out", "name", "message"),
    [
        ("in/f.parquet", "in/../in/f.parquet", "twice", "never overwritten"),
        ("in/f.parquet", "link.parquet", "twice", "never overwritten"),
        ("in", "in/g.parquet", "twice", "part of the input"),
        ("in/*.parquet", "in/g.parquet", "twice", "part of the input"),
        ("in", "out.parquet", "Note", "already has a column 'note'"),
        ("in", "out.txt", "twice", "must end in"),
        ("in", "nowhere/out.csv", "twice", "Cannot write"),
    ],
)
def test_refusals_leave_nothing_behind(source, out, name, message):
    Path("in").mkdir()
    FRAME.write_parquet("in/f.parquet")
    os.symlink("in/f.parquet", "link.parquet")
    with pytest.raises(InputError, match=message):
        double([source], out, name)
    assert sorted(path.name for path in Path().rglob("*")) == ["f.parquet", "in", "link.parquet"]


@pytest.mark.usefixtures("_either_size")
@pytest.mark.parametrize("out", ["out.parquet", "out.csv", "out.xlsx"])
def test_a_late_failure_keeps_the_earlier_output(out):
    def compute(chunk):
        if chunk.numbers["p"][-1] == 0.5:
            raise InputError("The last row is wrong.")
        return {"new": chunk.numbers["p"]}

    FRAME.write_parquet("f.parquet")
    Path(out).write_text("earlier")
    with pytest.raises(InputError, match=r"^The last row is wrong"):
        write_rows(open_table(["f.parquet"], ["p"]), Request(numbers=("p",)), compute, out)
    assert Path(out).read_text() == "earlier"
    assert len(os.listdir()) == 2


def test_an_atomic_write_keeps_permissions_and_links():
    Path("real").touch(0o600)
    os.symlink("real", "link")
    with atomic_write("link") as file:
        file.write(b"new")
        file.flush()
        assert Path("real").read_bytes() == b""
    assert Path("link").is_symlink()
    assert (Path("real").read_bytes(), Path("real").stat().st_mode & 0o777) == (b"new", 0o600)
