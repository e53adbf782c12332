"""What a shopper pays and whether it is in stock, from whichever columns a catalogue has."""

import re
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from amzn_match.amounts import find_decimal_mark, parse_number, parse_price
from amzn_match.readers.catalogs import stock
from amzn_match.readers.catalogs.kinds import Kind, name_words
from amzn_match.readers.catalogs.layout import TEXT, Rows
from amzn_match.readers.cells import distinct, first_filled, is_blank, matching
from amzn_match.schema import IN_STOCK, PRICE, spelling_key

_REDUCED = {"sale", "sales", "special", "final", "now", "current", "selling", "saleprice"}
# These are the price only where no other column is. A former price never is.
_LISTED = {"list", "listprice", "retail", "retailprice", "msrp", "rrp", "uvp", "unit", "ex", "excl"}
_NOT_PAID = {"compare", "old", "was", "original", "currency"}
# Zeros in front, and a 16th digit, belong to a code.
_CODE = r"0\d+|\d{16,}"


def read_offer(
    cells: Mapping[str, pa.Array], kinds: Mapping[str, str], rows: Rows
) -> tuple[dict[str, pa.Array], list[str]]:
    """`price` and `in_stock`, and what goes with them. Also the columns that they replace."""
    fields, sources = _price_fields(cells, kinds, rows)
    if names := [name for name in cells if kinds[name] == Kind.STOCK]:
        words = first_filled(*map(cells.__getitem__, names))
        values, value_of_row = distinct(words)
        states = np.array(list(map(stock.stock_state, values.to_pylist())), int)[value_of_row]
        is_known = states != stock.UNKNOWN
        rows.note_unknown(names[0], words, is_known, "it is neither in nor out of stock")
        fields[IN_STOCK] = pa.array(states == stock.IN_STOCK, mask=~is_known)
    return fields, sources + names


def price_columns(kinds: Mapping[str, str]) -> tuple[str | None, str | None]:
    """The column of a sale's price, and that of the usual one."""
    words = {name: set(name_words(name).split()) for name in kinds if kinds[name] == Kind.MONEY}
    paid = [name for name in words if not words[name] & _NOT_PAID]
    reduced = [name for name in paid if words[name] & _REDUCED]
    usual = [name for name in paid if name not in reduced]
    usual.sort(key=lambda name: (bool(words[name] & _LISTED), len(words[name])))
    return next(iter(reduced), None), next(iter(usual), None)


def _price_fields(
    cells: Mapping[str, pa.Array], kinds: Mapping[str, str], rows: Rows
) -> tuple[dict[str, pa.Array], list[str]]:
    reduced, usual = price_columns({name: kinds[name] for name in cells})
    if not (names := [name for name in (reduced, usual) if name]):
        return {}, []
    amounts, currencies = zip(*(_amounts(name, cells[name], rows) for name in names), strict=True)
    fields = {PRICE: pa.array(amounts[0], from_pandas=True)}
    if len(names) == 2:
        # An index outlives a sale that has dates. A sale's price of 0 means that there is none.
        is_on_sale = (amounts[0] > 0) & ~_has_sale_dates(rows)
        fields[PRICE] = pa.array(np.where(is_on_sale, *amounts), from_pandas=True)
        fields["regular_price"] = pa.array(amounts[1], mask=~is_on_sale | np.isnan(amounts[1]))
    if not is_blank(currency := first_filled(*currencies)).all():
        fields["currency"] = currency
    return fields, names


def _has_sale_dates(rows: Rows) -> np.ndarray:
    dated = "salepriceeffectivedate|datesaleprice(starts|ends)"
    columns = [
        cells for name, cells in rows.cells.items() if re.fullmatch(dated, spelling_key(name))
    ]
    return ~is_blank(first_filled(rows.constant(""), *columns))


def _amounts(name: str, cells: pa.Array, rows: Rows) -> tuple[np.ndarray, pa.Array]:
    amounts, currencies = parse_prices(cells)
    amounts[amounts < 0] = np.nan
    rows.note_unknown(name, cells, ~np.isnan(amounts), "it is no price")
    return amounts / (100 if "cents" in name_words(name).split() else 1), currencies


def parse_prices(cells: pa.Array, decimal_mark: str = "") -> tuple[np.ndarray, pa.Array]:
    """Each cell's amount or NaN, and its currency."""
    values, value_of_row = distinct(cells)
    mark = find_decimal_mark(texts := values.to_pylist(), decimal_mark)
    amounts, currencies = zip(*(parse_price(text, mark) for text in texts), strict=True)
    return np.array(amounts)[value_of_row], pa.array(currencies, TEXT).take(value_of_row)


def parse_numbers(cells: pa.Array, decimal_mark: str) -> np.ndarray:
    """NaN where a cell is no number. The column's own decimal mark goes before this one."""
    values, value_of_row = distinct(cells)
    mark = find_decimal_mark(texts := values.to_pylist(), decimal_mark)
    return np.array([parse_number(text, mark) for text in texts])[value_of_row]


def as_numbers_if_possible(cells: pa.Array, kind: str) -> pa.Array:
    """A column stays text unless every value is a number, so that none is lost."""
    if kind not in (Kind.MONEY, Kind.NUMBER) or matching(pc.unique(cells), _CODE).any():
        return cells
    numbers = parse_prices(cells)[0] if kind == Kind.MONEY else parse_numbers(cells, ".")
    is_whole = (np.isnan(numbers) == is_blank(cells)).all()
    return pa.array(numbers, from_pandas=True) if is_whole else cells
