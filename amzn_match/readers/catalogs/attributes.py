"""Attributes as labels such as `brand=acme`, which a search can be filtered by."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from amzn_match.readers.catalogs import stock
from amzn_match.readers.catalogs.kinds import OPTION
from amzn_match.readers.catalogs.layout import TEXT
from amzn_match.readers.cells import VALUE_SEPARATOR, distinct, folded, is_blank
from amzn_match.schema import spelling_key

_MAX_CHARACTERS = 200
# Each of these columns' parts is a value too.
_SEPARATORS = {"category": ">", "tags": ","}


def stock_states(cells: pa.Array) -> np.ndarray:
    values, value_of_row = distinct(cells)
    return np.array(list(map(stock.stock_state, values.to_pylist())), int)[value_of_row]


def attribute_labels(
    cells: Mapping[str, pa.Array], owner: np.ndarray
) -> tuple[pa.Array, np.ndarray]:
    """The labels of these columns, with the product of each. `owner` is each row's product."""
    labels, owners = [pa.array([], TEXT)], [owner[:0]]
    for name, column in cells.items():
        if (key := spelling_key(name.removeprefix(OPTION))) == stock.FILTER_NAME:
            continue
        lists = [_split(column, owner, VALUE_SEPARATOR)]
        if key in _SEPARATORS:
            lists.append(_split(*lists[0], _SEPARATORS[key]))
        for values, of in lists:
            values = folded(values)
            wanted = ~is_blank(values) & (pc.utf8_length(values).to_numpy() <= _MAX_CHARACTERS)
            labels.append(_labels(key, values.filter(wanted)))
            owners.append(of[wanted])
    return pa.concat_arrays(labels), np.concatenate(owners)


def stock_labels(cells: pa.Array, owner: np.ndarray) -> tuple[pa.Array, np.ndarray]:
    """A product is in stock if any variant is, and out of stock only if all are known to be."""
    states, owner = stock_states(cells)[~is_blank(cells)], owner[~is_blank(cells)]
    is_sold = np.bincount(owner, states == stock.IN_STOCK) > 0
    is_gone = np.bincount(owner, states == stock.OUT_OF_STOCK) == np.bincount(owner).clip(1)
    known = np.flatnonzero(is_sold | is_gone)
    return _labels(stock.FILTER_NAME, pa.array(is_sold[known]).cast(TEXT)), known


def _split(cells: pa.Array, owner: np.ndarray, separator: str) -> tuple[pa.Array, np.ndarray]:
    parts = pc.split_pattern(cells, separator)
    return parts.flatten(), owner[pc.list_parent_indices(parts).to_numpy()]


def _labels(key: str, values: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(pa.scalar(key, TEXT), values, pa.scalar("=", TEXT))
