"""The ledger's SQLite file. Every later release must read every format version written here."""

import json
import os
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from riskcert.core.errors import InputError
from riskcert.ledger.accounts import Account, Attempt, Budget

Words = NDArray[np.uint64]

APPLICATION = int.from_bytes(b"rskc")
VERSION = 1
KEPT_IDS = 1 << 17
"""How many hashes of ids a holdout keeps. A larger holdout keeps the smallest, as a sample."""
WAIT_SECONDS = 3600.0
SYNC = "EXTRA"
"""A commit survives a power cut that follows it at once."""

_UNNAMED = "unnamed-{}"
_SCHEMA = (
    f"PRAGMA application_id = {APPLICATION}",
    f"PRAGMA user_version = {VERSION}",
    """CREATE TABLE holdouts (
        id INTEGER PRIMARY KEY, name TEXT, alpha REAL NOT NULL, blind INTEGER NOT NULL,
        ids BLOB NOT NULL)""",
    """CREATE TABLE marks (
        mark TEXT NOT NULL, holdout INTEGER NOT NULL REFERENCES holdouts,
        PRIMARY KEY (mark, holdout)) WITHOUT ROWID""",
    """CREATE TABLE attempts (
        holdout INTEGER NOT NULL REFERENCES holdouts, number INTEGER NOT NULL, time TEXT NOT NULL,
        call TEXT NOT NULL, content TEXT NOT NULL, candidates TEXT NOT NULL, level REAL NOT NULL,
        outcome TEXT NOT NULL, weights TEXT NOT NULL, purse REAL NOT NULL, used INTEGER NOT NULL,
        PRIMARY KEY (holdout, number)) WITHOUT ROWID""",
)


def smallest(*hashes: Words) -> Words:
    """The smallest distinct hashes, in order."""
    ordered = np.sort(np.concatenate(hashes))
    return np.delete(ordered, np.flatnonzero(ordered[1:] == ordered[:-1]))[:KEPT_IDS].copy()


@dataclass(frozen=True)
class HoldoutIdentity:
    """What some rows are known by: a name, digests of their content, and hashes of their ids.

    Where values are too few to tell holdouts apart, `size` marks the rows' count and what they
    go by, and `other_sizes` are the marks that they would have if they went by something else.
    `content_among` gives the `content` of just those rows whose ids have the given hashes.
    """

    name: str | None
    digests: Sequence[str]
    ids: Words
    count: int
    size: Sequence[str]
    other_sizes: Sequence[str]
    content_among: Callable[[Words], str]

    @property
    def marks(self) -> list[str]:
        return [*self.digests] if self.name is None else [f"name:{self.name}", *self.digests]

    @property
    def content(self) -> str:
        return self.digests[0] if self.digests else ""


