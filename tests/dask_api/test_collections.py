import numpy as np
import pandas as pd
import pytest

import riskcert as rc
from riskcert.core.errors import InputError

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")

RNG = np.random.default_rng(0)
TRUTH = RNG.uniform(0.05, 0.95, 3000)
FRAME = pd.DataFrame(
    {
        "y": (RNG.random(3000) < TRUTH).astype(int),
        "old": np.clip(TRUTH + RNG.normal(0, 0.2, 3000), 0.02, 0.98),
        "new": np.clip(TRUTH + RNG.normal(0, 0.2, 3000), 0.02, 0.98),
        "user": RNG.integers(0, 1500, 3000),
        "region": RNG.choice(["north", "south"], 3000),
    },
    index=np.arange(3000) // 2,
)


def lazy(frame=FRAME, parts=5):
    return dd.from_pandas(frame, npartitions=parts)


def gate(data, **options):
    options = {key: data[name] for key, name in options.items()}
    return rc.gate(data["y"], data["old"], {"new": data["new"]}, "log", blend=True, **options)


def assert_same(found, expected):
    assert expected.released
    assert (found.weights, found.guard, found.n) == (expected.weights, expected.guard, expected.n)
    assert found.units == expected.units
    assert (found.lower, found.upper) == pytest.approx((expected.lower, expected.upper), rel=1e-8)


FORMS = {
    "one frame": lazy,
    "arrays cut differently": lambda: {
        name: da.from_array(FRAME[name].to_numpy(), 500 + 100 * k) for k, name in enumerate(FRAME)
    },
    "a mixture": lambda: (
        {name: FRAME[name] for name in FRAME}
        | {"old": lazy()["old"], "new": lazy(parts=3)["new"], "region": lazy(parts=2)["region"]}
    ),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "options", [{}, {"groups": "user", "slices": "region"}], ids=["rows", "groups"]
)
def test_the_verdict_is_the_one_in_memory(form, options):
    assert_same(gate(FORMS[form](), **options), gate(FRAME, **options))


def test_text_labels_text_groups_and_empty_partitions():
    frame = FRAME.assign(y=np.where(FRAME.y, "yes", "no"), user=FRAME.user.map("u{}".format))
    frame = frame.assign(row=np.arange(3000))
    found = gate(lazy(frame).query("row > 700"), groups="user")
    assert_same(found, gate(frame.query("row > 700"), groups="user"))


def test_class_probabilities_from_frames_and_arrays():
    wide = FRAME.assign(old0=1 - FRAME.old, new0=1 - FRAME.new)

    def decide(data, convert):
        old, new = (convert(data[[f"{name}0", name]]) for name in ("old", "new"))
        decision = rc.gate(data.y, old, {"new": new}, "log", blend=True, groups=data.user)
        return decision, decision.apply(old, {"new": new})

    expected, served = decide(wide, np.asarray)
    for data, convert in [
        (lazy(wide), lambda x: x),
        (wide, lambda x: da.from_array(x.values, 700)),
    ]:
        found, lazily = decide(data, convert)
        assert_same(found, expected)
        np.testing.assert_array_equal(lazily.compute(), served)


def test_apply_computes_nothing_until_asked():
    def refuse(*args, **kwargs):
        raise AssertionError("computed")

    decision = gate(FRAME)
    expected = decision.apply(FRAME.old, {"new": FRAME.new})
    sources = [lazy(), FORMS["arrays cut differently"]()]
    with dask.config.set(scheduler=refuse):
        series, array = (decision.apply(data["old"], {"new": data["new"]}) for data in sources)
    pd.testing.assert_series_equal(series.compute(), pd.Series(expected, FRAME.index))
    np.testing.assert_array_equal(array.compute(), expected)


