"""An index's copy of the catalogue, from which an update builds the next version."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from amzn_match.artifacts.arrays import Strings
from amzn_match.readers.catalogs.kinds import POPULAR, Kind, infer_kind
from amzn_match.readers.catalogs.layout import TEXT, Rows
from amzn_match.readers.catalogs.offers import make_offers
from amzn_match.readers.catalogs.schema import CatalogSchema
from amzn_match.readers.cells import VALUE_SEPARATOR, contiguous, grouped
from amzn_match.schema import OFFER_ID, OTHER_FIELDS, trec_id

_FILE = "products.parquet"
_LISTS = ("variants", "codes")
_COLUMNS = {
    "product_id": pa.string(),
    **dict.fromkeys(["title", "text", *OTHER_FIELDS], TEXT),
    "popularity": pa.float64(),
    **dict.fromkeys(_LISTS, pa.large_list(TEXT)),
}


def write_products(catalog: pa.Table, folder: Path) -> None:
    pq.write_table(catalog, folder / _FILE)


def read_products(folder: Path, columns: Sequence[str] | None = None) -> pa.Table:
    catalog = pq.ParquetFile(folder / _FILE).read(columns)
    if "attributes" in catalog.column_names:  # Format 2 has them in place of offers.
        offers = _offers_of_labels(catalog["attributes"])
        catalog = catalog.drop_columns("attributes").append_column("offers", offers)
    return completed(catalog).select(columns or [*_COLUMNS, "offers"])


def completed(catalog: pa.Table) -> pa.Table:
    """Adds the columns that are missing: data folders store no lists, and format 2 no fields."""
    offsets = np.zeros(len(catalog) + 1, np.int64)
    empty = pa.LargeListArray.from_arrays(offsets, pa.array([], TEXT))
    for name, kind in _COLUMNS.items():
        if name not in catalog.column_names:
            values = empty if name in _LISTS else pa.nulls(len(catalog), kind)
            catalog = catalog.append_column(name, values)
    if "offers" not in catalog.column_names:
        blank = pa.StructArray.from_arrays([pa.nulls(len(catalog), TEXT)], [OFFER_ID])
        offers = pa.LargeListArray.from_arrays(np.arange(len(offsets)), blank)
        catalog = catalog.append_column("offers", offers)
    return catalog


def _offers_of_labels(attributes: pa.ChunkedArray) -> pa.Array:
    """One offer for each product, from labels such as `size=38`, which mix all of its variants."""
    labels, owners = members(attributes)
    parts = pc.extract_regex(labels.cast(TEXT), "(?s)(?P<name>[^=]*)=(?P<value>.*)")
    cells, kinds = {}, {}
    for name in parts.field("name").unique().to_pylist():
        own = pc.equal(parts.field("name"), name).to_numpy(False)
        lists = grouped(parts.field("value").filter(own), owners[own], len(attributes))
        cells[name] = pc.binary_join(lists, pa.scalar(VALUE_SEPARATOR, TEXT))
        kind = kinds[name] = infer_kind(name, cells[name]) or Kind.PRIVATE
        # Several variants' prices or stock are no one offer's, but a filter may still name them.
        if (
            kind in (Kind.MONEY, Kind.STOCK)
            and np.bincount(owners[own]).max() > 1
            or kind in POPULAR
        ):
            kinds[name] = Kind.PRIVATE
    schema = CatalogSchema("plain", [], "", "", dict(kinds), [], list(kinds))
    return make_offers(Rows(cells, len(attributes)), np.arange(len(attributes)), schema)


def contents(catalog: pa.Table) -> pa.Array:
    """A text that is equal for products that search reads alike."""
    separator = pa.scalar("\0", TEXT)
    lists = (pc.binary_join(catalog[name], separator) for name in _LISTS)
    return pc.binary_join_element_wise(catalog["text"], *lists, separator).combine_chunks()


def members(lists: pa.ChunkedArray) -> tuple[pa.Array, np.ndarray]:
    """Every product's variants or offers, and the product's row for each."""
    lists = contiguous(lists)
    return lists.flatten(), pc.list_parent_indices(lists).to_numpy().astype(np.int32)


def as_strings(texts: pa.Array) -> Strings:
    texts = pa.concat_arrays([texts.cast(TEXT)])  # A copy starts at offset 0.
    _, offsets, content = texts.buffers()
    return Strings(
        np.frombuffer(content, np.uint8), np.frombuffer(offsets, np.int64, len(texts) + 1)
    )


def parents_of_variants(products: pa.Table) -> dict[str, str]:
    """Under TREC ids. An id that is also a product's own means that product."""
    variants, rows = members(products["variants"])
    pairs = pa.table([variants, products["product_id"].take(rows)], ["variant", "parent"])
    pairs = pairs.filter(pc.invert(pc.is_in(variants, products["product_id"].cast(variants.type))))
    columns = (map(trec_id, column) for column in pairs.to_pydict().values())
    return dict(zip(*columns, strict=True))
