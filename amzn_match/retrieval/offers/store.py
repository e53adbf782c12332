"""The stored offers: a column for each field, and a row for each variant of each product."""

import dataclasses
import unicodedata

import numpy as np

from amzn_match.artifacts.arrays import Arrays, Strings
from amzn_match.retrieval.lookup import Lookup
from amzn_match.schema import spelling_key


def label_key(name: str, value: str) -> str:
    """The spelling under which labels that differ in case or spacing are one."""
    folded = unicodedata.normalize("NFC", value).replace("İ", "i").casefold()
    return f"{spelling_key(name)}={' '.join(folded.split())}"


def stated_at(name: str) -> str:
    """The number field that says since when the catalogue has had this field's value."""
    return f":{name}_stated_at"


@dataclasses.dataclass(frozen=True)
class Labels(Arrays):
    """The fields that hold text. A cell, such as `lace, navy`, has any number of values.

    Equal cells are stored once, and cell 0 is the blank one.
    """

    names: Strings
    cells: np.ndarray
    """[fields, offers]."""
    cell_json: Strings
    """As a hit shows it, such as `"tags":["lace","navy"],`."""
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
    number_names: Strings
    numbers: np.ndarray
    """[fields, offers], with NaN for a blank."""
    labels: Labels
