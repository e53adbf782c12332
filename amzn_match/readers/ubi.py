"""OpenSearch User Behavior Insights 1.3: queries and events, in one file or several."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from amzn_match.config import InputSettings
from amzn_match.readers.batches import Batch, Columns
from amzn_match.readers.cells import contiguous, first_filled, is_blank
from amzn_match.readers.files import Piece
from amzn_match.readers.nested import TEXT, flatten, spread, texts
from amzn_match.readers.tables import read_nested

COLUMNS = Columns(("action_name",), ("user_query",), stand_ins={"action_name": ["user_query"]})
EVENT_NAMES = {
    "click": ("click_through", "view", "product_click", "item_click"),
    "search": ("on_search",),
}

_HIT_LISTS = ("query_response_hit_ids", "query_response_object_ids", "query_response_objects_ids")
_VISITORS = ("client_id", "user_id", "session_id")
_RECORD = {
    **texts("action_name", "user_query", "query_id", "timestamp", *_VISITORS),
    **dict.fromkeys(_HIT_LISTS, pa.list_(TEXT)),
    "event_attributes": pa.struct({"object": pa.struct(texts("object_id"))}),
}


def read(piece: Piece, settings: InputSettings) -> Iterator[Batch]:
    for batch in read_nested(piece, pa.struct(_RECORD | {"_source": pa.struct(_RECORD)}), settings):
        source = contiguous(batch.table["_source"])
        record = {name: contiguous(batch.table[name]) for name in _RECORD}
        if source.null_count < len(source):
            record = {n: pc.coalesce(pc.struct_field(source, n), c) for n, c in record.items()}
        shared = {
            "query": record["user_query"],
            "query_id": record["query_id"],
            "timestamp": record["timestamp"],
            "visitor_id": first_filled(*(record[name] for name in _VISITORS)),
        }
        action = first_filled(record["action_name"])
        is_query = is_blank(action) & record["user_query"].is_valid().to_numpy(False)
        products = pc.struct_field(record["event_attributes"], ["object", "object_id"])
        hits, owner = flatten(pc.coalesce(*(record[name] for name in _HIT_LISTS)))
        yield spread(
            batch,
            shared,
            (np.arange(len(action)), pc.if_else(is_query, "search", action), products),
            (owner, "impression", hits),
        )
