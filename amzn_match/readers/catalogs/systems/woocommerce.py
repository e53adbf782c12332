"""WooCommerce's product export: a variation is a row that names its parent."""

import itertools

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from amzn_match.readers.batches import Columns
from amzn_match.readers.catalogs.kinds import OPTION
from amzn_match.readers.catalogs.layout import Layout, Rows
from amzn_match.readers.cells import VALUE_SEPARATOR, blanked, is_blank, matching
from amzn_match.schema import spelling_key

_SPELLINGS = {
    "product_id": ["ID", "SKU"],
    "title": ["Name"],
    "sku": ["SKU"],
    "parent_id": ["Parent"],
    "published": ["Published"],
    "visibility": ["Visibility in catalog"],
    "short_description": ["Short description"],
    "description": ["Description"],
    "brand": ["Brands"],
    "category": ["Categories"],
    "tags": ["Tags"],
    "barcode": ["GTIN, UPC, EAN, or ISBN"],
    "in_stock": ["In stock?"],
    "regular_price": ["Regular price"],
    "sale_price": ["Sale price"],
}
# Private, draft and pending. `catalog` shows a product in the shop's lists, but not in its search.
_UNPUBLISHED, _NOT_IN_SEARCH = r"(?i)(0|-1|2)(\.0)?|false", "(?i)hidden|catalog"


def _adapt(rows: Rows) -> None:
    # The export puts an apostrophe before a cell that a spreadsheet would take for a formula.
    rows.cells = {
        name: pc.replace_substring_regex(cells, r"^'([-=+@])", r"\1")
        for name, cells in rows.cells.items()
    }
    _add_attributes(rows)
    for name in {"brand", "category", "tags"} & rows.cells.keys():
        rows.cells[name] = _as_values(rows.cells[name])
    for name in {"description", "short_description"} & rows.cells.keys():
        rows.cells[name] = pc.replace_substring_regex(rows.cells[name], r"\\+n", " ")

    parent = _parent_rows(rows)
    is_variation = parent != np.arange(rows.count)
    rows.aliases = rows.pop("sku")
    rows.cells["parent_id"] = blanked(rows.get("product_id").take(parent.clip(0)), ~is_variation)
    for name in ("title", "short_description", "description"):
        rows.cells[name] = blanked(rows.get(name), is_variation & (parent >= 0))
    for name in ("parent_id", "product_id"):  # Without its parent, a row has no product.
        rows.cells[name] = blanked(rows.cells[name], parent < 0)

    published, visibility = rows.pop("published"), rows.pop("visibility")
    is_hidden = matching(published, _UNPUBLISHED)
    rows.hidden = is_hidden | ((is_hidden | matching(visibility, _NOT_IN_SEARCH))[parent])
    rows.hidden &= parent >= 0
    effect = "the product is searched"
    rows.note_unknown(
        "Published", published, is_hidden | matching(published, r"(?i)1(\.0)?|true"), effect
    )
    is_known = matching(visibility, f"{_NOT_IN_SEARCH}|visible|search")
    rows.note_unknown("Visibility in catalog", visibility, is_known, effect)


def _add_attributes(rows: Rows) -> None:
    """Leaves out an attribute that the product's page does not show."""
    named = {spelling_key(name): name for name in rows.cells}
    for number in itertools.takewhile(lambda n: f"attribute{n}name" in named, itertools.count(1)):
        names, values, visible, _, _ = (
            rows.pop(named.get(f"attribute{number}{part}", ""))
            for part in ("name", "values", "visible", "global", "default")
        )
        rows.add_options(names, blanked(_as_values(values), matching(visible, r"0(\.0)?")))


def _as_values(cells: pa.Array) -> pa.Array:
    """Commas separate values, and one within a value has a backslash."""
    split = pc.replace_substring_regex(cells, r"([^\\]),\s*", rf"\1{VALUE_SEPARATOR}")
    return pc.replace_substring(split, "\\,", ",")


def _parent_rows(rows: Rows) -> np.ndarray:
    """Each row's parent, which is named by SKU or as `id:12`, or itself, or -1 if it is missing."""
    parents, ids = rows.get("parent_id"), rows.get("product_id")
    by_id = pc.index_in(pc.replace_substring_regex(parents, "^id:", ""), ids)
    by_sku = pc.index_in(parents, rows.cells.get("sku", ids))
    found = pc.if_else(pc.starts_with(parents, "id:"), by_id, by_sku).fill_null(-1).to_numpy()
    return np.where(is_blank(parents), np.arange(rows.count), found)


WOOCOMMERCE = Layout(
    "WooCommerce's export",
    Columns(
        ("product_id", "title"),
        spellings=_SPELLINGS,
        marks=[
            ["Visibility in catalog"],
            ["Attribute 1 name", "Attribute 1 value(s)"],
            ["Type", "Published", "Regular price"],
            ["Type", "Parent", "SKU", "Name"],
        ],
    ),
    ("brand", "category", OPTION, "tags", "short_description", "description"),
    adapt=_adapt,
    # Such as the addresses of paid downloads, notes to buyers, and whatever plugins store.
    private="meta.*|download.*|purchasenote|lowstock.*",
)
