"""From a log's text columns to checked events."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from amzn_match.errors import UserError
from amzn_match.hashing import hash_quickly
from amzn_match.readers.audit import EMPTY_ROW, Audit, Sieve
from amzn_match.readers.batches import Batch, spelling_key
from amzn_match.readers.cells import (
    contiguous,
    distinct,
    folded,
    is_blank,
    matching,
    trimmed,
)
from amzn_match.readers.times import NO_TIME, parse_times
from amzn_match.schema import MAX_QUERY_CHARACTERS, Event

NO_ID = 0
# Beside the events on a product: a search, and a list of products that is not a search's.
SEARCH, BROWSE, IGNORED, UNKNOWN = 4, 5, -1, -2
UNUSED_JUDGMENT = "unrated, or of another split or locale"
ACTIONS = {event.name.lower(): event.value for event in Event} | {
    "search": SEARCH,
    "browse": BROWSE,
    "ignore": IGNORED,
    UNUSED_JUDGMENT: IGNORED,
}

OTHER_EVENT = "another kind of event"
UNKNOWN_EVENT = "event is not search, impression, click, add_to_cart or purchase"
UNKNOWN_PRODUCT = "product_id is not in the catalogue"

_LINKS = {"visitor": "visitor_id", "search": "query_id", "order": "order_id"}
# Taken for an id, one of these would make a single visitor of all guests.
_PLACEHOLDER = (
    r"(?i)|0|-1?|null|none|nil|nan|n/?a|\\N|undefined|unknown|anonymous|guest|\(not set\)"
)
_NUMBER = r"\d+(?:[.,]\d+)?(?:[eE]\+?\d\d?)?"
_WITH_THOUSANDS = r"\d{1,3}(?:[,' ]\d{3})+(?:\.\d+)?"
_MAX_COUNT = 1e12


class Actions(NamedTuple):
    by_name: Mapping[str, int]
    other: int


class ProductIds:
    """Each product's catalogue row, by its own id or a variant's."""

    def __init__(self, catalog: pa.Table) -> None:
        variants = contiguous(catalog["variants"])
        keys = np.append(hash_quickly(catalog["product_id"]), hash_quickly(variants.flatten()))
        rows = np.append(np.arange(len(catalog)), pc.list_parent_indices(variants))
        self._keys, first = np.unique(keys, return_index=True)
        self._rows = rows[first].astype(np.int32)

    def find(self, ids: pa.Array) -> np.ndarray:
        """-1 for an id that is not there."""
        keys = hash_quickly(ids)
        places = np.searchsorted(self._keys[:-1], keys)
        return np.where(self._keys[places] == keys, self._rows[places], -1)


def clean_events(
    batch: Batch, products: ProductIds, actions: Actions, date_order: str
) -> tuple[pa.Table, Audit]:
    """A batch's usable events, and an account of its other rows.

    The columns are query, product, event, count and time. A log that needs attribution adds each
    row's number, and hashes of its visitor, search and order.
    """
    table, size = batch.table, len(batch.rows)
    has_query = "query" in table.column_names
    queries, query_of_row = distinct(table["query"] if has_query else pa.nulls(size, pa.string()))
    queries = folded(queries.cast(pa.string()))
    ids, id_of_row = distinct(table["product_id"])
    ids = trimmed(ids)
    names, name_of_row = distinct(table["event"])

    product = products.find(ids)[id_of_row]
    known = [actions.by_name.get(spelling_key(name), actions.other) for name in names.to_pylist()]
    event, counts = np.array(known, np.int8)[name_of_row], _counts(batch)
    no_query, no_id = is_blank(queries)[query_of_row], is_blank(ids)[id_of_row]
    too_long = pc.utf8_length(queries).to_numpy() > MAX_QUERY_CHARACTERS
    links = {}
    if not {"visitor_id", "query_id"}.isdisjoint(table.column_names):
        links = {name: _hashed_ids(table, column) for name, column in _LINKS.items()}
    unlinked = (links["visitor"] | links["search"]) == NO_ID if links else np.ones(size, bool)
    on_product = (event >= 0) & (event < SEARCH)

    sieve = Sieve(batch)
    sieve.drop(EMPTY_ROW, no_query & no_id & is_blank(trimmed(names))[name_of_row])
    sieve.drop(UNKNOWN_EVENT, event == UNKNOWN, "event")
    sieve.drop(OTHER_EVENT, (event == IGNORED) | (unlinked & (event >= SEARCH)), "event")
    sieve.drop("no query", no_query & unlinked)
    sieve.drop(f"query is over {MAX_QUERY_CHARACTERS} characters", too_long[query_of_row])
    sieve.drop("no product_id", on_product & no_id)
    sieve.drop(UNKNOWN_PRODUCT, on_product & (product < 0), "product_id")
    sieve.drop("count is not a whole number above 0", counts <= 0, "count")
    times, unreadable = _times(batch, date_order)
    sieve.drop("timestamp is not a time", unreadable, "timestamp")

    if len(timed := times[sieve.kept & (times != NO_TIME)]):
        sieve.audit.extreme_times = int(timed.min()), int(timed.max())
    tally = sieve.audit.tally
    tally["ids"] = int(np.count_nonzero(on_product & ~no_id))
    tally["known ids"] = int(np.count_nonzero(on_product & (product >= 0)))
    for kind in Event:
        tally[f"read {kind.name}"] = int(np.count_nonzero(is_kind := event == kind.value))
        orphans = np.count_nonzero(is_kind & no_query & unlinked)
        tally[f"orphan {kind.name}"] = int(orphans)
        tally[f"faulty {kind.name}"] = int(np.count_nonzero(is_kind & ~sieve.kept) - orphans)

    columns = {
        "query": pa.DictionaryArray.from_arrays(query_of_row, queries, safe=False),
        "product": product,
        "event": event,
        "count": counts,
        "time": times,
    }
    events = pa.table(columns | links | ({"row": batch.rows} if links else {}))
    return (events if sieve.kept.all() else events.filter(sieve.kept)), sieve.audit


def _hashed_ids(table: pa.Table, column: str) -> np.ndarray:
    if column not in table.column_names:
        return np.full(len(table), NO_ID, np.uint64)
    ids, id_of_row = distinct(table[column])
    ids = trimmed(ids)
    # Searches may well be numbered from 0.
    is_missing = is_blank(ids) if column == "query_id" else matching(ids, _PLACEHOLDER)
    return np.where(is_missing, np.uint64(NO_ID), hash_quickly(ids))[id_of_row]


def _times(batch: Batch, date_order: str) -> tuple[np.ndarray, np.ndarray]:
    """Each row's time, and whether it has one that cannot be read."""
    if "timestamp" not in batch.table.column_names:
        return np.full(len(batch.rows), NO_TIME), np.zeros(len(batch.rows), bool)
    cells, rows, cell_of_row = contiguous(batch.table["timestamp"]), batch.rows, slice(None)
    if pa.types.is_dictionary(cells.type):
        cells, cell_of_row = cells.dictionary, cells.indices.to_numpy()
        rows = np.zeros(len(cells), np.int64)
        rows[cell_of_row] = batch.rows
    times = parse_times(cells, date_order, batch.path, rows)
    unreadable = times == NO_TIME
    if unreadable.any():
        unreadable &= ~is_blank(trimmed(cells))
    return times[cell_of_row], unreadable[cell_of_row]


