"""Events as pages: neighbours that differ only in their product share a row.

Most events of UBI and GA4 are the impressions of one list, so this is what gets shuffled.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from amzn_match.preprocessing.grouping import is_first, is_repeated, starts_a_run
from amzn_match.readers.logs.events import OTHER_LIST, SEARCH

BLANK = 0
"""The rank of the blank query."""
NEVER = np.iinfo(np.int64).max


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


class Pages:
    """A table's columns in NumPy, and a row for each product of each page."""

    def __init__(self, table: pa.Table) -> None:
        self.table = as_pages(table).combine_chunks()
        self.event, self.time = self["event"], self["time"]
        self.is_on_product = self.event < SEARCH
        self.sizes = page_sizes(self.table)
        self.product = self.table["products"].combine_chunks().flatten().to_numpy()
        self.page = np.repeat(np.arange(len(self.table)), self.sizes)
        self._products = int(self.product.max(initial=0)) + 2  # A search's product is -1.

    def __getitem__(self, name: str) -> np.ndarray:
        return self.table[name].to_numpy()

    def ranked_queries(self) -> tuple[np.ndarray, pa.Array]:
        """Each page's place among the sorted queries, of which the first is the blank one."""
        queries = self.table["query"].combine_chunks().dictionary_encode()
        order = pc.sort_indices(queries.dictionary)
        texts, ranks = queries.dictionary.take(order), np.argsort(order).astype(np.int32)
        if texts[0].as_py():
            texts, ranks = pa.concat_arrays([pa.array([""], texts.type), texts]), ranks + 1
        return ranks[queries.indices.to_numpy()], texts

    def spread(self, of_pages: np.ndarray) -> np.ndarray:
        return np.repeat(of_pages, self.sizes)

    def with_product(self, groups: np.ndarray) -> np.ndarray:
        """One number for each event's (group, product), given each page's group."""
        return self.spread(groups * self._products + 1) + self.product

    def with_action(self, groups: np.ndarray) -> np.ndarray:
        """One number for each event's (group, event, product), given each page's group."""
        return self.with_product(groups * (OTHER_LIST + 1) + self.event)

    def firsts(self, actions: np.ndarray, among: np.ndarray, *order_by: np.ndarray) -> np.ndarray:
        """Whether each event is the first of its action. Those not `among` them all are."""
        rows, is_kept = np.flatnonzero(among), np.ones(len(self.page), bool)
        rows = rows[is_repeated(actions[rows])]
        is_kept[rows] = is_first(actions[rows], *(each[self.page[rows]] for each in order_by))
        return is_kept


def spelt(ranks: np.ndarray, texts: pa.Array) -> pa.Array:
    return pa.DictionaryArray.from_arrays(ranks, texts, safe=False)
