import csv
import io
from pathlib import Path

import numpy as np
import pytest
from table_reading import chunks, labels, numbers

from riskcert.core.errors import InputError
from riskcert.io.tables import open_table

pytestmark = pytest.mark.usefixtures("_either_size")

CLEAN = "y,old model,note\n1,0.25,a\n0,1234.5,b\n1,3,c\n"


def table(text, columns=("y", "old model"), name="f.csv"):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return open_table([name], columns)


SAVED = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "doubled cr": CLEAN.replace("\n", "\r\r\n"),
    "no final newline": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "title": 'Scores of "y, old model\nexported;today\n\n' + CLEAN,
    "blank rows": CLEAN.replace("\n", "\n\n , ,\n  \n"),
    "case and spaces": CLEAN.replace("y,old model", " Y , Old_Model "),
    "name on two lines": CLEAN.replace("note", '"my\nnote"'),
    "padded": 'y, old model, note\n1, 0.25, "a, b"\n0, 1234.5, b\n1, 3, c\n',
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators in rows": "y,old model\n1,0.25,\n0,1234.5,\n1,3,\n",
    "pandas index": ",y,old model\n0,1,0.25\n1,0,1234.5\n2,1,3\n",
    "decimal commas": "sep=;\ny;old model\n1;0,25\n0;1234,5\n1;3\n",
    "thousands points": "y;old model\n1;0,25\n0;1.234,5\n1;3\n",
    "thousands spaces": "y;old model\n1;0,25\n0;1\u00a0234,5\n1;3\n",
    "thousands commas": 'y,old model\n1,.25\n0,"1,234.5"\n1,3\n',
    "booleans and exponents": "y,old model\nTRUE,2.5E-1\nFalse,1.2345e3\ntrue,+3\n",
    "row names of R": '"y" "old model"\n"1" 1 0.25\n"2" 0 1234.5\n"3" 1 3\n',
    "percentages": "y,old model\n1,25%\n0,123450.0%\n1,300 %\n",
    "percentages with commas": "y;old model\n1;25,0%\n0;123450%\n1;300%\n",
    "Windows-1252": CLEAN.replace("a\n", "Besançon\n").encode("cp1252"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "stray quotes": 'note\ty\told model\n"open\t1\t0.25\n5" tv\t0\t1234.5\nx\t1\t3\n',
}


@pytest.mark.parametrize("form", SAVED)
def test_files_as_people_save_them_give_the_clean_numbers(form):
    read = table(SAVED[form])
    assert read.rows == 3
    assert read.is_numeric("y")
    assert numbers(read, "y") == [1, 0, 1]
    assert numbers(read, "old model") == [0.25, 1234.5, 3]


FAULTY = {
    "T\n\ny,p\n1,0.5\n\n1,\n": "'p' has no value in line 6 of f.csv",
    'y,p,note\n1,0.5,"a\nb"\n,0.5,c\n': "'y' has no value in line 4",
    "y,p\n1,0.5\n1,\n,0.5\n": "'p' has no value in line 3",
    "y,p\n1,0.5\nNA,0.5\n": "'y' has no value in line 3 of f.csv .it holds 'NA'",
    "y,p\n1,0.5\n1,nan\n": "'p' has no value in line 3",
    "y,p\n1,0.5\n1,#DIV/0!\n": "'p' has no value in line 3",
    "y,p\n1,0.5\n1,0.5\n1,12%\n": "'p' holds '12%' in line 4",
    "y,p,note\n1,0.5,a\n1,0,5,\n": "line 3 of f.csv has 4 cells where the header has 3",
    "y,p,note\n1,0.5,a\n0.5,7\n": "line 3 of f.csv has 2 cells",
    'y,p,note\n1,0.5,a\n1,0.5,"cut\n1,0.5,b\n': "line 3 of f.csv is never closed",
    "y;p\n1;0,5\n1;0.5\n": "'0.5' in line 3 of f.csv but '0,5' in line 2",
    "y;p\n1;12\n1;1,234\n": "line 3 of f.csv, which could mean 1234 or 1.234",
    "y;p\n1;12\n1;1.234\n": "could mean 1234 or 1.234",
    "y;p\n1;0,5\n1;1.234\n": "could mean 1234 or 1.234",
    "y,p\ncat,cat\ny,p\ndog,cat\n": "header is repeated in line 3",
    "y,p,P,p\n1,2,3,4\n": "several columns called 'p'",
    "title\ny,pp\n1,2\n": "no column 'p' in f.csv, which has 'y', 'pp'. Did you mean 'pp'",
    "y,p\n\n": "no rows",
    "y,p": "no rows",
    "": "no rows",
    b"y,p,note\n1,2,a\n1,2,\x81\x8d\x8f\n": "not text in an encoding that is read",
    "y\tp\n1\t998\n1\t1.012\n": "line 3 of f.csv, which could mean 1012 or 1.012",
    "y,p\n1,0,5\n0,0,25\n": "line 2 of f.csv has 3 cells",
}