def _counts(batch: Batch) -> np.ndarray:
    """Each row's count: 1 where there is none, and 0 where it cannot be read."""
    if "count" not in batch.table.column_names:
        return np.ones(len(batch.rows), np.int64)
    cells, cell_of_row = distinct(batch.table["count"])
    cells = trimmed(pc.utf8_normalize(cells, "NFKC"))
    if (unclear := matching(cells, r"\d{1,3}(?:\.\d{3})+")[cell_of_row]).any():
        at = int(np.argmax(unclear))
        raise UserError(
            f"{batch.path}, row {batch.rows[at]}: the point in the count "
            f"{cells[cell_of_row[at]].as_py()!r} could mark thousands or decimals. "
            "Save counts as plain whole numbers."
        )
    grouped = matching(cells, _WITH_THOUSANDS)
    cells = pc.if_else(grouped, pc.replace_substring_regex(cells, "[,' ]", ""), cells)
    readable = matching(cells, _NUMBER)
    counts = is_blank(cells).astype(np.float64)
    counts[readable] = pc.replace_substring(cells.filter(readable), ",", ".").cast(pa.float64())
    is_whole = (counts == counts.round()) & (counts < _MAX_COUNT)
    return np.where(is_whole, counts, 0).astype(np.int64)[cell_of_row]
