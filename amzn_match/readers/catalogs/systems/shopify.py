"""Shopify's product CSV: a product's text is on its first row, and each variant has a row."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from amzn_match.readers.batches import Columns
from amzn_match.readers.catalogs.kinds import OPTION
from amzn_match.readers.catalogs.layout import TEXT, Layout, Rows
from amzn_match.readers.cells import blanked, first_rows, is_blank, joined, matching
from amzn_match.schema import spelling_key

_OPTIONS = (1, 2, 3)
_GALLERY = ("imagesrc", "productimageurl", "imagealttext", "imageposition")
_HIDDEN_STATUS = "(?i)draft|archived|unlisted"
_FALSE, _TRUE = "(?i)false|no|0|falsch|faux|falso", "(?i)true|yes|1|wahr|vrai|verdadero"


def _adapt(rows: Rows) -> None:
    first = first_rows(rows.get("parent_id"))
    for number in _OPTIONS:
        names, values = rows.pop(f"option{number}_name"), rows.pop(f"option{number}_value")
        rows.add_options(names.take(first), blanked(values, matching(values, "Default Title")))
    for name in {"product_id", "barcode"} & rows.cells.keys():
        # Shopify adds it, so that a spreadsheet keeps the leading zeros.
        rows.cells[name] = pc.replace_substring_regex(rows.cells[name], "^'", "")
    taxonomy = rows.pop("taxonomy")
    taxonomy = blanked(taxonomy, matching(taxonomy, "(?i)uncategorized"))
    rows.cells["category"] = joined(rows.get("category"), taxonomy)
    if "quantity" in rows.cells:
        rows.cells["in_stock"] = _in_stock(rows)

    handles = rows.get("parent_id")
    rows.urls = pc.binary_join_element_wise(rows.constant("/products"), handles, rows.constant("/"))
    # The later rows hold the product's further pictures, which are not those of their variants.
    for name in (name for name in rows.cells if spelling_key(name) in _GALLERY):
        rows.cells[name] = rows.cells[name].take(first)

    status, published = rows.pop("status"), rows.pop("published")
    rows.hidden = (matching(status, _HIDDEN_STATUS) | matching(published, _FALSE))[first]
    effect = "the product is searched"
    rows.note_unknown("Status", status, matching(status, f"{_HIDDEN_STATUS}|active"), effect)
    rows.note_unknown("Published", published, matching(published, f"{_FALSE}|{_TRUE}"), effect)


def _in_stock(rows: Rows) -> pa.Array:
    """A variant also sells if its stock is not tracked, or may fall below zero."""
    quantity = rows.pop("quantity")
    is_always_sold = matching(rows.pop("policy"), "(?i)continue|true")
    if "tracker" in rows.cells:
        is_always_sold |= is_blank(rows.pop("tracker"))
    true = pa.array(np.full(rows.count, "true"), TEXT)
    return pc.if_else(is_always_sold & ~is_blank(quantity), true, quantity)


SHOPIFY = Layout(
    "Shopify's product CSV",
    Columns(
        ("parent_id", "title"),
        spellings={
            "parent_id": ["Handle", "URL handle"],
            "product_id": ["Variant SKU", "SKU"],
            "barcode": ["Variant Barcode", "Barcode"],
            "description": ["Body (HTML)", "Description"],
            "brand": ["Vendor"],
            "category": ["Type"],
            "taxonomy": ["Product Category", "Standardized Product Type"],
            "tags": ["Tags"],
            "status": ["Status"],
            "published": ["Published", "Published on online store"],
            "quantity": ["Variant Inventory Qty", "Inventory quantity"],
            "policy": ["Variant Inventory Policy", "Continue selling when out of stock"],
            "tracker": ["Variant Inventory Tracker", "Inventory tracker"],
            **{
                f"option{number}_{part}": [f"Option{number} {part}"]
                for number in _OPTIONS
                for part in ("name", "value")
            },
        },
        marks=[[name] for name in ("URL handle", "Body (HTML)", "Variant SKU", "Option1 Value")],
    ),
    ("brand", "category", OPTION, "tags", "description"),
    adapt=_adapt,
)
