"""A catalogue's rows to products, with each product's variants folded in."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from amzn_match.readers.catalogs.attributes import attribute_labels, stock_labels
from amzn_match.readers.catalogs.kinds import CODES, Kind
from amzn_match.readers.catalogs.layout import TEXT
from amzn_match.readers.catalogs.markup import strip_html, without_links
from amzn_match.readers.catalogs.schema import CatalogSchema
from amzn_match.readers.cells import blanked, first_filled, first_rows, is_blank, single_spaced

_SPACE = pa.scalar(" ", TEXT)
_LIST = pa.large_list(TEXT)
PRODUCTS = pa.schema(
    {
        "product_id": pa.string(),
        "title": TEXT,
        "text": TEXT,
        "variants": _LIST,  # The other ids that stand for the product.
        "codes": _LIST,  # Barcodes and SKUs.
        "attributes": _LIST,  # Labels to filter by.
    }
)


def fold_variants(
    cells: dict[str, pa.Array], ids: pa.Array, other_ids: list[pa.Array], schema: CatalogSchema
) -> pa.Table:
    """A product has its first variant's title and texts, and the other values of all variants."""
    starts, owner = np.unique(first_rows(ids), return_inverse=True)
    count = len(starts)

    def text_of(name: str) -> pa.Array:
        is_prose = name == "title" or schema.kinds.get(name) == Kind.TEXT
        values = cells[name]
        if count < len(ids):
            lists = _lists([(values, owner)], count)
            values = pc.binary_join(pc.list_slice(lists, 0, 1) if is_prose else lists, _SPACE)
        if name == "title":
            return single_spaced(values)
        values = strip_html(values) if is_prose else values
        return values if schema.kinds.get(name) == Kind.LINK else without_links(values)

    title, others = text_of("title"), list(map(text_of, schema.searched))
    variants = [blanked(each, pc.equal(each, ids).to_numpy(False)) for each in other_ids]
    codes = [pc.utf8_split_whitespace(cells[n]) for n, k in schema.kinds.items() if k in CODES]
    labels = [attribute_labels({name: cells[name] for name in schema.filters}, owner)]
    if stock := [cells[name] for name in schema.filters if schema.kinds.get(name) == Kind.STOCK]:
        labels.append(stock_labels(first_filled(*stock), owner))
    columns = [
        ids.take(starts).cast(pa.string()),
        title,
        single_spaced(pc.binary_join_element_wise(title, *others, _SPACE)) if others else title,
        _lists([(each, owner) for each in variants], count),
        _lists([(each.flatten(), owner[pc.list_parent_indices(each)]) for each in codes], count),
        _lists(labels, count),
    ]
    return pa.table(columns, schema=PRODUCTS)


def count_products(products: pa.Table) -> dict[str, int]:
    """The counts that a manifest holds."""
    titled = np.count_nonzero(pc.binary_length(products["title"]).to_numpy())
    return {"products": len(products), "titled_products": int(titled)}


def _lists(parts: list[tuple[pa.Array, np.ndarray]], count: int) -> pa.Array:
    """Each product's distinct values that are not blank. A part is values and their products."""
    values = pa.concat_arrays([pa.array([], TEXT), *(values for values, _ in parts)])
    owner = np.concatenate([np.arange(0), *(owner for _, owner in parts)])
    filled = ~is_blank(values)
    encoded, owner = values.filter(filled).dictionary_encode(), owner[filled]
    keys = owner * len(encoded.dictionary) + encoded.indices.to_numpy()
    rows = np.sort(np.unique(keys, return_index=True)[1])
    rows = rows[np.argsort(owner[rows], kind="stable")]
    offsets = np.append(0, np.cumsum(np.bincount(owner[rows], minlength=count)))
    return pa.LargeListArray.from_arrays(offsets, encoded.take(rows).dictionary_decode())
