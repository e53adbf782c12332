"""Plain search logs: query, product_id, event, and optionally count and timestamp."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from amzn_match.config import InputSettings
from amzn_match.errors import UserError
from amzn_match.readers.audit import EMPTY_ROW, Audit, Sieve
from amzn_match.readers.batches import Batch, Columns, spelling_key
from amzn_match.readers.cells import distinct, is_blank, matching, single_spaced, trimmed
from amzn_match.readers.tables import read_batches
from amzn_match.readers.times import NO_TIME, parse_times
from amzn_match.schema import Event

MAX_QUERY_CHARACTERS = 1000
UNKNOWN_EVENT = "event is not impression, click, add_to_cart or purchase"
UNKNOWN_PRODUCT = "product_id is not in the catalogue"

_COLUMNS = Columns(required=("query", "product_id", "event"), optional=("count", "timestamp"))
_EVENTS = {spelling_key(event.name): event for event in Event}
_NUMBER = r"\d+(?:[.,]\d+)?(?:[eE]\+?\d\d?)?"
_WITH_THOUSANDS = r"\d{1,3}(?:[,' ]\d{3})+(?:\.\d+)?"
_MAX_COUNT = 1e12


def read_log(
    path: str, product_ids: pa.Array, settings: InputSettings
) -> Iterator[tuple[pa.Table, Audit]]:
    """Yields a log's usable events, batch by batch, with an account of the other rows.

    The columns are query, product (an index into `product_ids`), event, count and time.
    """
    for batch in read_batches(path, _COLUMNS, settings):
        yield _clean(batch, product_ids, settings)


def tidy_queries(queries: pa.Array) -> pa.Array:
    """The spelling under which a query's events are counted together."""
    return single_spaced(pc.utf8_lower(pc.utf8_normalize(queries, "NFC")))


def _clean(batch: Batch, product_ids: pa.Array, settings: InputSettings) -> tuple[pa.Table, Audit]:
    queries, query_of_row = distinct(batch.table["query"])
    queries = tidy_queries(queries)
    ids, id_of_row = distinct(batch.table["product_id"])
    ids = trimmed(ids)
    names, name_of_row = distinct(batch.table["event"])

    products = pc.index_in(ids, product_ids).fill_null(-1).to_numpy()[id_of_row]
    events = [_EVENTS.get(spelling_key(name), -1) for name in names.to_pylist()]
    event_of_row = np.array(events, np.int8)[name_of_row]
    counts = _counts(batch)
    no_query, no_id = is_blank(queries)[query_of_row], is_blank(ids)[id_of_row]
    too_long = pc.utf8_length(queries).to_numpy() > MAX_QUERY_CHARACTERS

    sieve = Sieve(batch)
    sieve.drop(EMPTY_ROW, no_query & no_id & is_blank(trimmed(names))[name_of_row])
    sieve.drop(UNKNOWN_EVENT, event_of_row < 0, "event")
    sieve.drop("no query", no_query)
    sieve.drop(f"query is over {MAX_QUERY_CHARACTERS} characters", too_long[query_of_row])
    sieve.drop("no product_id", no_id)
    sieve.drop(UNKNOWN_PRODUCT, products < 0, "product_id")
    sieve.drop("count is not a whole number above 0", counts <= 0, "count")
    times = np.full(len(counts), NO_TIME)
    if "timestamp" in batch.table.column_names:
        cells = trimmed(batch.table["timestamp"])
        times = parse_times(cells, settings.date_order, batch.path, batch.rows)
        sieve.drop("timestamp is not a time", (times == NO_TIME) & ~is_blank(cells), "timestamp")

    table = pa.table(
        {
            "query": pa.DictionaryArray.from_arrays(query_of_row, queries),
            "product": products,
            "event": event_of_row,
            "count": counts,
            "time": times,
        }
    )
    return (table if sieve.kept.all() else table.filter(sieve.kept)), sieve.audit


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