@pytest.mark.parametrize("name", ["y", "new", "user"])
@pytest.mark.parametrize("options", [{"slices": "user"}, {"groups": "user"}])
def test_a_missing_value_is_placed(name, options):
    frame = FRAME.reset_index(drop=True).drop(columns="region").astype(float)
    frame.loc[1234, name] = np.nan
    with pytest.raises(InputError, match="missing at row 34 of partition 2"):
        gate(lazy(frame), **options)
    with pytest.raises(InputError, match="missing at row 1234"):
        gate({key: da.from_array(frame[key].to_numpy(), 600) for key in frame}, **options)


def test_unequal_lengths_and_no_rows():
    with pytest.raises(InputError, match="2,999 rows"):
        gate({"y": lazy().y, "old": lazy().old, "new": lazy(FRAME[1:]).new})
    with pytest.raises(InputError, match="no rows"):
        gate(lazy().query("old > 2"))


DAYS = (
    pd.to_timedelta(FRAME.user // 2, "D") + pd.to_timedelta(1 * (FRAME.index == 0), "ms").to_numpy()
)
START = pd.Timestamp("2020-01-01")


@pytest.mark.parametrize("times", [DAYS, START + DAYS, START.tz_localize("UTC") + DAYS])
def test_a_time_is_one_group_whatever_else_its_partition_holds(times):
    frame = FRAME.assign(user=times)
    assert_same(gate(lazy(frame), groups="user"), gate(frame, groups="user"))


def test_minus_zero_is_the_slice_zero():
    frame = FRAME.assign(region=np.where(FRAME.index < 300, -0.0, 0.0))
    found = gate(lazy(frame), slices="region").slices
    assert [(each.value, each.n) for each in found] == [("0", 3000)]


def test_the_columns_of_a_frame_name_its_classes():
    old, new = (pd.DataFrame({1: FRAME[name], 0: 1 - FRAME[name]}) for name in ("old", "new"))
    expected = gate(FRAME)
    for y in (FRAME.y, lazy().y):
        assert_same(rc.gate(y, lazy(old), {"new": lazy(new)}, "log", blend=True), expected)
    swapped = {"new": lazy(new[[0, 1]])}
    assert_same(rc.gate(lazy().y, lazy(old), swapped, "log", blend=True), expected)


PLAIN = FRAME.reset_index(drop=True)
SHUFFLED = PLAIN.sample(frac=1, random_state=0)


def unsorted(frame, parts):
    return dd.from_pandas(frame, npartitions=parts, sort=False)


@pytest.mark.parametrize("parts", [(1, 1), (4, 4), (4, 3), (1, 3)])
@pytest.mark.parametrize("first", [PLAIN, PLAIN[::-1]], ids=["default", "reversed"])
def test_one_index_in_two_orders_is_refused(first, parts):
    ours, theirs = unsorted(first, parts[0]), unsorted(SHUFFLED, parts[1])
    with pytest.raises(InputError, match="which rows belong together"):
        gate({"y": ours.y, "old": ours.old, "new": theirs.new})
    with pytest.raises(InputError, match="which rows belong together"):
        gate({"y": first.y, "old": ours.old, "new": theirs.new})


def test_a_column_with_a_fresh_index_pairs_by_position():
    frame = unsorted(SHUFFLED, 4)
    fresh = frame.map_partitions(lambda part: pd.Series(part.new.to_numpy()), meta=(None, float))
    decision = gate({"y": frame.y, "old": frame.old, "new": fresh})
    assert_same(decision, gate(SHUFFLED))
    served = decision.apply(frame.old, {"new": fresh}).compute()
    np.testing.assert_array_equal(served, decision.apply(SHUFFLED.old, {"new": SHUFFLED.new}))
    assert served.index.equals(SHUFFLED.index)


def test_equally_many_partitions_cut_at_other_rows():
    cut = dd.from_delayed(
        [dask.delayed(SHUFFLED[:700]), dask.delayed(SHUFFLED[700:])], SHUFFLED[:0]
    )
    frame = unsorted(SHUFFLED, 2)
    assert_same(gate({"y": frame.y, "old": frame.old, "new": cut.new}), gate(SHUFFLED))
