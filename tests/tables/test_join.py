from pathlib import Path

import numpy as np
import polars as pl
import pytest
from table_reading import chunks, labels, numbers

from riskcert.core.errors import InputError
from riskcert.io.tables import open_table

pytestmark = pytest.mark.usefixtures("_either_size")

IDS = np.random.default_rng(0).permutation(30)
OLD = pl.DataFrame({"id": IDS, "y": IDS % 2, "pred": IDS / 64})
NEW = OLD.with_columns(pl.col("pred") + 0.5).sort("id")


def joined(new=NEW, sources=("old.parquet", "new.csv"), names=("y", "old", "new")):
    OLD.write_parquet("old.parquet")
    new.write_csv("new.csv")
    return open_table(sources, names, id_column="id")


@pytest.mark.parametrize(
    ("new", "sources", "names"),
    [
        (NEW, ["old.parquet", "new.csv"], ["old", "new"]),
        (NEW, ["a=old.parquet", "b=new.csv"], ["a", "b"]),
        (NEW.cast(pl.Float64), ["old.parquet", "new.csv"], ["old", "new"]),
        (NEW.with_columns(x=1), ["old.parquet", "b=new.csv:pred"], ["old", "b"]),
        (NEW.select(ID="id", q="pred", x=1), ["old.parquet", "new.csv"], ["pred", "q"]),
    ],
)
def test_models_meet_by_id_in_the_order_of_the_first_file(new, sources, names):
    table = joined(new, sources, ["y", *names])
    assert labels(table, "id") == [str(i) for i in IDS]
    assert numbers(table, "y") == (IDS % 2).tolist()
    assert numbers(table, names[0]) == (IDS / 64).tolist()
    assert numbers(table, names[1]) == (IDS / 64 + 0.5).tolist()
    place = chunks(table, numbers=("y",))[0].locate(0)
    assert place == f"row 1 of old.parquet and line {IDS[0] + 2} of new.csv"


@pytest.mark.parametrize(
    ("new", "message"),
    [
        (NEW[3:], "Ids of old.parquet that are missing from new.csv: 3, such as '[012]' in row"),
        (NEW[:1], "missing from new.csv: 29"),
        (
            pl.concat([NEW, NEW[:2].with_columns(pl.col("id") + 100)]),
            "Ids of new.csv that are missing from old.parquet: 2, such as '100' in line 32",
        ),
        (
            pl.concat([NEW, NEW[4:6]]),
            "Duplicate ids in new.csv: 2, such as '4' in line 6 of new.csv and line 32",
        ),
        (NEW.with_columns(y=1), "differ in 'y': 15, such as id '[0-9]+', with '0' in row"),
        (NEW.with_columns(x=1), "which column of new.csv.*'pred', 'x'"),
        (NEW.drop("id"), "no column 'id' in new.csv"),
    ],
)
def test_files_that_do_not_match(new, message):
    with pytest.raises(InputError, match=message):
        joined(new)


def test_a_shared_prediction_column_points_to_the_names_of_the_files():
    with pytest.raises(InputError, match=r"differ in 'pred': 30.*'old', 'new'"):
        joined(names=["y", "pred"])


def test_several_files_need_an_id():
    joined()
    with pytest.raises(InputError, match=r"--id"):
        open_table(["old.parquet", "new.csv"], ["y"])


def test_a_target_may_differ_by_its_rounding_but_a_large_code_may_not():
    pl.DataFrame({"id": [1], "y": pl.Series([0.1], dtype=pl.Float32), "g": 10**9}).write_parquet(
        "a.parquet"
    )
    Path("b.csv").write_text("id,y,g\n1,0.1,1000000001\n")
    assert open_table(["a.parquet", "b.csv"], ["y"], id_column="id").rows == 1
    with pytest.raises(InputError, match=r"differ in 'g'"):
        open_table(["a.parquet", "b.csv"], ["g"], id_column="id")


def test_repeated_ids_point_to_groups():
    Path("f.csv").write_text("id,y\n" + "".join(f"u{i % 20},1\n" for i in range(45)))
    with pytest.raises(InputError, match=r"25, such as 'u0' in line 2 of") as caught:
        open_table(["f.csv"], ["y"], id_column="id")
    assert caught.value.where == "line 22 of f.csv"
    assert "--group id" in caught.value.remedies[0]
    assert open_table(["f.csv"], ["y"], id_column="id", group="id").rows == 45


def test_long_ids_are_not_rounded_together():
    Path("f.csv").write_text(f"id,y\n{10**24},1\n{10**24 + 1},1\n07,1\n7,1\n")
    assert open_table(["f.csv"], ["y"], id_column="id").rows == 4


@pytest.mark.parametrize("others", [[], ["new.csv"]], ids=["alone", "joined"])
@pytest.mark.parametrize(
    "types",
    [
        (pl.Int64, pl.Decimal(12, 3)),
        (pl.String, pl.Decimal(12, 3)),
        (pl.Float64, pl.Categorical),
        (pl.Datetime("ms", "UTC"), pl.Datetime("ns", "UTC")),
        (pl.Datetime("ms", "UTC"), pl.Datetime("ms", "Asia/Tokyo")),
    ],
    ids=str,
)
def test_a_group_spans_files_that_type_it_differently(types, others):
    Path("old").mkdir()
    NEW.drop("y").write_csv("new.csv")
    for number, dtype in enumerate(types):
        user = pl.col("id") % 3 * 500
        user = user.cast(pl.String) if dtype == pl.Categorical else user
        user = user.cast(types[0]) if dtype.is_temporal() else user
        part = OLD.slice(15 * number, 15).with_columns(user=user.cast(dtype))
        part.write_parquet(f"old/{number}.parquet")
    table = open_table(["old", *others], ["y"], id_column="id", group="user")
    found = chunks(table, numbers=("y",), group="user")
    assert [size for chunk in found for size in np.bincount(chunk.groups)] == [10, 10, 10]