@pytest.mark.parametrize("text", FAULTY)
def test_faults_are_named_with_their_line(text):
    with pytest.raises(InputError, match=FAULTY[text]):
        numbers(table(text, ["y", "p"]), "p")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("y,p\n1,1.234\n", 1.234),
        ("y;p\n1;1,234\n1;0,5\n", 1.234),
        ("y;p\n0,5;1,234\n", 1.234),
        ("y;p\n0.5;1.234\n", 1.234),
        ('y,p\n0.5,"1,234"\n', 1234),
        ("y;p\n1;1.234\n1;1.234,5\n", 1234),
        ("y;p\n1.234,5;1.234\n", 1234),
        ("y;p\n1;1 863,571\n", 1863.571),
    ],
)
def test_three_digits_after_a_mark_follow_the_rest_of_the_file(text, expected):
    assert numbers(table(text, ["y", "p"]), "p")[0] == expected


def test_types_come_from_every_row():
    read = table("y,p\n" + "1,0\n" * 300 + "other,0.4\n", ["y", "p"])
    assert numbers(read, "p")[-1] == 0.4
    assert not read.is_numeric("y")


def test_a_word_among_probabilities_does_not_turn_them_into_labels():
    assert table("y,p\n1,0.5\n1,0.6\n1,failed\n", ["y", "p"]).is_numeric("p")


def test_labels_have_one_spelling_and_codes_keep_theirs():
    cells = ["7", "7.0", " 7", "7.000e+00", "007", "3.10", "3.1", "1.000", "Zu\u0308rich", "TRUE"]
    read = table("y,g\n" + "".join(f"1,{cell}\n" for cell in cells), ["y", "g"])
    assert labels(read, "g") == [*"7777", "007", "3.10", "3.1", "1.000", "Zürich", "true"]


@pytest.mark.parametrize("seed", range(6))
def test_awkward_text_survives_with_its_line(seed):
    rng = np.random.default_rng(seed)
    notes = ["<" + "".join(rng.choice(list('a,;" \n\té'), 9)) + ">" for _ in range(25)]
    values = rng.normal(size=25).tolist()
    text = io.StringIO()
    writer = csv.writer(text, delimiter=",;\t"[seed % 3], quoting=seed % 2)
    writer.writerows([("note", "p"), *zip(notes, values, strict=True)])
    read = table(text.getvalue(), ["note", "p"])
    assert labels(read, "note") == notes
    assert numbers(read, "p") == values
    line = 26 + "".join(notes[:-1]).count("\n")
    last = chunks(read, numbers=("p",))[-1]
    assert last.locate(len(last.numbers["p"]) - 1) == f"line {line} of f.csv"


def test_json_lines_read_every_number_exactly():
    text = '\ufeff{"y": true, "p": 0}\r\n \n{"p": "0.4", "y": 0, "x": NaN}\n{"y": 1, "p": 1e-300}'
    read = table(text, ["Y", "p"], "f.jsonl")
    assert numbers(read, "Y") == [1, 0, 1]
    assert numbers(read, "p") == [0, 0.4, 1e-300]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"y": 1}', "'p' has no value in line 302"),
        ('{"y": 1, "p": NaN}', "'p' has no value in line 302"),
        ('{"y": 1, "p": 0.', "Cannot read the JSON in line 302 of f.jsonl"),
        ('{"y": 1, "p": 1}{"y": 1, "p": 1}', "Cannot read the JSON in line 302 of f.jsonl"),
    ],
)
def test_faults_in_json_lines(line, message):
    with pytest.raises(InputError, match=message):
        table("\n" * 300 + '{"y": 1, "p": 1}\n' + line, ["y", "p"], "f.jsonl")


def test_a_missing_value_in_a_single_column_is_not_a_blank_row():
    with pytest.raises(InputError, match="no value in line 3"):
        table('p\n0.5\n""\n0.5\n', ["p"])


@pytest.mark.parametrize("seed", range(12))
def test_ragged_rows_are_found_even_where_they_make_up_for_each_other(seed):
    rng = np.random.default_rng(seed)
    widths = np.full(12, 4)
    long, short = rng.choice(12, 2, replace=False)
    widths[[long, short]] = 5, 3
    text = "y,p,a,b\n" + "".join(",".join(["1"] * width) + "\n" for width in widths)
    with pytest.raises(InputError) as caught:
        table(text, ["y", "p"])
    assert caught.value.where == f"line {min(long, short) + 2} of f.csv"
