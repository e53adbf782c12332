"""Google Merchant Center's feed: an item is a variant, and `item_group_id` ties variants."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from amzn_match.readers.batches import Columns
from amzn_match.readers.catalogs.layout import Layout, Rows
from amzn_match.readers.cells import blanked, first_filled, is_blank, matching
from amzn_match.schema import spelling_key

_SOURCE_TYPE = r'(?s)^(?:default|trained_algorithmic_media)?:\s*(?:"(.*)"|(.*))$'
# The specification's attributes that serve Google, and RSS's and Atom's own.
_NOT_SEARCHED = (
    "googleproductcategory|condition|adult|agegroup|gender|size(type|system)|itemgroup.*"
    "|(free|min|max)?(shipping|ships|handling|energy|tax|transit|pickup|return).*|unitpricing.*"
    "|installment.*|subscription.*|loyalty.*|certification.*|identifierexists|isbundle|multipack"
    "|.*destination|.*country|ads.*|adwords.*|promotionid|pause|.*date|store.*|external.*"
    "|product(length|width|height|weight)|structured.*|feedlabel|.*language|channel|author.*"
)


def _adapt(rows: Rows) -> None:
    for name in ("title", "description"):
        rows.cells[name] = first_filled(rows.get(name), _structured(rows, name))
    named = {spelling_key(name): name for name in rows.cells}
    # Google's category is a path or, of no use to a shopper, its number.
    google = rows.get(named.get("googleproductcategory", ""))
    google = blanked(google, matching(google, r"\d+"))
    rows.cells["category"] = first_filled(rows.get("category"), google)
    if "parent_id" in rows.cells:
        _separate_clashing_groups(rows)


def _structured(rows: Rows, name: str) -> pa.Array:
    """The text of `structured_title`: a nested field in XML, and `source:"text"` in a table."""
    rows.pop(f"structured_{name}.digital_source_type")
    text = pc.replace_substring_regex(rows.pop(f"structured_{name}"), _SOURCE_TYPE, r"\1\2")
    return first_filled(
        rows.pop(f"structured_{name}.content"), pc.replace_substring(text, '""', '"')
    )


def _separate_clashing_groups(rows: Rows) -> None:
    """A group whose id is another product's item id goes by the id of its own first item."""
    ids, groups, titles = (rows.get(name) for name in ("product_id", "parent_id", "title"))
    namesake = pc.index_in(groups, ids).fill_null(-1).to_numpy()
    first_item = pc.index_in(groups, groups).to_numpy()
    is_first = ~is_blank(groups) & (first_item == np.arange(rows.count))
    clashes = np.zeros(rows.count, bool)
    for row in np.flatnonzero(is_first & (namesake >= 0)).tolist():
        other = int(namesake[row])
        is_parent = not groups[other].as_py() and _is_one_product(titles[row], titles[other])
        clashes[row] = groups[other] != groups[row] and not is_parent
    rows.cells["parent_id"] = pc.if_else(clashes[first_item], ids.take(first_item), groups)
    note = "item_group_id is also another product's id, so the group takes its first item's id"
    rows.notes[note] = int(clashes[first_item].sum())


def _is_one_product(title: pa.Scalar, other: pa.Scalar) -> bool:
    """Some feeds list the parent too, under a title that its variants extend."""
    words, others = (set(re.findall(r"\w+", each.as_py().casefold())) for each in (title, other))
    return words <= others or others <= words


MERCHANT = Layout(
    "a Merchant Center feed",
    Columns(
        ("product_id", "title"),
        spellings={
            "product_id": ["id"],
            "parent_id": ["item_group_id"],
            "category": ["product_type", "category"],
            "color": ["color", "colour"],
            **{name: [name] for name in ("structured_title", "structured_description")},
            "structured_title.content": ["structured_title.content"],
            "description": ["description"],
        },
        stand_ins={"title": ("structured_title", "structured_title.content")},
        marks=[
            ["link", "availability"],
            *([name] for name in ("item_group_id", "google_product_category", "product_type")),
            *([name] for name in ("image_link", "additional_image_link", "identifier_exists")),
            *([name] for name in ("structured_title", "structured_title.content")),
            *([name] for name in ("structured_description", "structured_description.content")),
        ],
    ),
    ("brand", "category", "color", "size", "material", "pattern", "mpn", "description"),
    _NOT_SEARCHED,
    _adapt,
)
