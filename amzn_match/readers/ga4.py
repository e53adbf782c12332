"""The BigQuery export of Google Analytics 4."""

import urllib.parse
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from amzn_match.config import InputSettings
from amzn_match.readers.batches import Batch, Columns
from amzn_match.readers.cells import contiguous, distinct, first_filled, is_blank, matching
from amzn_match.readers.files import Piece
from amzn_match.readers.nested import flatten, spread, texts
from amzn_match.readers.tables import read_nested

COLUMNS = Columns(("event_name", "event_params"), ())
EVENT_NAMES = {
    "search": ("view_search_results",),
    "impression": ("view_item_list",),
    "click": ("select_item", "view_item"),
}

_SLOTS = ("string_value", "int_value", "double_value", "float_value")
_LIST_NAMES = ("item_list_name", "item_list_id")
_FIELDS = pa.struct(
    {
        **texts("event_name", "event_timestamp", "user_pseudo_id", "user_id"),
        "event_params": pa.list_(pa.struct({**texts("key"), "value": pa.struct(texts(*_SLOTS))})),
        "items": pa.list_(pa.struct(texts("item_id", *_LIST_NAMES))),
        "ecommerce": pa.struct(texts("transaction_id")),
    }
)
# The parameters in which GA4's own site-search measurement looks for the term.
_TERM_IN_URL = r"[?&](?:q|s|search|query|keyword)=(?P<term>[^&#]*)"
_NOT_SET = "(not set)"


def read(piece: Piece, settings: InputSettings, search_lists: str) -> Iterator[Batch]:
    for batch in read_nested(piece, _FIELDS, settings):
        if len(batch.rows):
            yield _events(batch, search_lists)
        else:
            yield spread(batch, {}, (batch.rows, "", None))


def _events(batch: Batch, search_lists: str) -> Batch:
    record = {name: contiguous(batch.table[name]) for name in batch.table.column_names}
    event, parameters = first_filled(record["event_name"]), _Parameters(record["event_params"])
    items, owner = flatten(record["items"])
    is_list, is_choice = matching(event, "view_item_list"), matching(event, "select_item")

    page = parameters.get("page_location")
    query = first_filled(parameters.get("search_term"), _terms(page, is_list | is_choice))
    query = pc.if_else(pc.equal(query, _NOT_SET), "", query)
    # Lists also appear outside search. Such a list ends the visitor's search, and shows nothing.
    first_item = _first_of_each_row(owner, len(event))
    labels = [
        *(parameters.get(name) for name in _LIST_NAMES),
        *(pc.struct_field(items, name).take(first_item).fill_null("") for name in _LIST_NAMES),
        pc.if_else(is_list, page, ""),
    ]
    label = pc.replace_substring(pc.binary_join_element_wise(*labels, ""), _NOT_SET, "")
    is_search = pc.match_substring_regex(label, search_lists, ignore_case=True).to_numpy(False)
    is_browsing = (is_list | is_choice) & is_blank(query) & ~is_blank(label) & ~is_search

    order = pc.struct_field(record["ecommerce"], "transaction_id")
    shared = {
        "query": query,
        "timestamp": record["event_timestamp"],
        "visitor_id": first_filled(record["user_pseudo_id"], record["user_id"]),
        "order_id": first_filled(order, parameters.get("transaction_id")),
    }
    of_items = pc.if_else(matching(event, "view_search_results|search"), "impression", event)
    is_shown = ~(is_list & is_browsing)[owner]
    without_items = np.flatnonzero(first_item.is_null().to_numpy(False) & ~is_browsing)
    return spread(
        batch,
        shared,
        (without_items, event.take(without_items), None),
        (np.flatnonzero(is_browsing), "browse", None),
        (
            owner[is_shown],
            of_items.take(owner[is_shown]),
            pc.struct_field(items, "item_id").filter(is_shown),
        ),
    )


class _Parameters:
    def __init__(self, lists: pa.Array) -> None:
        self._entries, self._owner = flatten(lists)
        self._keys, self._rows = pc.struct_field(self._entries, "key"), len(lists)

    def get(self, key: str) -> pa.Array:
        """Each row's value, from whichever typed slot holds it."""
        found = np.flatnonzero(pc.equal(self._keys, key).fill_null(False).to_numpy(False))
        slots = pc.struct_field(self._entries, "value").take(found)
        values = first_filled(*(pc.struct_field(slots, name) for name in _SLOTS))
        return values.take(_first_of_each_row(self._owner[found], self._rows)).fill_null("")


def _first_of_each_row(owner: np.ndarray, rows: int) -> pa.Array:
    counts = np.bincount(owner, minlength=rows)
    return pa.array(np.cumsum(counts) - counts, mask=counts == 0)


def _terms(pages: pa.Array, wanted: np.ndarray) -> pa.Array:
    found = pc.extract_regex(pc.if_else(wanted, pages, None), _TERM_IN_URL)
    terms, term_of_row = distinct(pc.struct_field(found, "term"))
    decoded = list(map(urllib.parse.unquote_plus, terms.to_pylist()))
    return pa.array(decoded, pa.string()).take(term_of_row)
