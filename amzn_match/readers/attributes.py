"""Attributes as labels such as `brand=acme`, which a search can be filtered by."""

import re
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from amzn_match.readers.batches import spelling_key
from amzn_match.readers.cells import folded, is_blank, matching

IN_STOCK = "instock"
_MAX_CHARACTERS = 200
_STOCK_COLUMNS = (IN_STOCK, "availability")
_AVAILABLE = r"(?i)true|t|yes|y|0*[1-9][\d.,]*|in.?stock|limited.?availability"
# A filter would let anybody who can search find these out.
_NOT_FOR_SHOPPERS = r"cost|costper.*|costof.*|costprice|query|queryid|escilabel"
# Each of these columns' parts is a value too.
_SEPARATORS = {"category": ">", "tags": ","}
_TEXT = pa.large_string()


def label(name: str, value: str) -> str:
    """The label that a filter asks for."""
    key = spelling_key(name)
    if key == IN_STOCK:
        return f"{key}={str(bool(re.fullmatch(_AVAILABLE, value.strip()))).lower()}"
    return f"{key}={folded(pa.array([value], _TEXT))[0]}"


def attribute_labels(
    cells: Mapping[str, pa.Array], owner: np.ndarray
) -> tuple[pa.Array, np.ndarray]:
    """The labels of these columns, with the product of each. `owner` is each row's product."""
    labels, owners = [pa.array([], _TEXT)], [owner[:0]]

    def add(key: str, values: pa.Array, of: np.ndarray) -> None:
        values = folded(values)
        wanted = ~is_blank(values) & (pc.utf8_length(values).to_numpy() <= _MAX_CHARACTERS)
        wanted &= ~pc.starts_with(values, "https://").to_numpy(zero_copy_only=False)
        name, equals = pa.scalar(key, _TEXT), pa.scalar("=", _TEXT)
        labels.append(pc.binary_join_element_wise(name, values.filter(wanted), equals))
        owners.append(of[wanted])

    for name, values in cells.items():
        key = spelling_key(name.removeprefix("option:"))
        if re.fullmatch(_NOT_FOR_SHOPPERS, key):
            continue
        if key in _STOCK_COLUMNS:
            # A product is in stock if any of its variants is.
            is_sold = np.bincount(owner, matching(values, _AVAILABLE)) > 0
            known = np.unique(owner[~is_blank(values)])
            add(IN_STOCK, pa.array(is_sold[known]).cast(_TEXT), known)
        if key in _SEPARATORS:
            parts = pc.split_pattern(values, _SEPARATORS[key])
            add(key, parts.flatten(), owner[pc.list_parent_indices(parts).to_numpy()])
        if key != IN_STOCK:
            add(key, values, owner)
    return pa.concat_arrays(labels), np.concatenate(owners)