class LedgerFile:
    """The tables, within one transaction. Holdouts go by their numbers."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        connection.row_factory = sqlite3.Row
        self._run = connection.execute

    def numbers(self) -> list[int]:
        return [number for (number,) in self._run("SELECT id FROM holdouts ORDER BY id")]

    def marked(self, marks: Sequence[str]) -> list[int]:
        query = "SELECT holdout FROM marks WHERE mark = ?"
        return sorted({number for mark in marks for (number,) in self._run(query, [mark])})

    def overlapping(self, ids: Words) -> list[int]:
        return [
            number
            for number in self.numbers()
            if np.intersect1d(self.ids(number), ids, assume_unique=True).size
        ]

    def account(self, number: int) -> Account:
        query = "SELECT name, alpha, blind FROM holdouts WHERE id = ?"
        name, alpha, blind = self._run(query, [number]).fetchone()
        entries = self._run("SELECT * FROM attempts WHERE holdout = ? ORDER BY number", [number])
        attempts = tuple(map(_attempt, entries))
        name = name or _UNNAMED.format(number)
        return Account(name=name, alpha=alpha, blind=bool(blind), attempts=attempts)

    def open(self, alpha: float, blind: bool) -> int:
        query = "INSERT INTO holdouts (alpha, blind, ids) VALUES (?, ?, x'')"
        number = int(self._run(query, [float(alpha), bool(blind)]).lastrowid or 0)
        self._run("INSERT INTO marks VALUES (?, ?)", [f"name:{_UNNAMED.format(number)}", number])
        return number

    def mark(self, number: int, holdout: HoldoutIdentity) -> None:
        """Know the holdout from now on by this name and these digests too."""
        for mark in [*holdout.marks, *holdout.size]:
            self._run("INSERT OR IGNORE INTO marks VALUES (?, ?)", [mark, number])
        if holdout.name is not None:
            query = "UPDATE holdouts SET name = ? WHERE id = ? AND name IS NULL"
            self._run(query, [holdout.name, number])

    def add_ids(self, number: int, ids: Words) -> None:
        known = self.ids(number)
        if not np.array_equal(ids := smallest(known, ids), known):
            query = "UPDATE holdouts SET ids = ? WHERE id = ?"
            self._run(query, [ids.astype("<u8").tobytes(), number])

    def enter(self, number: int, attempt: Attempt) -> None:
        entry = vars(attempt) | vars(attempt.after) | {"holdout": number}
        entry |= {name: json.dumps(entry[name]) for name in ("candidates", "weights")}
        self._run(
            "INSERT INTO attempts VALUES (:holdout, :number, :time, :call, :content, :candidates, "
            ":level, :outcome, :weights, :purse, :used)",
            entry,
        )

    def ids(self, number: int) -> Words:
        (blob,) = self._run("SELECT ids FROM holdouts WHERE id = ?", [number]).fetchone()
        return np.frombuffer(blob, "<u8")


def _attempt(row: sqlite3.Row) -> Attempt:
    return Attempt(
        **{name: row[name] for name in ("number", "time", "call", "content", "level", "outcome")},
        candidates=tuple(json.loads(row["candidates"])),
        weights=json.loads(row["weights"]),
        after=Budget(row["purse"], row["used"]),
    )


@contextmanager
def opened(path: Path, write: bool) -> Iterator[LedgerFile]:
    """One transaction, which is on disk when the block ends, or else leaves no trace.

    Writers take turns. A missing or empty file is a ledger with no entries.
    """
    try:
        with closing(_connect(path)) as connection:
            if _begin(connection, path, "IMMEDIATE" if write else "DEFERRED"):
                yield LedgerFile(connection)
                connection.execute("COMMIT")
                return
            with closing(_connect(":memory:")) as blank:
                for statement in _SCHEMA:
                    (connection if write else blank).execute(statement)
                yield LedgerFile(connection if write else blank)
            connection.execute("COMMIT")
    except sqlite3.Error as error:
        raise InputError(
            f"Cannot use {path} as a ledger: {error}. Name a ledger, or a new file in a folder "
            "that is writable. Restore a damaged ledger from a copy: a new one forgets the spend."
        ) from None


def _connect(path: str | os.PathLike[str]) -> sqlite3.Connection:
    return sqlite3.connect(path, timeout=0.2, isolation_level=None)


def _begin(connection: sqlite3.Connection, path: Path, kind: str) -> bool:
    """Start a transaction, check the format, and say whether the tables exist."""
    deadline = time.monotonic() + WAIT_SECONDS
    while True:  # Short waits let Ctrl-C through.
        try:
            connection.execute(f"PRAGMA synchronous = {SYNC}")
            connection.execute(f"BEGIN {kind}")
            (tables,) = connection.execute("SELECT count(*) FROM sqlite_master").fetchone()
            break
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            if time.monotonic() > deadline:
                raise InputError(f"Another job still holds {path}. Try again later.") from None
            connection.rollback()
    connection.execute("PRAGMA busy_timeout = 60000")  # For the commit, which waits for readers.
    application, version = (
        connection.execute(f"PRAGMA {name}").fetchone()[0]
        for name in ("application_id", "user_version")
    )
    if not (tables or application):
        if path.stat().st_size == 1:  # SQLite takes such a file for an empty one.
            raise sqlite3.DatabaseError("file is not a database")
        return False
    if application != APPLICATION:
        raise InputError(f"{path} is a database, but not a ledger. Name another file.")
    if version != VERSION:
        raise InputError(
            f"{path} has format version {version}, and this riskcert reads {VERSION}. Upgrade "
            "riskcert."
        )
    return True
