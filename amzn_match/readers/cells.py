"""Cleaning of text columns, shared by the log and catalogue readers."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def trimmed(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    if isinstance(cells, pa.ChunkedArray):
        cells = cells.combine_chunks()
    return pc.utf8_trim_whitespace(cells.fill_null(""))


def single_spaced(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    return pc.binary_join(pc.utf8_split_whitespace(trimmed(cells)), " ")


def is_blank(cells: pa.Array) -> np.ndarray:
    return pc.binary_length(cells).to_numpy() == 0


def matching(cells: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(cells, f"^(?:{pattern})$").to_numpy(zero_copy_only=False)


def distinct(cells: pa.ChunkedArray) -> tuple[pa.Array, np.ndarray]:
    """A column's distinct values, and each row's index among them, to clean each value once."""
    encoded = cells.combine_chunks().fill_null("").dictionary_encode()
    return encoded.dictionary, encoded.indices.to_numpy()
