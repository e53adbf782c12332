"""An index's copy of the catalogue, from which an update builds the next version."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from amzn_match.schema import trec_id

_FILE = "products.parquet"
_COLUMNS = ("product_id", "title", "text", "variants", "codes", "attributes")


def write_products(catalog: pa.Table, folder: Path) -> None:
    pq.write_table(catalog, folder / _FILE)


def read_products(folder: Path, columns: Sequence[str] = _COLUMNS) -> pa.Table:
    return with_lists(pq.ParquetFile(folder / _FILE).read(list(columns))).select(list(columns))


def with_lists(catalog: pa.Table) -> pa.Table:
    """Adds the lists that are missing: data folders store none, and format 2 has no codes."""
    offsets = np.zeros(len(catalog) + 1, np.int64)
    empty = pa.LargeListArray.from_arrays(offsets, pa.array([], pa.large_string()))
    for name in ("variants", "codes", "attributes"):
        if name not in catalog.column_names:
            catalog = catalog.append_column(name, empty)
    return catalog


def contents(catalog: pa.Table, others: Sequence[str] = ()) -> pa.Array:
    """A text that is equal for products that search reads alike, and that agree in `others`."""
    separator = pa.scalar("\0", pa.large_string())
    lists = (pc.binary_join(catalog[name], separator) for name in ("variants", "codes", *others))
    return pc.binary_join_element_wise(catalog["text"], *lists, separator).combine_chunks()


def members(lists: pa.ChunkedArray) -> tuple[pa.Array, np.ndarray]:
    """Every product's variants or attributes, and the product's row for each."""
    lists = lists.combine_chunks()
    return lists.flatten(), pc.list_parent_indices(lists).to_numpy().astype(np.int32)


def parents_of_variants(products: pa.Table) -> dict[str, str]:
    """Under TREC ids. An id that is also a product's own means that product."""
    variants, rows = members(products["variants"])
    pairs = pa.table([variants, products["product_id"].take(rows)], ["variant", "parent"])
    pairs = pairs.filter(pc.invert(pc.is_in(variants, products["product_id"].cast(variants.type))))
    columns = (map(trec_id, column) for column in pairs.to_pydict().values())
    return dict(zip(*columns, strict=True))
