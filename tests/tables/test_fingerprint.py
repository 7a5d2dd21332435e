import datetime
import hashlib
import struct

import numpy as np
import polars as pl
import pytest

from riskcert.io.tables import open_table

FRAME = pl.DataFrame(
    {
        "id": [3, 1, 0, 10**12],
        "p": [0.1, -0.0, 1e-12, 2.0],
        "name": ["é", "exactly8", "007", "a name of more than sixteen bytes"],
        "flag": [True, False, True, True],
        "day": [datetime.date(2024, 1, day) for day in (1, 2, 3, 4)],
    }
)
WRITERS = {"parquet": "parquet", "csv": "csv", "jsonl": "ndjson", "xlsx": "excel"}


def fingerprint(frame, suffix="parquet"):
    getattr(frame, f"write_{WRITERS[suffix]}")(f"f.{suffix}")
    return open_table([f"f.{suffix}"], frame.columns).fingerprint(frame.columns)


def by_definition(rows):
    """The digest in plain integers, as docs/input.md promises it for good."""
    size, golden = 1 << 64, 0x9E3779B97F4A7C15

    def mix(x):
        x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % size
        x = (x ^ x >> 27) * 0x94D049BB133111EB % size
        return x ^ x >> 31

    def word(cell):
        if isinstance(cell, int | float) and abs(cell) < 2**53:
            return struct.unpack("<Q", struct.pack("<d", cell + 0.0))[0]
        data = str(cell).encode()
        words = [int.from_bytes(data[at : at + 8], "little") for at in range(0, len(data) + 1, 8)]
        total = sum(mix((w + golden * k) % size) for k, w in enumerate(words, 1))
        return mix(total % size ^ len(data))

    states = []
    for row in rows:
        state = 0
        for cell in row:
            state = mix((state + golden) % size ^ word(cell))
        states.append(state)
    text = f"{len(rows)} {sum(states) % size} {sum(map(mix, states)) % size}"
    return hashlib.sha256(text.encode()).hexdigest()[:32]


@pytest.mark.usefixtures("_either_size")
@pytest.mark.parametrize("suffix", WRITERS)
def test_the_digest_is_the_defined_one_in_any_format_and_order(suffix):
    assert fingerprint(FRAME.reverse(), suffix) == by_definition(FRAME.rows())


@pytest.mark.parametrize(
    "types",
    [
        {"id": pl.Float64, "flag": pl.Int8, "day": pl.Datetime},
        {"name": pl.Categorical, "id": pl.UInt64},
        dict.fromkeys(FRAME.columns, pl.String),
    ],
)
@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_typing_does_not_matter(types, suffix):
    assert fingerprint(FRAME.cast(types), suffix) == by_definition(FRAME.rows())


def test_every_change_of_values_matters():
    base = {"a": [1, 2, 2**60], "b": ["7", "x", "y"]}
    changes = [
        {},
        {"a": [2, 1, 2**60]},
        {"a": [1, 2, 2**60 + 1]},
        {"b": ["07", "x", "y"]},
        {"b": ["7", "x\0", "y"]},
        {"b": ["7", "X", "y"]},
    ]
    frames = [pl.DataFrame(base | change) for change in changes]
    frames += [pl.concat([frames[0]] * 2), frames[0][:2], frames[0][["b", "a"]]]
    assert len(set(map(fingerprint, frames))) == len(frames)
    assert fingerprint(frames[0], "csv") == fingerprint(frames[0])


@pytest.mark.usefixtures("_either_size")
def test_random_text_matches_the_definition():
    rng = np.random.default_rng(0)
    ids = ["k" + "".join(rng.choice(list("abé日"), rng.integers(0, 30))) for _ in range(60)]
    assert fingerprint(pl.DataFrame({"id": ids})) == by_definition([[cell] for cell in ids])
