"""Events as pages: neighbours that differ only in their product share a row.

Most events of UBI and GA4 are the impressions of one list, so this is what gets shuffled.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from amzn_match.preprocessing.grouping import starts_a_run


def as_pages(events: pa.Table) -> pa.Table:
    """Replaces `product` by a list of `products`, unless that was done before."""
    if "products" in events.column_names:
        return events
    shared = events.drop_columns("product").combine_chunks()
    columns = (column.combine_chunks() for column in shared.columns)
    values = (c.dictionary_encode().indices if _is_text(c.type) else c for c in columns)
    starts = np.flatnonzero(starts_a_run(*(each.to_numpy(False) for each in values)))
    offsets = np.append(starts, len(events)).astype(np.int32)
    products = pa.ListArray.from_arrays(offsets, events["product"].combine_chunks())
    return shared.take(starts).append_column("products", products)


def _is_text(kind: pa.DataType) -> bool:
    return pa.types.is_dictionary(kind) or pa.types.is_string(kind)


def page_sizes(pages: pa.Table) -> np.ndarray:
    return pc.list_value_length(pages["products"]).to_numpy()
