"""The stored offers: a column for each field, and a row for each variant of each product."""

import dataclasses
import unicodedata
from collections.abc import Callable, Iterable

import numpy as np

from amzn_match.artifacts.arrays import Arrays, Strings
from amzn_match.retrieval.lookup import Lookup
from amzn_match.schema import IN_STOCK, PRICE, spelling_key

CHANGEABLE = (PRICE, IN_STOCK)
"""The fields that a patch may change."""
_MIN_SHARE_FOR_WHOLE = 0.1


def label_key(name: str, value: str) -> str:
    """The spelling under which labels that differ in case or spacing are one."""
    folded = unicodedata.normalize("NFC", value).replace("İ", "i").casefold()
    return f"{spelling_key(name)}={' '.join(folded.split())}"


def stated_at(name: str) -> str:
    """The number field that says since when the catalogue has had this field's value."""
    return f":{name}_stated_at"


@dataclasses.dataclass(frozen=True)
class Columns(Arrays):
    """A column for each field. Of a field that few offers have, only those cells are stored."""

    names: Strings
    values: np.ndarray
    value_offsets: np.ndarray
    offers: np.ndarray
    """The offer of each value, in the columns that are not whole."""
    offer_offsets: np.ndarray

    @classmethod
    def of(cls, columns: Iterable[tuple[str, np.ndarray, np.ndarray]], kind: type) -> Columns:
        """Takes each field's name, its column, and whether each offer has the field."""
        names, offers = [], [np.zeros(0, np.int32)]
        values: list[np.ndarray] = [np.zeros(0, kind)]
        for name, column, is_filled in columns:
            is_whole = is_filled.mean() >= _MIN_SHARE_FOR_WHOLE
            names.append(name)
            values.append(column if is_whole else column[is_filled])
            offers.append(offers[0] if is_whole else np.flatnonzero(is_filled).astype(np.int32))
        return cls(Strings.of(names), *_with_offsets(values), *_with_offsets(offers))

    def reader(self, field: int, offer_count: int, blank: float) -> Callable[[], np.ndarray]:
        """A function that gives the field's whole column."""
        values = self.values[self.value_offsets[field] : self.value_offsets[field + 1]]
        offers = self.offers[self.offer_offsets[field] : self.offer_offsets[field + 1]]

        def spread() -> np.ndarray:
            column = np.full(offer_count, blank, values.dtype)
            column[offers] = values
            return column

        return (lambda: values) if len(values) == offer_count else spread


def _with_offsets(parts: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The first part is empty."""
    return np.concatenate(parts), np.cumsum(list(map(len, parts)))


@dataclasses.dataclass(frozen=True)
class Labels(Arrays):
    """The fields that hold text. A cell, such as `lace, navy`, has any number of values.

    Equal cells are stored once, and cell 0 is the blank one.
    """

    cells: Columns
    cell_offsets: np.ndarray
    cell_values: np.ndarray
    """Cell c has the values `cell_values[cell_offsets[c]:cell_offsets[c + 1]]`."""
    value_offsets: np.ndarray
    """Where each field's values start."""
    spellings: Strings
    numbers: np.ndarray
    """Each value as a number, such as the size 38, or NaN."""
    by_key: Lookup


@dataclasses.dataclass(frozen=True)
class OfferStore(Arrays):
    """Product p has the offers from `offsets[p]` to `offsets[p + 1]`, and at least one."""

    offsets: np.ndarray
    ids: Strings
    """Blank for a product without variants."""
    by_id: Lookup
    """The offers of a variant's id, or of a product's."""
    shown: Strings
    """What a hit shows of each offer, but for its price and stock: `"tags":["lace"],"size":3`."""
    numbers: Columns
    """With NaN for a blank."""
    labels: Labels
