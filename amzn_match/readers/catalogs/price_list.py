"""Reads a file of ids with their prices or stock, and no titles."""

import dataclasses
import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from amzn_match.config import DataSettings, InputSettings
from amzn_match.errors import UserError
from amzn_match.readers.batches import Columns
from amzn_match.readers.catalogs import prices
from amzn_match.readers.catalogs.kinds import Kind, infer_kind, name_words
from amzn_match.readers.catalogs.layout import Rows
from amzn_match.readers.catalogs.layouts import LAYOUTS
from amzn_match.readers.catalogs.reader import join_batches
from amzn_match.readers.cells import first_filled, is_blank
from amzn_match.readers.formats.files import Piece
from amzn_match.readers.formats.tables import find_layout, is_empty, read_batches, read_headers
from amzn_match.schema import IN_STOCK, PRICE
from amzn_match.settings import name_pairs

# The first of these that a row has is its id.
_IDS = {
    "variant_id": ["variant_id", "Variant SKU"],
    "product_id": ["product_id", "id"],
    "sku": ["SKU"],
    "handle": ["Handle", "URL handle"],
}
_COLUMNS = Columns(("product_id",), None, _IDS, {"product_id": list(_IDS)}, "catalog_columns")
_QUANTITY = r"(variant )?(inventory|(inventory |stock )?(qty|quantity))"


@dataclasses.dataclass(frozen=True)
class PriceList:
    changes: list[tuple[str, str, float]]
    """(id, field, value)."""
    description: str


def read_price_list(
    paths: Sequence[str], inputs: InputSettings, data: DataSettings
) -> PriceList | None:
    """None if the files are a catalogue: they have titles, or neither prices nor stock."""
    files = [file for file in map(Piece, paths) if not is_empty(file)]
    renamed = name_pairs(data.catalog_columns)
    columns = _COLUMNS.renamed(pair for pair in renamed if pair[0] == "product_id")
    titled = {name: layout.columns.renamed(renamed) for name, layout in LAYOUTS.items()}
    headers = [read_headers(file, inputs) for file in files]
    if not files or any(
        find_layout(own, titled) or not find_layout(own, {"": columns}) for own in headers
    ):
        return None
    rows = join_batches([batch for file in files for batch in read_batches(file, columns, inputs)])
    ids = _pop_ids(paths[0], rows)
    kinds = {name: kind for name, cells in rows.cells.items() if (kind := _kind(name, cells))}
    fields, used = prices.read_offer({name: rows.cells[name] for name in kinds}, kinds, rows)
    if not used and (kinds or not rows.cells):
        return None
    if others := [name for name in kinds if name not in used]:
        raise UserError(
            f"{paths[0]} has no titles, so it can change only price and stock, and not "
            f"{others[0]}. Drop that column, or give the products with all of their columns."
        )
    if faults := [note for note, count in rows.notes.items() if count]:
        raise UserError(
            f"{paths[0]}: {faults[0].partition(', so ')[0]}. Correct it, or leave it blank."
        )
    changes = [
        change
        for name in (PRICE, IN_STOCK)
        if name in fields
        for change in _changes(paths[0], ids, name, fields[name])
    ]
    return PriceList(changes, f"Read as changes of price and stock, from {', '.join(used)}.")


def _pop_ids(path: str, rows: Rows) -> pa.Array:
    """A product's id changes all of its variants, so it must not stand in for one variant's."""
    columns = list(map(rows.pop, _IDS))
    ids = first_filled(*columns)
    for column in columns[1:]:
        is_own_id = pc.equal(ids, column).to_numpy(False) & ~is_blank(ids)
        if len(
            both := ids.filter(is_own_id & pc.is_in(ids, column.filter(~is_own_id)).to_numpy(False))
        ):
            raise UserError(
                f"{path} has a variant of {both[0]} without an id. Add it, or delete that row."
            )
    # Shopify and spreadsheets put an apostrophe before an id with leading zeros.
    return pc.replace_substring_regex(ids, "^'", "")


def _kind(name: str, cells: pa.Array) -> Kind | None:
    is_quantity = re.fullmatch(_QUANTITY, name_words(name)) and not is_blank(cells).all()
    return Kind.STOCK if is_quantity else infer_kind(name, cells)


def _changes(
    path: str, ids: pa.Array, field: str, values: pa.Array
) -> list[tuple[str, str, float]]:
    """A blank changes nothing."""
    numbers = values.cast(pa.float64()).to_numpy(False)
    changes: dict[str, float] = {}
    for name, number in zip(
        ids.filter(~np.isnan(numbers)).to_pylist(),
        numbers[~np.isnan(numbers)].tolist(),
        strict=True,
    ):
        if not name:
            raise UserError(f"{path} has a {field} without an id. Correct or delete that row.")
        if changes.setdefault(name, number) != number:
            raise UserError(
                f"{path} has two values of {field} for {name[:80]!r}. Give each variant's own id."
            )
    return [(name, field, number) for name, number in changes.items()]
