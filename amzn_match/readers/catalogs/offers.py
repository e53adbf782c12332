"""A catalogue's rows to offers: each variant of a product, with the fields that a hit shows.

An offer is a struct. Its fields are named as `schema.py` says, and their type tells numbers from
labels. Only the fields that some offer has are present.
"""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from amzn_match.readers.catalogs import prices
from amzn_match.readers.catalogs.kinds import CODES, OPTION, Kind, address_columns
from amzn_match.readers.catalogs.layout import TEXT, Rows
from amzn_match.readers.catalogs.schema import CatalogSchema
from amzn_match.readers.cells import (
    VALUE_SEPARATOR,
    blanked,
    first_filled,
    grouped,
    is_blank,
    matching,
)
from amzn_match.schema import (
    HIDDEN_PREFIX,
    IMAGE,
    IN_STOCK,
    OFFER_ALIAS,
    OFFER_ID,
    PRICE,
    URL,
    field_name,
    spelling_key,
)

_OF_A_VARIANT = (*CODES, Kind.MONEY, Kind.NUMBER, Kind.STOCK)
# No secrets, but neither for a shopper's eyes.
_BACK_OFFICE = (
    r"(^|_)(stock|inventory|on_hand|warehouse|ad_?words|fulfil+ment|remarks?)(_|$)"
    r"|^(notes?|comments?)$"
)
# Any other scheme, such as javascript:, would run in a storefront that links to it.
_SAFE_ADDRESS = r"(?is)https?://.*|[^:]*"
_FIRST_ADDRESS = rf"(?s)(?:,\s|,https?://|[{VALUE_SEPARATOR}|]).*"


def make_offers(rows: Rows, owner: np.ndarray, schema: CatalogSchema) -> pa.Array:
    """Each product's list of offers. `owner` is each row's product, numbered by first rows."""
    starts = np.unique(owner, return_index=True)[1]
    first, count = starts[owner], len(starts)
    kinds = dict.fromkeys(schema.filters, Kind.CATEGORY.value) | schema.kinds
    shown = (Kind.MONEY, Kind.STOCK, Kind.LINK, Kind.IMAGE)
    filters = set(schema.filters)
    names = [name for name, kind in kinds.items() if name in filters or kind in shown]
    cells = {name: _inherited(name, kinds[name], rows, owner, first) for name in names}

    fields = {OFFER_ID: rows.get("product_id"), OFFER_ALIAS: rows.aliases}
    offer, sources = prices.read_offer(cells, kinds, rows)
    fields |= offer | _addresses(cells, kinds, rows)
    taken = set(map(spelling_key, fields))
    for name in schema.filters:
        key, values = field_name(name.removeprefix(OPTION)), cells[name]
        is_taken = spelling_key(key) in taken or key in (PRICE, IN_STOCK)
        if name in sources and key in fields:
            continue
        taken.add(spelling_key(key))
        is_internal = kinds[name] == Kind.PRIVATE or re.search(_BACK_OFFICE, key)
        if is_internal or name in sources or is_taken:
            fields[HIDDEN_PREFIX + key] = values
        else:
            fields[key] = prices.as_numbers_if_possible(values, kinds[name])

    offers = pa.StructArray.from_arrays(list(fields.values()), list(fields))
    is_offer = _is_offer(rows, kinds, owner, first)
    return grouped(offers if is_offer.all() else offers.filter(is_offer), owner[is_offer], count)


def _inherited(name: str, kind: str, rows: Rows, owner: np.ndarray, first: np.ndarray) -> pa.Array:
    """A blank takes its parent row's value, or a brand or the like that only the first row has."""
    values = rows.cells[name]
    if owner[-1:].tolist() == [rows.count - 1] or kind in CODES:  # No product has two rows.
        return values
    source = np.arange(rows.count)
    if kind not in _OF_A_VARIANT and not name.startswith(OPTION):
        is_alone = np.bincount(owner, ~is_blank(values))[owner] == 1
        source = np.where(is_alone | (kind in (Kind.LINK, Kind.IMAGE)), first, source)
    parent = np.full(rows.count, -1)
    parent[owner[rows.is_parent]] = np.flatnonzero(rows.is_parent)
    return first_filled(values, values.take(np.where(parent[owner] < 0, source, parent[owner])))


def _is_offer(
    rows: Rows, kinds: dict[str, str], owner: np.ndarray, first: np.ndarray
) -> np.ndarray:
    """Neither a parent of other rows, nor a row that only adds a picture."""
    telling = [n for n, kind in kinds.items() if kind in _OF_A_VARIANT or n.startswith(OPTION)]
    is_offer = ~rows.all_blank(["product_id", *telling]) & ~rows.is_parent
    has_none = np.bincount(owner, is_offer)[owner] == 0
    return is_offer | (has_none & (first == np.arange(rows.count)))


def _addresses(
    cells: dict[str, pa.Array], kinds: dict[str, str], rows: Rows
) -> dict[str, pa.Array]:
    images, pages = ([cells[name] for name in names] for names in address_columns(kinds))
    addresses = {}
    if images:
        image = first_filled(*images)
        is_inline = matching(image, "(?s)data:image/.*")
        image = pc.if_else(is_inline, image, pc.replace_substring_regex(image, _FIRST_ADDRESS, ""))
        addresses[IMAGE] = blanked(image, ~(is_inline | matching(image, _SAFE_ADDRESS)))
    if pages or rows.urls is not None:
        url = first_filled(*pages, rows.constant("") if rows.urls is None else rows.urls)
        addresses[URL] = blanked(url, ~matching(url, _SAFE_ADDRESS))
    return {name: values.cast(TEXT) for name, values in addresses.items()}
