"""A catalogue's rows to products, with each product's variants folded in."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from amzn_match.readers.catalogs.kinds import CODES, POPULAR, Kind, field_of
from amzn_match.readers.catalogs.layout import TEXT, Rows
from amzn_match.readers.catalogs.markup import strip_html, without_links
from amzn_match.readers.catalogs.offers import make_offers
from amzn_match.readers.catalogs.prices import parse_numbers
from amzn_match.readers.catalogs.schema import CatalogSchema
from amzn_match.readers.cells import (
    blanked,
    first_rows,
    grouped,
    is_blank,
    single_spaced,
)
from amzn_match.schema import OFFER_ID, OTHER_FIELDS

_Part = tuple[pa.Array, np.ndarray]
"""Values, and the product of each."""

_SPACE = pa.scalar(" ", TEXT)
_LIST = pa.large_list(TEXT)
PRODUCTS = pa.schema(
    {
        "product_id": pa.string(),
        "title": TEXT,
        "text": TEXT,  # What the model reads.
        **dict.fromkeys(OTHER_FIELDS, TEXT),
        "popularity": pa.float64(),  # Higher is more popular. Null where it is not known.
        "variants": _LIST,  # The other ids that stand for the product.
        "codes": _LIST,  # Barcodes and SKUs.
        "offers": pa.large_list(pa.struct({OFFER_ID: TEXT})),  # With the catalogue's own fields.
    }
)


def fold_variants(rows: Rows, ids: pa.Array, schema: CatalogSchema, title_weight: int) -> pa.Table:
    """A product has its first variant's title and texts, and the other values of all variants."""
    starts, owner = np.unique(first_rows(ids), return_inverse=True)
    cells, count, other_ids = rows.cells, len(starts), (rows.get("product_id"), rows.aliases)

    def text_of(name: str) -> _Part:
        is_prose = name == "title" or schema.kinds.get(name) == Kind.TEXT
        values, products = _filled(cells[name], owner)
        if count < len(ids):
            lists = _lists([(values, products)], count)
            values = pc.binary_join(pc.list_slice(lists, 0, 1) if is_prose else lists, _SPACE)
            values, products = _filled(values, np.arange(count))
        if name != "title":
            values = strip_html(values) if is_prose else values
            values = values if schema.kinds.get(name) == Kind.LINK else without_links(values)
        return single_spaced(values), products

    title, others = text_of("title"), list(map(text_of, schema.searched))
    fields: dict[str, list[_Part]] = {field: [] for field in OTHER_FIELDS}
    for name, part in zip(schema.searched, others, strict=True):
        fields[field_of(name, schema.kinds.get(name))].append(part)
    variants = [blanked(each, pc.equal(each, ids).to_numpy(False)) for each in other_ids]
    codes = [pc.utf8_split_whitespace(cells[n]) for n, k in schema.kinds.items() if k in CODES]
    columns = [
        ids.take(starts).cast(pa.string()),
        titles := _joined([title], count),
        _joined([*[title] * title_weight, *others], count) if others else titles,
        *(_joined(parts, count) for parts in fields.values()),
        _popularity(cells, schema, owner, count),
        _lists([(each, owner) for each in variants], count),
        _lists([(each.flatten(), owner[pc.list_parent_indices(each)]) for each in codes], count),
        make_offers(rows, owner, schema),
    ]
    return pa.table(columns, PRODUCTS.names)


def count_products(products: pa.Table) -> dict[str, int]:
    """The counts that a manifest holds."""
    titled = np.count_nonzero(pc.binary_length(products["title"]).to_numpy())
    return {"products": len(products), "titled_products": int(titled)}


def _filled(values: pa.Array, products: np.ndarray) -> _Part:
    is_filled = ~is_blank(values)
    return (
        (values, products) if is_filled.all() else (values.filter(is_filled), products[is_filled])
    )


def _merged(parts: list[_Part]) -> _Part:
    values = pa.concat_arrays([pa.array([], TEXT), *(values for values, _ in parts)])
    return _filled(values, np.concatenate([np.arange(0), *(products for _, products in parts)]))


def _joined(parts: list[_Part], count: int) -> pa.Array:
    """Each product's values, as one text."""
    return pc.binary_join(grouped(*_merged(parts), count), _SPACE)


def _popularity(
    cells: dict[str, pa.Array], schema: CatalogSchema, owner: np.ndarray, count: int
) -> pa.Array:
    """By the first column that tells it. A product is as popular as its best variant."""
    best = np.full(count, np.nan)
    names = (name for name, kind in schema.kinds.items() if kind in POPULAR)
    if name := next(names, None):
        sign = -1 if schema.kinds[name] == Kind.RANK else 1
        np.fmax.at(best, owner, sign * parse_numbers(cells[name], decimal_mark=""))
    return pa.array(best, from_pandas=True)


def _lists(parts: list[_Part], count: int) -> pa.Array:
    """Each product's distinct values that are not blank."""
    values, products = _merged(parts)
    encoded = values.dictionary_encode()
    keys = products * len(encoded.dictionary) + encoded.indices.to_numpy()
    rows = np.sort(np.unique(keys, return_index=True)[1])
    return grouped(values.take(rows), products[rows], count)
