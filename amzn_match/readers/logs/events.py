"""From a log's text columns to checked events."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from amzn_match.errors import UserError
from amzn_match.readers.audit import EMPTY_ROW, TOTAL_ROW, Audit, Sieve
from amzn_match.readers.batches import Batch
from amzn_match.readers.cells import (
    NULL,
    TOTAL,
    blanked,
    contiguous,
    distinct,
    folded,
    hash_quickly,
    is_blank,
    matching,
    trimmed,
)
from amzn_match.readers.logs.schema import LogSchema
from amzn_match.readers.logs.times import FIRST_YEAR, LAST_YEAR, NO_TIME, TimeFormat
from amzn_match.schema import MAX_QUERY_CHARACTERS, NO_ID_PATTERN, Event, spelling_key

NO_ID = 0
# Beside the events on a product: a search, a visitor's turn to something else, and a list that is
# not a search's. Such a list may be a category, or just a carousel on a result's own page.
SEARCH, BROWSE, OTHER_LIST, IGNORED, UNKNOWN = 4, 5, 6, -1, -2
UNUSED_JUDGMENT = "unrated, or of another split or locale"
ACTIONS = {event.name.lower(): event.value for event in Event} | {
    "search": SEARCH,
    "browse": BROWSE,
    "other list": OTHER_LIST,
    "ignore": IGNORED,
    UNUSED_JUDGMENT: IGNORED,
}

OTHER_EVENT = "another kind of event"
UNKNOWN_EVENT = "event is not search, impression, click, add_to_cart or purchase"
UNKNOWN_PRODUCT = "product_id is not in the catalogue"
NO_LINK = "no query, query id or visitor"
HIDDEN_QUERY = "query is a placeholder"

# What analytics tools write for a query that they withhold, and what crawlers leave unfilled.
_PLACEHOLDER_QUERY = (
    r"[<(\[](?:other|obfuscated|redacted(?: \w+)?|not provided|data deleted|hidden|removed|masked"
    r"|deleted|unknown)[>)\]]|\{+\w*(?:search|query)\w*\}+"
)
_NO_QUERY = rf"{NULL}|\((?:not set|none)\)"
_NUMBER = r"\d+(?:[.,]\d+)?(?:[eE]\+?\d\d?)?"
_WITH_THOUSANDS = r"\d{1,3}(?:[,' ]\d{3})+(?:\.\d+)?"
_MAX_COUNT = 1e9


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
    batch: Batch, products: ProductIds, actions: Actions, schema: LogSchema
) -> tuple[pa.Table, Audit]:
    """A batch's usable events, and an account of its other rows.

    The columns are query, product, event, count and time. A log that needs attribution adds each
    row's number, and hashes of its visitor, search and order.
    """
    table, size = batch.table, len(batch.rows)
    has_query = "query" in table.column_names
    queries, query_of_row = distinct(table["query"] if has_query else pa.nulls(size, pa.string()))
    queries = trimmed(queries.cast(pa.string()))
    queries = folded(blanked(queries, matching(queries, _NO_QUERY)))
    is_placeholder = matching(queries, _PLACEHOLDER_QUERY)
    is_hidden = is_placeholder[query_of_row]
    # Cleaning makes some spellings equal, and attribution must meet only one blank.
    queries, places = distinct(blanked(queries, is_placeholder))
    query_of_row = places[query_of_row]
    ids, id_of_row = distinct(table["product_id"])
    ids = trimmed(ids)
    names, name_of_row = distinct(table["event"])

    product = products.find(ids)[id_of_row]
    known = [actions.by_name.get(spelling_key(name), actions.other) for name in names.to_pylist()]
    event, counts = np.array(known, np.int8)[name_of_row], _counts(batch)
    no_query, no_id = is_blank(queries)[query_of_row], is_blank(ids)[id_of_row]
    too_long = pc.utf8_length(queries).to_numpy() > MAX_QUERY_CHARACTERS
    can_link = not {*schema.visitors, "query_id"}.isdisjoint(table.column_names)
    links = _links(table, schema) if can_link or "order_id" in table.column_names else {}
    unlinked = (links["visitor"] | links["search"]) == NO_ID if links else np.ones(size, bool)
    on_product = (event >= 0) & (event < SEARCH)

    sieve = Sieve(batch)
    sieve.drop(EMPTY_ROW, no_query & no_id & is_blank(trimmed(names))[name_of_row])
    if (unmatched := (product < 0) & (event < SEARCH)).any():
        is_total = matching(ids, TOTAL)[id_of_row] | (
            no_id & matching(queries, TOTAL)[query_of_row]
        )
        sieve.drop(TOTAL_ROW, unmatched & is_total)
    sieve.drop(UNKNOWN_EVENT, event == UNKNOWN, "event")
    sieve.drop(OTHER_EVENT, (event == IGNORED) | (unlinked & (event >= SEARCH)), "event")
    sieve.drop(HIDDEN_QUERY, is_hidden & on_product, "query")
    sieve.drop(NO_LINK if can_link else "no query", no_query & unlinked)
    sieve.drop(f"query is over {MAX_QUERY_CHARACTERS} characters", too_long[query_of_row])
    sieve.drop("no product_id", on_product & no_id)
    sieve.drop(UNKNOWN_PRODUCT, on_product & (product < 0), "product_id")
    sieve.drop("count is not a whole number above 0 and below a billion", counts <= 0, "count")
    times, unreadable = _times(batch, schema.times)
    sieve.drop(f"timestamp is not a time from {FIRST_YEAR} to {LAST_YEAR}", unreadable, "timestamp")

    audit = sieve.audit
    hidden_searches = query_of_row[is_hidden & sieve.kept]
    if len(hidden_searches):  # They still end the visitor's earlier search.
        note = (
            "a search whose query is a placeholder, such as <Other>, which nothing is learnt from"
        )
        audit.notes[note] = len(hidden_searches)
    if len(timed := times[sieve.kept & (times != NO_TIME)]):
        audit.extreme_times = int(timed.min()), int(timed.max())
    audit.tally["ids"] = int(np.count_nonzero(on_product & ~no_id))
    audit.tally["known ids"] = int(np.count_nonzero(on_product & (product >= 0)))
    if schema.layout == "ubi":
        is_hit = (event == Event.IMPRESSION) & ~no_id
        audit.tally["hits"] = int(np.count_nonzero(is_hit))
        audit.tally["known hits"] = int(np.count_nonzero(is_hit & (product >= 0)))
        is_number = matching(ids, r"0|[1-9]\d{0,9}")[id_of_row]
        audit.tally["numeric hits"] = int(np.count_nonzero(is_hit & is_number))
    is_orphan = (no_query & unlinked) | is_hidden
    for kind in Event:
        audit.tally[f"read {kind.name}"] = int(np.count_nonzero(is_kind := event == kind.value))
        orphans = np.count_nonzero(is_kind & is_orphan)
        audit.tally[f"orphan {kind.name}"] = int(orphans)
        audit.tally[f"faulty {kind.name}"] = int(np.count_nonzero(is_kind & ~sieve.kept) - orphans)

    columns = {
        "query": pa.DictionaryArray.from_arrays(query_of_row, queries, safe=False),
        "product": product,
        "event": event,
        "count": counts,
        "time": times,
    }
    events = pa.table(columns | links | ({"row": batch.rows} if links else {}))
    return (events if sieve.kept.all() else events.filter(sieve.kept)), audit


def needs_attribution(events: pa.Table) -> bool:
    return "search" in events.column_names


def _links(table: pa.Table, schema: LogSchema) -> dict[str, np.ndarray]:
    """Each row's hashed visitor, search and order, or NO_ID."""
    visitors = np.full(len(table), NO_ID, np.uint64)
    for column in schema.visitors:
        if (missing := visitors == NO_ID).any():
            visitors[missing] = _hashed_ids(table, column, f"{NO_ID_PATTERN}|0")[missing]
    return {
        "visitor": visitors,
        "search": _hashed_ids(table, "query_id", NO_ID_PATTERN),  # These may be numbered from 0.
        "order": _hashed_ids(table, "order_id", f"{NO_ID_PATTERN}|0"),
    }


