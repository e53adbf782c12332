"""An index's copy of the catalogue, from which an update builds the next version."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from amzn_match.schema import OTHER_FIELDS, trec_id

_FILE = "products.parquet"
_LISTS = ("variants", "codes", "attributes")
_COLUMNS = {
    "product_id": pa.string(),
    **dict.fromkeys(["title", "text", *OTHER_FIELDS], pa.large_string()),
    "popularity": pa.float64(),
    **dict.fromkeys(_LISTS, pa.large_list(pa.large_string())),
}


def write_products(catalog: pa.Table, folder: Path) -> None:
    pq.write_table(catalog, folder / _FILE)


def read_products(folder: Path, columns: Sequence[str] = tuple(_COLUMNS)) -> pa.Table:
    return completed(pq.ParquetFile(folder / _FILE).read(list(columns))).select(list(columns))


def completed(catalog: pa.Table) -> pa.Table:
    """Adds the columns that are missing: data folders store no lists, and format 2 no fields."""
    offsets = np.zeros(len(catalog) + 1, np.int64)
    empty = pa.LargeListArray.from_arrays(offsets, pa.array([], pa.large_string()))
    for name, kind in _COLUMNS.items():
        if name not in catalog.column_names:
            values = empty if name in _LISTS else pa.nulls(len(catalog), kind)
            catalog = catalog.append_column(name, values)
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
