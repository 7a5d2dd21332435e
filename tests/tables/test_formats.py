"""Compressed, piped and nested files, workbooks, and folders that must not be read as they lie."""

import bz2
import gzip
import io
import json
import lzma
import pickle
import sys
import zipfile
from pathlib import Path

import polars as pl
import pytest
import xlsxwriter
from table_reading import chunks, labels, numbers

from riskcert.core.errors import InputError
from riskcert.io.tables import blocks, open_table

pytestmark = pytest.mark.usefixtures("_either_size")

FRAME = pl.DataFrame({"city": ["São Paulo", "Besançon"] * 10, "p": [k / 32 for k in range(20)]})
CSV, LINES = FRAME.write_csv().encode(), FRAME.write_ndjson().encode()
SAVED = {
    "f.csv.gz": gzip.compress(CSV),
    "f.csv.bz2": bz2.compress(CSV),
    "f.jsonl.xz": lzma.compress(LINES),
    "f.txt": CSV.decode().encode("cp1252"),
    "f.tsv.gz": gzip.compress(CSV.decode().encode("utf-16")),
    "returns.csv.gz": gzip.compress(CSV.decode().replace("\n", "\r").encode("utf-16")),
    "f.feather": FRAME.write_ipc(None, compression="lz4").getvalue(),
    "array.json": FRAME.write_json().encode(),
    "indented.json": json.dumps(FRAME.to_dicts(), indent=2).encode(),
    "lines.json": LINES,
}


def assert_is_the_frame(table):
    assert labels(table, "city") == FRAME["city"].to_list()
    assert numbers(table, "p") == FRAME["p"].to_list()
    travelled = pickle.loads(pickle.dumps(table.pieces))
    assert sum(len(piece.read(["0:p"])) for piece in travelled) == 20


@pytest.mark.parametrize("name", SAVED)
def test_every_way_of_saving_gives_the_same_rows(name):
    Path(name).write_bytes(SAVED[name])
    assert_is_the_frame(open_table([name], FRAME.columns))


@pytest.mark.parametrize("data", [CSV, LINES, SAVED["array.json"]], ids=["csv", "lines", "array"])
def test_standard_input(data, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    assert_is_the_frame(open_table(["-"], FRAME.columns))


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("f.csv.gz", SAVED["f.csv.gz"][:-9], "Cannot unpack"),
        ("f.json", b"[1, 2]", "no array of objects"),
        ("f.json", b'[{"p": 1}, {"p": null}]', "no value in record 2 of f.json"),
        ("f.jsonl", b'{"p": 1, "m": ' + b"[" * 5000 + b"]" * 5000 + b"}", "nested too deeply"),
        ("f.feather", CSV, "as Feather"),
    ],
    ids=["cut", "numbers", "null", "deep", "feather"],
)
def test_damaged_files_are_named(name, data, message):
    Path(name).write_bytes(data)
    with pytest.raises(InputError, match=message):
        open_table([name], ["p"])


def test_another_encoding_far_down_a_file_is_placed(monkeypatch):
    monkeypatch.setattr(blocks, "_HEAD_BYTES", 32)
    Path("f.csv").write_bytes(b"p,note\n" + b"1,a\n" * 30 + b"1,caf\xe9\n")
    with pytest.raises(InputError) as caught:
        open_table(["f.csv"], ["p"])
    assert caught.value.where == "line 32 of f.csv"


RECORDS = [
    {
        "id": item,
        "scores": {"match": {"value": item / 4}},
        "stats": [{"name": {"of": name}, "mean": item + k / 2} for k, name in enumerate("ab")],
        "turns": [{"n": 1.0}, {"n": 2.0}],
    }
    for item in range(3)
]


