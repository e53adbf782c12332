"""The BigQuery export of Google Analytics 4."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from amzn_match.config import InputSettings
from amzn_match.readers.batches import Batch, Columns
from amzn_match.readers.cells import blanked, contiguous, distinct, first_filled, is_blank, matching
from amzn_match.readers.formats.files import Piece
from amzn_match.readers.formats.tables import read_nested
from amzn_match.readers.logs.nested import flatten, spread, texts
from amzn_match.readers.logs.pages import SearchPages

COLUMNS = Columns(("event_name", "event_params"), ())
EVENT_NAMES = {
    "search": ("view_search_results",),
    "impression": ("view_item_list",),
    "click": ("select_item", "view_item"),
    "ignore": ("click",),  # GA4's own `click` is on a link to another site.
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
_NOT_SET = "(not set)"


def read(piece: Piece, settings: InputSettings, search_lists: str) -> Iterator[Batch]:
    for batch in read_nested(piece, _FIELDS, settings):
        if len(batch.rows):
            yield _events(batch, SearchPages(search_lists))
        else:
            yield spread(batch, {}, (batch.rows, "", None))


def _events(batch: Batch, search_pages: SearchPages) -> Batch:
    record = {name: contiguous(batch.table[name]) for name in batch.table.column_names}
    event, parameters = first_filled(record["event_name"]), _Parameters(record["event_params"])
    items, owner = flatten(record["items"])
    is_list, is_choice = matching(event, "view_item_list"), matching(event, "select_item")
    is_search = matching(event, "view_search_results|search")

    addresses = blanked(parameters.get("page_location"), ~(is_list | is_choice | is_search))
    addresses, page_of_row = distinct(addresses)
    pages = list(map(search_pages.read, addresses.to_pylist()))
    on_search_page, url_term, facet = (
        pa.array(f).take(page_of_row) for f in zip(*pages, strict=True)
    )
    first_item = _first_of_each_row(owner, len(event))
    names = [
        *(parameters.get(name) for name in _LIST_NAMES),
        *(pc.struct_field(items, name).take(first_item).fill_null("") for name in _LIST_NAMES),
    ]
    name = _if_set(pc.binary_join_element_wise(*names, " "))
    of_search = pc.match_substring_regex(name, search_pages.name_pattern).to_numpy(False)
    of_search |= on_search_page.to_numpy(False)

    term = _if_set(parameters.get("search_term"))
    term = blanked(term, pc.equal(term, facet).to_numpy(False))
    query = first_filled(term, blanked(url_term, ~of_search))
    # Lists also appear outside search. Such a list ends the visitor's search, and shows nothing.
    has_other_page = is_list & ~is_blank(addresses)[page_of_row] & is_blank(url_term)
    is_other = (is_list | is_choice) & is_blank(query) & ~of_search
    is_other &= ~is_blank(name) | has_other_page

    order = pc.struct_field(record["ecommerce"], "transaction_id")
    shared = {
        "query": query,
        "timestamp": record["event_timestamp"],
        "visitor_id": record["user_pseudo_id"],
        "user_id": record["user_id"],
        "order_id": first_filled(_if_set(order), parameters.get("transaction_id")),
    }
    is_shown = ~(is_list & is_other)[owner]
    # An empty list shows nothing, and is no fault.
    alone = pc.if_else(is_list, "ignore", event)
    without_items = np.flatnonzero(first_item.is_null().to_numpy(False) & ~is_other)
    return spread(
        batch,
        shared,
        (without_items, alone.take(without_items), None),
        (np.flatnonzero(is_other & is_list), "other list", None),
        (np.flatnonzero(is_other & is_choice), "browse", None),
        (
            owner[is_shown],
            pc.if_else(is_search, "impression", event).take(owner[is_shown]),
            pc.struct_field(items, "item_id").filter(is_shown),
        ),
    )


def _if_set(cells: pa.Array) -> pa.Array:
    return first_filled(pc.replace_substring(cells, _NOT_SET, ""))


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
