"""The ledger's SQLite file. Every later release must read every format version written here."""

import json
import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from riskcert.core.atomic import atomic_write
from riskcert.core.errors import InputError
from riskcert.data.hashing import Words
from riskcert.gating.accounts import Account, Attempt, Budget

APPLICATION = int.from_bytes(b"rskc")
VERSION = 2
KEPT_IDS = 1 << 17
"""How many hashes of ids a holdout keeps. A larger holdout keeps the smallest, as a sample."""
GROUP_BIT = np.uint64(1)
"""It is flipped in the hash of a group, which keeps the group 5 apart from the id 5."""
WAIT_SECONDS = 3600.0
SYNC = "EXTRA"
"""A commit survives a power cut that follows it at once."""

_RESTORE = "Restore a damaged ledger from a copy: a new one forgets what was spent."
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
        outcome TEXT NOT NULL, weights TEXT NOT NULL, total REAL NOT NULL, used INTEGER NOT NULL,
        closed INTEGER, PRIMARY KEY (holdout, number)) WITHOUT ROWID""",
)


def smallest(*hashes: Words) -> Words:
    """The smallest distinct hashes, in order."""
    ordered = np.sort(np.concatenate(hashes))
    return np.delete(ordered, np.flatnonzero(ordered[1:] == ordered[:-1]))[:KEPT_IDS].copy()


class LedgerFile:
    """The tables, within one transaction. Holdouts go by their numbers.

    A *mark* is a text by which a holdout is known: "name:" and a name, "ids:" or "values:" and a
    digest of its rows, or "key:" and what its hashes of ids are of.
    """

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._run = connection.execute

    def numbers(self) -> list[int]:
        return [number for (number,) in self._run("SELECT id FROM holdouts ORDER BY id")]

    def marks(self, number: int) -> set[str]:
        return {mark for (mark,) in self._run("SELECT mark FROM marks WHERE holdout = ?", [number])}

    def ids(self, number: int) -> Words:
        (blob,) = self._run("SELECT ids FROM holdouts WHERE id = ?", [number]).fetchone()
        return np.frombuffer(blob, "<u8")

    def account(self, number: int) -> Account:
        query = "SELECT name, alpha, blind FROM holdouts WHERE id = ?"
        name, alpha, blind = self._run(query, [number]).fetchone()
        entries = self._run("SELECT * FROM attempts WHERE holdout = ? ORDER BY number", [number])
        attempts = tuple(map(_attempt, entries))
        name = name or _UNNAMED.format(number)
        return Account(name=name, alpha=alpha, blind=bool(blind), attempts=attempts)

    def add_holdout(self, alpha: float, blind: bool) -> int:
        query = "INSERT INTO holdouts (alpha, blind, ids) VALUES (?, ?, x'')"
        number = int(self._run(query, [float(alpha), bool(blind)]).lastrowid or 0)
        self.add_marks(number, [f"name:{_UNNAMED.format(number)}"])
        return number

    def add_marks(self, number: int, marks: Iterable[str], name: str | None = None) -> None:
        """Know the holdout by these marks too. The first `name` that it gets is the one shown."""
        for mark in marks:
            self._run("INSERT OR IGNORE INTO marks VALUES (?, ?)", [mark, number])
        if name is not None:
            self._run("UPDATE holdouts SET name = ? WHERE id = ? AND name IS NULL", [name, number])

    def add_ids(self, number: int, ids: Words) -> None:
        known = self.ids(number)
        if not np.array_equal(ids := smallest(known, ids), known):
            query = "UPDATE holdouts SET ids = ? WHERE id = ?"
            self._run(query, [ids.astype("<u8").tobytes(), number])

    def add_attempt(self, number: int, attempt: Attempt) -> None:
        entry = vars(attempt) | vars(attempt.after) | {"holdout": number}
        entry |= {name: json.dumps(entry[name]) for name in ("candidates", "weights")}
        self._run(
            "INSERT INTO attempts VALUES (:holdout, :number, :time, :call, :content, :candidates, "
            ":level, :outcome, :weights, :total, :used, :closed)",
            entry,
        )

    def upgrade_from_1(self) -> None:
        """Format 1 did not say whether a holdout goes by ids or by groups.

        Without ids, it kept each group's hash both with and without `GROUP_BIT` flipped.
        """
        self._run("ALTER TABLE attempts ADD COLUMN closed INTEGER")
        self._run(f"PRAGMA user_version = {VERSION}")
        for number in self.numbers():
            ids = self.ids(number)
            if ids.size and any(mark.startswith("ids:") for mark in self.marks(number)):
                by_groups = np.isin(ids ^ GROUP_BIT, ids).mean() > 0.5
                self.add_marks(number, ["key:groups:" if by_groups else "key:ids:"])


def _attempt(row: tuple[Any, ...]) -> Attempt:
    _, number, time, call, content, candidates, level, outcome, weights, total, used = row[:11]
    return Attempt(
        number=number,
        time=time,
        call=call,
        content=content,
        candidates=tuple(json.loads(candidates)),
        level=level,
        outcome=outcome,
        weights=json.loads(weights),
        after=Budget(total, used),
        closed=None if row[11:] in ((), (None,)) else bool(row[11]),
    )


@contextmanager
def opened(path: Path, write: bool) -> Iterator[LedgerFile]:
    """One transaction, which is on disk when the block ends, or else leaves no trace.

    Writers take turns. The first of them creates the file.
    """
    try:
        if write and not path.exists():
            _create(path)
        address = f"{path.as_uri()}?mode=rw"
        with closing(sqlite3.connect(address, 0.2, isolation_level=None, uri=True)) as connection:
            version = _begin(connection, path, "IMMEDIATE" if write else "DEFERRED")
            file = LedgerFile(connection)
            if write and version == 1:
                file.upgrade_from_1()
            yield file
            connection.execute("COMMIT")
    except sqlite3.Error as error:
        raise InputError(
            f"Cannot use {path} as a ledger: {error}.",
            "Name a ledger, or a new file in a folder that is writable and has room.",
            _RESTORE,
            where=str(path),
        ) from None


def _create(path: Path) -> None:
    """A new ledger appears whole, so an empty file can only be a damaged one, or no ledger."""
    with closing(sqlite3.connect(":memory:")) as blank, atomic_write(path, keep=True) as file:
        blank.executescript(";".join(_SCHEMA))
        file.write(blank.serialize())


def _begin(connection: sqlite3.Connection, path: Path, kind: str) -> int:
    """Start a transaction, check the format, and return its version."""
    deadline = time.monotonic() + WAIT_SECONDS
    while True:  # Short waits let Ctrl-C through.
        try:
            connection.execute(f"PRAGMA synchronous = {SYNC}")
            connection.execute("PRAGMA fullfsync = ON")  # On macOS, fsync stops at the cache.
            connection.execute(f"BEGIN {kind}")
            (tables,) = connection.execute("SELECT count(*) FROM sqlite_master").fetchone()
            break
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            if time.monotonic() > deadline:
                raise InputError(f"Another job still holds {path}.", "Try again later.") from None
            connection.rollback()
    connection.execute("PRAGMA busy_timeout = 60000")  # For the commit, which waits for readers.
    application, version = (
        connection.execute(f"PRAGMA {name}").fetchone()[0]
        for name in ("application_id", "user_version")
    )
    if not tables:
        raise InputError(
            f"{path} is empty, or is not a database. A ledger is never empty, so if this was one, "
            "its record is lost.",
            _RESTORE,
            "To start a ledger, name a file that does not exist yet.",
            where=str(path),
        )
    if application != APPLICATION:
        raise InputError(f"{path} is a database, but not a ledger.", "Name another file.")
    if not 1 <= version <= VERSION:
        raise InputError(
            f"{path} has format version {version}, and this riskcert reads up to {VERSION}.",
            "Upgrade riskcert.",
        )
    return int(version)
