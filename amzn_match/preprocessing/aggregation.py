"""Counts events by (query, product, event, period)."""

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from amzn_match.preprocessing.outliers import BURST, HUGE_COUNT, burst_rows, cap_counts
from amzn_match.preprocessing.same_query import query_keys
from amzn_match.preprocessing.split import Split
from amzn_match.preprocessing.visitor_sets import ANONYMOUS, union_by
from amzn_match.readers.audit import Audit
from amzn_match.schema import Event, Period

EVENT_KEYS = ("query", "product", "event", "period")
_MIN_ROWS_TO_COMPACT = 1 << 21


def with_visitors(events: pa.Table) -> pa.Table:
    """The events of a log that names no visitor get the set that says so."""
    if "visitors" in events.column_names:
        return events
    return events.append_column("visitors", [np.full(len(events), ANONYMOUS)])


def count_events(events: pa.Table, split: Split) -> tuple[pa.Table, np.ndarray, Audit]:
    """The counts, the key of each one's query, and an account of the outliers.

    `visitors` is the set of those who typed the query, outside the hold-out.
    """
    encoded, events = events["query"].combine_chunks(), with_visitors(events)
    query, keys = encoded.indices.to_numpy(), query_keys(encoded.dictionary)
    product, event, time = (events[name].to_numpy() for name in ("product", "event", "time"))
    period, visitors = split.periods(time, keys[query]), events["visitors"].to_numpy()
    # One number as the key, which sorts several times as fast as Arrow groups by four.
    shape = (len(keys), int(product.max()) + 1, len(Event), len(Period))
    cells = np.ravel_multi_index((query, product, event, period), shape)

    audit, stated = Audit(), events["count"].to_numpy()
    count = cap_counts(stated, event)
    audit.notes[HUGE_COUNT] = int(np.count_nonzero(count != stated))
    first_spelling = pc.index_in(keys, pa.array(keys)).to_numpy()
    alike = np.ravel_multi_index((first_spelling[query], product, event), shape[:3])
    burst = burst_rows(alike, time, visitors == ANONYMOUS)
    audit.drop(BURST, len(burst))
    if len(burst):
        cells, count = np.delete(cells, burst), np.delete(count, burst)

    is_trained = period != Period.HOLDOUT
    visitors = union_by(query[is_trained], visitors[is_trained], len(keys))
    groups, rows = np.unique(cells, return_counts=True)
    query, product, event, period = np.unravel_index(groups, shape)
    group = np.searchsorted(groups, cells[count > 1])
    spellings = encoded.dictionary.cast(pa.string())
    counts = {
        "query": pa.DictionaryArray.from_arrays(query.astype(np.int32), spellings, safe=False),
        "product": product.astype(np.int32),
        "event": event.astype(np.int8),
        "period": period.astype(np.int8),
        "count": rows + np.bincount(group, count[count > 1] - 1, len(groups)).astype(np.int64),
        "rows": rows,
        "visitors": visitors[query],
    }
    return pa.table(counts), keys[query], audit


def sum_by(keys: Sequence[str], tables: Iterable[pa.Table]) -> pa.Table:
    """Adds up the other columns over the rows that agree in `keys`, and unites their `visitors`.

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
    table = pa.concat_tables(tables).unify_dictionaries()
    # In a log that names no visitor, all sets are the same.
    are_alike = pc.min(table["visitors"]) == pc.max(table["visitors"])
    ways = {name: "sum" for name in table.column_names if name not in keys}
    ways["visitors"] = "max" if are_alike else "list"
    sums = table.group_by(list(keys), use_threads=False).aggregate(list(ways.items()))
    sums = sums.rename_columns({f"{name}_{way}": name for name, way in ways.items()})
    if not are_alike:
        sets = sums["visitors"].combine_chunks()
        owners = pc.list_parent_indices(sets).to_numpy()
        unions = union_by(owners, sets.flatten().to_numpy(), len(sets))
        sums = sums.drop_columns("visitors").append_column("visitors", [unions])
    return sums.select(table.column_names)
