"""Changes of price and stock, in an SQLite file beside an index's versions.

Every version is read with them, and every process that serves the folder follows them.
"""

import contextlib
import sqlite3
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from amzn_match.errors import UserError

PATCHES_FILE = "changes.sqlite"
_WAIT_SECONDS = 30
# A row that is replaced gets a new number, so a reader asks only for the numbers it has not seen.
_TABLE = """CREATE TABLE IF NOT EXISTS patches (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL, field TEXT NOT NULL, value REAL NOT NULL, time REAL NOT NULL,
    UNIQUE (id, field)
)"""


class Patch(NamedTuple):
    id: str
    """A product's or a variant's."""
    field: str
    value: float
    time: float


class Position(NamedTuple):
    """The last patch that a reader has seen."""

    number: int = 0
    time: float = 0.0


def write_patches(index_dir: Path, changes: Iterable[tuple[str, str, float]]) -> None:
    """Takes (id, field, value). When it returns, all of them are on the disk."""
    with _connected(index_dir, "rwc") as database:
        database.execute("PRAGMA synchronous = EXTRA")
        database.execute("BEGIN IMMEDIATE")
        database.execute(_TABLE)
        now = time.time()
        database.executemany(
            "INSERT OR REPLACE INTO patches (id, field, value, time) VALUES (?, ?, ?, ?)",
            ((*change, now) for change in changes),
        )
        database.execute("COMMIT")


def read_patches(index_dir: Path, seen: Position) -> tuple[list[Patch], Position]:
    """Those after `seen`, in order."""
    if not (index_dir / PATCHES_FILE).exists():
        return [], seen
    with _connected(index_dir, "rw") as database:
        if not database.execute("SELECT 1 FROM sqlite_master").fetchone():
            return [], seen
        latest = database.execute("SELECT max(number), time FROM patches").fetchone()
        if latest == seen or latest[0] is None:
            return [], seen
        # A file that was deleted and begun again counts from 1.
        after = seen.number if latest[0] > seen.number else 0
        query = "SELECT id, field, value, time FROM patches WHERE number > ? AND number <= ?"
        rows = database.execute(f"{query} ORDER BY number", (after, latest[0]))
        return list(map(Patch._make, rows)), Position(*latest)


@contextlib.contextmanager
def _connected(index_dir: Path, mode: str) -> Iterator[sqlite3.Connection]:
    """A connection for one use, which therefore never crosses a thread or a fork."""
    path = index_dir.absolute() / PATCHES_FILE
    address = f"{path.as_uri()}?mode={mode}"
    try:
        database = sqlite3.connect(address, _WAIT_SECONDS, isolation_level=None, uri=True)
        with contextlib.closing(database):
            yield database
    except sqlite3.Error as error:
        raise UserError(
            f"{path} cannot be used: {error}. Check its folder's permissions and free space. If "
            "it is damaged, move it away, and send the prices and stock again."
        ) from None