@pytest.mark.parametrize("name", ["f.jsonl", "f.json", "f.parquet"])
def test_dotted_paths_lead_into_records_and_lists_of_them(name):
    frame = pl.DataFrame(RECORDS)
    {"f.jsonl": frame.write_ndjson, "f.json": frame.write_json}.get(name, frame.write_parquet)(name)
    assert numbers(open_table([name], ["Scores.match.value"]), "Scores.match.value") == [
        0,
        0.25,
        0.5,
    ]
    table = open_table([name], ["stats.mean"], id_column="id", where={"stats.name.of": ["b"]})
    assert numbers(table, "stats.mean") == [0.5, 1.5, 2.5]
    with pytest.raises(InputError, match="Duplicate ids") as caught:
        open_table([name], ["stats.mean"], id_column="id")
    assert "--where stats.name.of=" in caught.value.remedies[-1]
    with pytest.raises(InputError, match="separate lists"):
        numbers(open_table([name], ["stats.mean", "turns.n"]), "turns.n")
    with pytest.raises(InputError, match=r"Did you mean 'scores.match.value'"):
        open_table([name], ["scores"])


def test_spark_vectors_are_lists_unless_they_are_sparse():
    dense = {"type": 1, "size": None, "indices": None, "values": [0.25, 0.75]}
    pl.DataFrame({"p": [dense]}).write_parquet("f.parquet")
    assert numbers(open_table(["f.parquet"], ["p"]), "p") == [[0.25, 0.75]]
    sparse = {"type": 0, "size": 3, "indices": [0, 2], "values": [0.5, 0.5]}
    pl.DataFrame({"p": [sparse, dense]}).write_parquet("f.parquet")
    with pytest.raises(InputError, match="no value in row 1"):
        numbers(open_table(["f.parquet"], ["p"]), "p")


def test_a_pattern_passes_over_the_predicted_label():
    Path("f.csv").write_text("predict,p0,p1\n1,0.25,0.75\n")
    assert open_table(["f.csv"], ["p*"]).class_names("p*") == ("0", "1")


def test_classes_are_matched_in_any_letter_case():
    Path("f.csv").write_text("old_cat,old_fox,new_Fox,new_cat\n0.1,0.9,0.7,0.3\n")
    assert numbers(open_table(["f.csv"], ["old_*", "new_*"]), "new_*") == [[0.3, 0.7]]


@pytest.mark.parametrize("name", ["index", "Unnamed: 0", "(column 1)"])
def test_the_index_that_pandas_saves_can_be_named(name):
    Path("f.csv").write_text(",p\n7,0.5\n8,0.5\n")
    assert labels(open_table(["f.csv"], ["p"], id_column=name), name) == ["7", "8"]


def test_words_are_numbers_only_where_scores_are_asked_for():
    Path("f.csv").write_text("a,b\nPASS,C\nfail,P\n")
    table = open_table(["f.csv"], ["a", "b"], scores=True)
    assert numbers(table, "a") == [1, 0]
    with pytest.raises(InputError, match=r"'P' in line 3 of f.csv, which is not a score"):
        numbers(table, "b")
    with pytest.raises(InputError, match="not a plain number"):
        numbers(open_table(["f.csv"], ["a"]), "a")


def test_optional_columns_may_have_empty_cells():
    Path("f.csv").write_text("id,p,y\n1,0.5,\n2,,cat\n")
    table = open_table(["f.csv"], ["p", "y"], id_column="id", optional=["p", "y"])
    assert str(numbers(table, "p")) == "[0.5, nan]"
    assert labels(table, "y") == ["", "cat"]


def test_numerals_keep_their_spelling_as_labels_after_they_were_parsed():
    Path("f.csv").write_text("v,n\n" + "3.10,07\n3.1,7\n" * 20)
    table = open_table(["f.csv"], ["v", "n"])
    assert numbers(table, "v") == [3.1] * 40
    assert (labels(table, "v"), labels(table, "n")) == (["3.10", "3.1"] * 20, ["07", "7"] * 20)


