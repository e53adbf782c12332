"""The columns of each kind of catalogue, under the names that the product uses for them."""

import dataclasses
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from amzn_match.readers.batches import Columns
from amzn_match.readers.cells import is_blank, matching

Cells = dict[str, pa.Array]
_OPTIONS = (1, 2, 3)


@dataclasses.dataclass(frozen=True)
class Layout:
    columns: Columns
    text: tuple[str, ...] | None = None
    """What follows the title in a product's text. None takes every column."""
    adapt: Callable[[Cells, np.ndarray], Cells] = lambda cells, first_row: cells
    """Gets the columns, and for each row, the first row of its product."""


def _adapt_shopify(cells: Cells, first_row: np.ndarray) -> Cells:
    """Names each option by its first row, and works out which variants are in stock."""
    blank = pa.repeat(pa.scalar("", pa.large_string()), len(first_row))
    cells, options = dict(cells), []
    for number in _OPTIONS:
        names = cells.pop(f"option{number}_name", blank).take(first_row)
        values = cells.pop(f"option{number}_value", blank)
        options.append(pc.if_else(matching(values, "Default Title"), blank, values))
        for name in set(names.unique().to_pylist()) - {"", "Title"}:
            column = cells.get(f"option:{name}", blank)
            cells[f"option:{name}"] = pc.if_else(pc.equal(names, name), options[-1], column)
    if "quantity" in cells:
        quantity = cells.pop("quantity")
        is_sold = matching(quantity, r"0*[1-9].*") | matching(
            cells.get("policy", blank), "(?i)continue|true"
        )
        if "tracker" in cells:
            is_sold |= is_blank(cells["tracker"])
        cells["in_stock"] = pc.if_else(
            is_blank(quantity), blank, pa.array(np.where(is_sold, "true", "false"), blank.type)
        )
    status = cells.get("status", blank).take(first_row)
    cells["withdrawn"] = pc.if_else(matching(status, "(?i)draft|archived"), status, blank)
    return cells | {f"option{n}": values for n, values in zip(_OPTIONS, options, strict=True)}


_REQUIRED = ("product_id", "title")
PLAIN = "plain"
# The first that fits a file is taken.
LAYOUTS = {
    PLAIN: Layout(Columns(_REQUIRED, flag="catalog_columns")),
    "shopify": Layout(
        Columns(
            ("parent_id", "title"),
            spellings={
                "parent_id": ["Handle", "URL handle"],
                "product_id": ["Variant SKU", "SKU"],
                "description": ["Body (HTML)", "Description"],
                "brand": ["Vendor"],
                "category": ["Type"],
                "tags": ["Tags"],
                "status": ["Status"],
                "quantity": ["Variant Inventory Qty", "Inventory quantity"],
                "policy": ["Variant Inventory Policy", "Continue selling when out of stock"],
                "tracker": ["Variant Inventory Tracker", "Inventory tracker"],
                **{
                    f"option{n}_{part}": [f"Option{n} {part}"]
                    for n in _OPTIONS
                    for part in ("name", "value")
                },
            },
        ),
        ("brand", "category", "option1", "option2", "option3", "tags", "description"),
        _adapt_shopify,
    ),
    "esci": Layout(
        Columns(
            _REQUIRED,
            spellings={
                "title": ["product_title"],
                "brand": ["product_brand"],
                "color": ["product_color", "product_color_name"],
                "features": ["product_bullet_point"],
                "description": ["product_description"],
                "locale": ["product_locale"],
            },
        ),
        ("brand", "color", "features", "description"),
    ),
    "wands": Layout(
        Columns(
            _REQUIRED,
            spellings={
                "title": ["product_name"],
                "category": ["product_class"],
                "description": ["product_description"],
            },
        ),
        ("category", "description"),
    ),
    "merchant": Layout(
        Columns(
            _REQUIRED,
            spellings={
                "product_id": ["id"],
                "parent_id": ["item_group_id"],
                "category": ["product_type", "category", "google_product_category"],
                "color": ["color", "colour"],
            },
        ),
        ("brand", "category", "color", "size", "material", "pattern", "mpn", "description"),
    ),
}