def _hashed_ids(table: pa.Table, column: str, placeholder: str) -> np.ndarray:
    if column not in table.column_names:
        return np.full(len(table), NO_ID, np.uint64)
    ids, id_of_row = distinct(table[column])
    ids = trimmed(ids)
    return np.where(matching(ids, placeholder), np.uint64(NO_ID), hash_quickly(ids))[id_of_row]


def timestamps(batch: Batch) -> tuple[pa.Array, np.ndarray, np.ndarray | slice]:
    """The cells of the timestamp column, their rows in the file, and each event's cell.

    Events that came from one row share its cell.
    """
    if "timestamp" not in batch.table.column_names:
        return pa.array([""]), np.zeros(1, np.int64), np.zeros(len(batch.rows), np.int64)
    cells = contiguous(batch.table["timestamp"])
    if not pa.types.is_dictionary(cells.type):
        return cells, batch.rows, slice(None)
    rows, cell_of_event = np.zeros(len(cells.dictionary), np.int64), cells.indices.to_numpy()
    rows[cell_of_event] = batch.rows
    return cells.dictionary, rows, cell_of_event


def _times(batch: Batch, time_format: TimeFormat) -> tuple[np.ndarray, np.ndarray]:
    """Each row's time, and whether it has one that cannot be read."""
    cells, rows, cell_of_event = timestamps(batch)
    times = time_format.parse(cells, batch.path, rows)
    unreadable = times == NO_TIME
    if unreadable.any():
        unreadable &= ~matching(trimmed(cells), f"|{NULL}")
    return times[cell_of_event], unreadable[cell_of_event]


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
    counts = matching(cells, f"|{NULL}").astype(np.float64)
    counts[readable] = pc.replace_substring(cells.filter(readable), ",", ".").cast(pa.float64())
    is_whole = (counts == counts.round()) & (counts < _MAX_COUNT)
    return np.where(is_whole, counts, 0).astype(np.int64)[cell_of_row]
