"""Cleaning of text columns, shared by the log and catalogue readers."""

import json
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

Cells: TypeAlias = pa.Array | pa.ChunkedArray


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


def first_filled(*columns: Cells) -> pa.Array:
    """Row by row, the first cell that is not blank."""
    cells = [trimmed(column) for column in columns]
    return pc.coalesce(*(pc.if_else(is_blank(each), None, each) for each in cells[:-1]), cells[-1])


def matching(cells: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(cells, f"^(?:{pattern})$").to_numpy(zero_copy_only=False)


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
    except (pa.ArrowException, UnicodeError):
        return pa.array([_as_text(value) for value in values], pa.string())


def _as_text(value: Any) -> str | None:
    """Lists and objects, such as tags, give their values in order."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return " ".join(filter(None, map(_as_text, value)))
    if isinstance(value, bool):
        return json.dumps(value)
    return None if value is None else str(value).encode(errors="replace").decode()
