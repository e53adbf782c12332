"""OpenSearch User Behavior Insights 1.3: queries and events, in one file or several."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from amzn_match.config import InputSettings
from amzn_match.readers.batches import Batch, Columns
from amzn_match.readers.cells import blanked, contiguous, first_filled, is_blank, matching
from amzn_match.readers.formats.files import Piece
from amzn_match.readers.formats.tables import read_nested
from amzn_match.readers.logs.nested import TEXT, flatten, spread, texts

_HIT_LISTS = ("query_response_hit_ids", "query_response_object_ids", "query_response_objects_ids")
_QUERY_FIELDS = ("user_query", *_HIT_LISTS)
COLUMNS = Columns(("action_name",), _QUERY_FIELDS, stand_ins={"action_name": _QUERY_FIELDS})
EVENT_NAMES = {
    "click": ("click_through", "view", "product_click", "item_click"),
    "search": ("on_search",),
}

_IDS = ("query_id", "client_id", "user_id", "session_id")
# The plugin sends queries to Data Prepper under these names.
_DATA_PREPPER = {"userQuery": "user_query", "queryId": "query_id", "clientId": "client_id"}
_DATA_PREPPER_HITS = ("queryResponseHitIds", "queryResponseObjectIds")
_RECORD = {
    **texts("action_name", "user_query", "message", "message_type", "timestamp"),
    **texts(*_IDS, *_DATA_PREPPER),
    **dict.fromkeys(_HIT_LISTS, pa.list_(TEXT)),
    "queryResponse": pa.struct(dict.fromkeys(_DATA_PREPPER_HITS, pa.list_(TEXT))),
    "event_attributes": pa.struct({"object": pa.struct(texts("object_id"))}),
}


def read(piece: Piece, settings: InputSettings, with_hits: bool) -> Iterator[Batch]:
    for batch in read_nested(piece, pa.struct(_RECORD | {"_source": pa.struct(_RECORD)}), settings):
        source = contiguous(batch.table["_source"])
        record = {name: contiguous(batch.table[name]) for name in _RECORD}
        if source.null_count < len(source):
            record = {n: pc.coalesce(pc.struct_field(source, n), c) for n, c in record.items()}
        for theirs, name in _DATA_PREPPER.items():
            record[name] = pc.coalesce(record[name], record[theirs])

        action = first_filled(record["action_name"])
        # A query without a text, as for a category page, is still a search that events refer to.
        is_query = pc.coalesce(record["user_query"], record["query_id"]).is_valid().to_numpy(False)
        action = pc.if_else(is_blank(action) & is_query, "search", action)
        shared = {name: record[name] for name in ("timestamp", *_IDS)}
        shared["query"] = first_filled(record["user_query"], _query_in_message(record, action))
        products = pc.struct_field(record["event_attributes"], ["object", "object_id"])
        parts = [(np.arange(len(action)), action, products)]
        if with_hits:
            others = (pc.struct_field(record["queryResponse"], n) for n in _DATA_PREPPER_HITS)
            hits, owner = flatten(pc.coalesce(*(record[name] for name in _HIT_LISTS), *others))
            parts.append((owner, "impression", hits))
        yield spread(batch, shared, *parts)


def _query_in_message(record: dict[str, pa.Array], action: pa.Array) -> pa.Array:
    """A search event's message is its query, unless its type says that it is something else."""
    is_query = matching(first_filled(record["message_type"]), "(?i)|query|search")
    is_search = matching(action, "(?i)(?:on_?)?search")
    return blanked(first_filled(record["message"]), ~(is_search & is_query))
