"""Counts events by (query, product, event, period), in Arrow tables keyed by partition."""

from collections.abc import Iterable, Iterator, Sequence

import apache_beam as beam
import numpy as np
import pyarrow as pa

from amzn_match.beam.split import Split
from amzn_match.hashing import hash_texts

EVENT_KEYS = ("query", "product", "event", "period")
_MIN_ROWS_TO_COMPACT = 1 << 18


def count_events(events: pa.Table, split: Split, partitions: int) -> Iterator[tuple[int, pa.Table]]:
    """Counts one batch before the shuffle. All of a query's events go to one partition."""
    encoded = events["query"].combine_chunks()
    query, hashes = encoded.indices.to_numpy(), hash_texts(encoded.dictionary.to_pylist())
    table = pa.table(
        {
            "query": query,
            "product": events["product"],
            "event": events["event"],
            "period": split.periods(events["time"].to_numpy(), hashes[query]),
            "count": events["count"],
            "rows": np.ones(len(events), np.int64),
        }
    )
    counts = sum_by(EVENT_KEYS, [table])
    partition_of_row = (hashes % partitions)[counts["query"].to_numpy()]
    counts = counts.set_column(0, "query", encoded.dictionary.take(counts["query"]))
    yield from split_by(partition_of_row, counts)


def split_by(keys: np.ndarray, table: pa.Table) -> Iterator[tuple[int, pa.Table]]:
    order = np.argsort(keys, kind="stable")
    distinct, starts = np.unique(keys[order], return_index=True)
    # take, not slice: a pickled slice would carry the whole table's buffers.
    for key, rows in zip(distinct.tolist(), np.split(order, starts[1:]), strict=False):
        yield key, table.take(rows)


def sum_by(keys: Sequence[str], tables: Iterable[pa.Table]) -> pa.Table:
    """Adds up all other columns over the rows that agree in `keys`."""
    table = pa.concat_tables(tables)
    values = [name for name in table.column_names if name not in keys]
    sums = table.group_by(list(keys), use_threads=False).aggregate([(v, "sum") for v in values])
    return sums.rename_columns({f"{name}_sum": name for name in values}).select(table.column_names)


class SumTables(beam.CombineFn):
    """`sum_by` as a combiner, whose memory follows the distinct keys and not the input."""

    def __init__(self, keys: Sequence[str]) -> None:
        self._keys = keys

    def create_accumulator(self) -> list[pa.Table]:
        return []

    def add_input(self, tables: list[pa.Table], table: pa.Table) -> list[pa.Table]:
        tables.append(table)
        # Waiting until the rest outgrows the summed first table keeps the total work linear.
        if sum(map(len, tables[1:])) > max(2 * len(tables[0]), _MIN_ROWS_TO_COMPACT):
            return self.compact(tables)
        return tables

    def merge_accumulators(self, accumulators: Iterable[list[pa.Table]]) -> list[pa.Table]:
        merged: list[pa.Table] = []
        for tables in accumulators:
            for table in tables:
                merged = self.add_input(merged, table)
        return merged

    def compact(self, tables: list[pa.Table]) -> list[pa.Table]:
        return [sum_by(self._keys, tables)] if len(tables) > 1 else tables

    def extract_output(self, tables: list[pa.Table]) -> pa.Table:
        return self.compact(tables)[0]
