"""How one log is read. It is settled once for a file, so that all of its pieces agree."""

import dataclasses
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from amzn_match.readers.cells import distinct, matching, trimmed
from amzn_match.readers.logs.times import TimeFormat
from amzn_match.schema import NO_ID_PATTERN

VISITOR_COLUMNS = ("visitor_id", "client_id", "user_id", "session_id")
_MAX_SERVICES, _MIN_SEARCHES_OF_A_SERVICE = 3, 10
_MIN_USERS_PER_SERVICE = 4


@dataclasses.dataclass(frozen=True)
class LogSchema:
    layout: str
    title: str
    """The layout in words."""
    columns: Mapping[str, str] = dataclasses.field(default_factory=dict)
    """A plain log's own name for each column that is read."""
    ignored: tuple[str, ...] = ()
    visitors: tuple[str, ...] = VISITOR_COLUMNS
    """The first of these columns that a row has names its visitor."""
    times: TimeFormat = TimeFormat()

    def describe(self) -> str:
        parts = [f"Read as {self.title}"]
        if self.columns:
            names = (n if n == own else f"{n} ({own})" for n, own in self.columns.items())
            parts.append(f"Columns: {', '.join(names)}")
        if self.ignored:
            parts.append(f"Ignored: {', '.join(self.ignored)[:200]}")
        if "client_id" not in self.visitors and len(self.visitors) > 1:
            parts.append("client_id names a service, and no visitor")
        if self.times.description:
            parts.append(f"Times: {self.times.description}")
        return ". ".join(parts) + "."


def is_client_a_service(table: pa.Table) -> bool:
    """Whether `client_id` names the shop's own programs, which would make all shoppers one.

    A bot also searches a lot, but it is never the only client.
    """
    clients = _ids(table, "client_id")
    count = len(np.unique(clients[clients >= 0]))
    if not count:
        return False

    def fewest_of_a_client(column: str) -> int:
        others = _ids(table, column)
        pairs = np.unique(
            np.column_stack([clients, others])[(clients >= 0) & (others >= 0)], axis=0
        )
        counts = np.unique(pairs[:, 0], return_counts=True)[1]
        return int(counts.min()) if len(counts) == count else 0

    users = _ids(table, "user_id")[clients >= 0]
    if len(np.unique(users[users >= 0])) >= _MIN_USERS_PER_SERVICE * count:
        return True
    visits = map(fewest_of_a_client, ("session_id", "query_id"))
    return count <= _MAX_SERVICES and max(visits) >= _MIN_SEARCHES_OF_A_SERVICE


def _ids(table: pa.Table, column: str) -> np.ndarray:
    """A number for each row's id, or -1."""
    if column not in table.column_names:
        return np.full(len(table), -1)
    ids, id_of_row = distinct(table[column])
    return np.where(matching(trimmed(ids), NO_ID_PATTERN)[id_of_row], -1, id_of_row)
