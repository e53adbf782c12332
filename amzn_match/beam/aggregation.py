"""Counts events by (query, product, event, period)."""

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa

from amzn_match.beam.split import Split
from amzn_match.hashing import hash_texts
from amzn_match.schema import Event, Period

EVENT_KEYS = ("query", "product", "event", "period")
_MIN_ROWS_TO_COMPACT = 1 << 21


def count_events(events: pa.Table, split: Split) -> tuple[pa.Table, np.ndarray]:
    """The counts, and the hash of each one's query."""
    encoded = events["query"].combine_chunks()
    query, hashes = encoded.indices.to_numpy(), hash_texts(encoded.dictionary.to_pylist())
    product, event = events["product"].to_numpy(), events["event"].to_numpy()
    period = split.periods(events["time"].to_numpy(), hashes[query])
    # One number as the key, which sorts several times as fast as Arrow groups by four.
    shape = (len(hashes), int(product.max()) + 1, len(Event), len(Period))
    keys = np.ravel_multi_index((query, product, event, period), shape)
    groups, rows = np.unique(keys, return_counts=True)
    query, product, event, period = np.unravel_index(groups, shape)
    extra = events["count"].to_numpy() - 1
    group = np.searchsorted(groups, keys[extra > 0])
    counts = {
        "query": encoded.dictionary.take(query).cast(pa.string()),
        "product": product.astype(np.int32),
        "event": event.astype(np.int8),
        "period": period.astype(np.int8),
        "count": rows + np.bincount(group, extra[extra > 0], len(groups)).astype(np.int64),
        "rows": rows,
    }
    return pa.table(counts), hashes[query]


def sum_by(keys: Sequence[str], tables: Iterable[pa.Table]) -> pa.Table:
    """Adds up the other columns over the rows that agree in `keys`.

    Memory follows the distinct keys and not the input.
    """
    held: list[pa.Table] = []
    for table in tables:
        held.append(table)
        # Waiting until the rest outgrows the summed first table keeps the total work linear.
        if sum(map(len, held[1:])) > max(2 * len(held[0]), _MIN_ROWS_TO_COMPACT):
            held = [_sum(keys, held)]
    return _sum(keys, held)


def _sum(keys: Sequence[str], tables: list[pa.Table]) -> pa.Table:
    table = pa.concat_tables(tables)
    values = [name for name in table.column_names if name not in keys]
    sums = table.group_by(list(keys), use_threads=False).aggregate([(v, "sum") for v in values])
    return sums.rename_columns({f"{name}_sum": name for name in values}).select(table.column_names)