@pytest.mark.parametrize("last", ["Average,3.5,0.35", ",3.5,0.35", "Mean,3.4,0.36", "x,21,2.1"])
def test_a_last_row_of_averages_is_not_data(last, request):
    rows = "id,a,b\n" + "".join(f"r{k},{k},0.{k}\n" for k in range(1, 7))
    Path("sound.csv").write_text(rows + "r7,3.4,0.36\n")
    assert open_table(["sound.csv"], ["a", "b"]).rows == 7
    Path("f.csv").write_text(f"{rows}{last}\n")
    if "kept" in request.node.name:
        with pytest.raises(InputError, match="totals or averages") as caught:
            open_table(["f.csv"], ["a", "b"])
        assert caught.value.where == "line 8 of f.csv"


def workbook(fill):
    with xlsxwriter.Workbook("f.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["p", "error"])
        sheet.write_column(1, 0, [0.5, 0.25])
        fill(sheet)
    return "f.xlsx"


def test_formulas_count_only_once_they_are_calculated():
    name = workbook(lambda sheet: sheet.write_column(1, 1, ["=A2*2", "=A3*0"]))
    assert numbers(open_table([name], ["p"]), "p") == [0.5, 0.25]
    with pytest.raises(InputError, match=r"row 2 of f.xlsx, only a formula that was never"):
        open_table([name], ["error"])
    workbook(lambda sheet: [sheet.write_formula(k, 1, "=A2", None, 2 - k) for k in (1, 2)])
    assert numbers(open_table([name], ["error"]), "error") == [1, 0]


def test_a_new_kind_of_error_in_an_unused_cell_does_no_harm():
    workbook(lambda sheet: sheet.write_formula(1, 1, "=A2", None, "#REF!"))
    with zipfile.ZipFile("f.xlsx") as old, zipfile.ZipFile("g.xlsx", "w") as new:
        for part in old.namelist():
            new.writestr(part, old.read(part).replace(b"#REF!", b"#SPILL!"))
    assert numbers(open_table(["g.xlsx"], ["p"]), "p") == [0.5, 0.25]


def test_a_stray_cell_far_away_is_named_before_it_takes_the_memory():
    with pytest.raises(InputError) as caught:
        open_table([workbook(lambda sheet: sheet.write("ALL10000", "x"))], ["p"])
    assert caught.value.where == "cell ALL10000 of f.xlsx"


@pytest.mark.parametrize("source", ["t", "t/data", "t/**/*.parquet"])
@pytest.mark.parametrize("mark", ["_delta_log/0.json", "metadata/v1.metadata.json"])
def test_the_files_of_a_versioned_table_are_not_its_rows(source, mark):
    for path in (Path("t/data/a.parquet"), Path("t", mark)):
        path.parent.mkdir(parents=True)
        FRAME.write_parquet(path)
    with pytest.raises(InputError, match="deleted or replaced"):
        open_table([source], ["p"])


def test_brackets_in_a_folder_are_part_of_its_name():
    for folder in ("r[2]", "r2"):
        Path(folder).mkdir()
        Path(folder, "a.csv").write_text(f"p\n{len(folder)}\n")
    table = open_table(["r[2]/*.csv"], ["p", "file", "folder"])
    assert (numbers(table, "p"), labels(table, "file")) == ([4], ["a"])
    assert chunks(table, labels=("folder",))[0].labels["folder"].levels == ("r[2]",)


@pytest.mark.parametrize(
    ("name", "copy", "fault"),
    [("a.csv", "p\n1\n", "1,2\n"), ("a.jsonl", '{"p": 1}\n\n', '{"p": null}')],
)
def test_a_copy_is_read_under_the_name_and_lines_of_its_file(name, copy, fault):
    path = Path("log/day=3", name)
    path.parent.mkdir(parents=True)
    path.touch()
    Path("copy").write_text(copy)
    copies = {path: (Path("copy"), 100)}
    table = open_table(["log"], ["p", "file+day"], copies=copies)
    assert (numbers(table, "p"), labels(table, "file+day")) == ([1], ["a+3"])
    Path("copy").write_text(copy + fault)
    with pytest.raises(InputError) as caught:
        open_table(["log"], ["p"], copies=copies)
    assert caught.value.where == f"line 103 of {path}"
