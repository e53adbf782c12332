"""Cleaning of text columns, shared by the log and catalogue readers."""

import json
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

type Cells = pa.Array | pa.ChunkedArray

VALUE_SEPARATOR = "\x1f"
"""Between the values of a list, or of a repeated column. In a text it counts as white space."""
NULL = r"NULL|\\N"
"""What a database writes for a missing value."""
TOTAL = r"(?i)(?:grand |sub ?)?totals?:?|summe|gesamt(?:ergebnis)?|total général|totale|合計|总计"
"""What a report or a spreadsheet calls its last row."""


def contiguous(cells: Cells) -> pa.Array:
    if not isinstance(cells, pa.ChunkedArray):
        return cells
    return cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()


def trimmed(cells: Cells) -> pa.Array:
    return pc.utf8_trim_whitespace(contiguous(cells).fill_null(""))


def single_spaced(cells: Cells) -> pa.Array:
    return pc.binary_join(pc.utf8_split_whitespace(trimmed(cells)), pa.scalar(" ", cells.type))


def folded(cells: pa.Array) -> pa.Array:
    """The spelling under which texts that differ in case or spacing count as one."""
    return single_spaced(pc.utf8_lower(pc.utf8_normalize(cells, "NFC")))


def is_blank(cells: pa.Array) -> np.ndarray:
    return pc.binary_length(cells).to_numpy() == 0


def blanked(cells: pa.Array, where: np.ndarray) -> pa.Array:
    return pc.if_else(where, pa.scalar("", cells.type), cells) if where.any() else cells


def where_filled(change: Callable[[pa.Array], pa.Array], cells: pa.Array) -> pa.Array:
    """Changes only the cells that are not blank. In a wide catalogue, those are few."""
    is_filled = ~is_blank(cells)
    if is_filled.all():
        return change(cells)
    before = cells.filter(is_filled)
    after = change(before)
    return cells if after.equals(before) else pc.replace_with_mask(cells, is_filled, after)


def joined(*columns: Cells) -> pa.Array:
    """Row by row, the cells that are not blank, as one cell of several values."""
    cells = [trimmed(column) for column in columns]
    both = pc.binary_join_element_wise(*cells, pa.scalar(VALUE_SEPARATOR, cells[0].type))
    return pc.utf8_trim(both, VALUE_SEPARATOR)


def grouped(values: pa.Array, owners: np.ndarray, count: int) -> pa.Array:
    """For each of `count` owners, the list of its values, in their order."""
    if (owners[1:] < owners[:-1]).any():
        values = values.take(np.argsort(owners, kind="stable"))
    offsets = np.append(0, np.cumsum(np.bincount(owners, minlength=count)))
    return pa.LargeListArray.from_arrays(offsets, values)


def first_rows(keys: pa.Array) -> np.ndarray:
    """For each row, the first that has its key."""
    return pc.index_in(keys, keys).to_numpy()


def first_filled(*columns: Cells) -> pa.Array:
    """Row by row, the first cell that is not blank."""
    cells = [trimmed(column) for column in columns]
    return pc.coalesce(*(pc.if_else(is_blank(each), None, each) for each in cells[:-1]), cells[-1])


def matching(cells: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(cells, f"^(?:{pattern})$").to_numpy(zero_copy_only=False)


def hash_quickly(texts: Cells) -> np.ndarray:
    """For keys that live only as long as a job."""
    values = texts.cast(pa.large_binary()).to_numpy(zero_copy_only=False)
    return np.fromiter(map(xxhash.xxh3_64_intdigest, values), np.uint64, len(values))


def distinct(cells: Cells) -> tuple[pa.Array, np.ndarray]:
    """A column's distinct values, and each row's index among them, to clean each value once."""
    cells = contiguous(cells)
    if pa.types.is_dictionary(cells.type):
        values, indices = distinct(cells.dictionary)
        return values, indices[cells.indices.to_numpy()]
    encoded = cells.fill_null("").dictionary_encode()
    return encoded.dictionary, encoded.indices.to_numpy()


def text_array(values: list[Any]) -> pa.Array:
    try:
        return pa.array(values, pa.string())
    except pa.ArrowException, UnicodeError:
        return pa.array([_as_text(value) for value in values], pa.string())


def unnested(name: str, values: list[Any]) -> dict[str, pa.Array]:
    """A text column for each field of nested objects, so that each is judged by its own name.

    `pricing: {"cost": 3}` and `pricing: [{"name": "cost", "value": 3}]` give `pricing.cost`.
    """
    columns: dict[str, dict[int, list[Any]]] = {name: {}}
    for row, value in enumerate(values):
        for path, leaf in _leaves(name, value):
            columns.setdefault(path, {}).setdefault(row, []).append(leaf)
    rows = range(len(values))
    return {path: text_array(list(map(cells.get, rows))) for path, cells in columns.items()}


def _leaves(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, tuple):  # An entry of a Parquet map.
        value = dict([value])
    if isinstance(value, dict):
        if "value" in value and isinstance(key := value.get("name", value.get("key")), str):
            value = {key: value["value"]}
        for key, member in value.items():
            yield from _leaves(f"{path}.{key}", member)
    elif isinstance(value, list):
        for member in value:
            yield from _leaves(path, member)
    elif value is not None:
        yield path, value


def _as_text(value: Any) -> str | None:
    """Lists and objects, such as tags, give their values in order."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return VALUE_SEPARATOR.join(filter(None, map(_as_text, value)))
    if isinstance(value, bool):
        return json.dumps(value)
    return None if value is None else str(value).encode(errors="replace").decode()
