"""Picks a file's reader by its name, and its layout by its columns."""

from collections.abc import Iterator, Mapping
from types import ModuleType
from typing import TypeVar

import pyarrow as pa

from amzn_match.config import InputSettings
from amzn_match.readers import delimited, json_lines, parquet, xml_feed
from amzn_match.readers.batches import Batch, Columns
from amzn_match.readers.files import Piece, explaining_failures

Name = TypeVar("Name")

# Each has `headers`, `split` and `read`. Those that allow nesting also have `read_nested`.
_READERS = {
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], json_lines),
    **dict.fromkeys([".parquet", ".pq"], parquet),
    **dict.fromkeys([".xml", ".rss", ".atom"], xml_feed),
}


def _reader(piece: Piece) -> ModuleType:
    return _READERS.get(piece.suffix, delimited)


def allows_nesting(file: Piece) -> bool:
    return hasattr(_reader(file), "read_nested")


def find_layout(
    file: Piece, layouts: Mapping[Name, Columns], settings: InputSettings
) -> Name | None:
    """The first layout whose required columns the file has."""
    with explaining_failures(file.path, settings.encoding):
        headers = _reader(file).headers(file, settings)
    fitting = (name for name, columns in layouts.items() if not all(map(columns.missing, headers)))
    return next(fitting, None)


def split_file(file: Piece, settings: InputSettings, piece_bytes: int) -> list[Piece]:
    with explaining_failures(file.path, settings.encoding):
        return _reader(file).split(file, settings.encoding, piece_bytes)


def read_batches(piece: Piece, columns: Columns, settings: InputSettings) -> Iterator[Batch]:
    """Reads text columns. No cell is reinterpreted as a number or a null."""
    with explaining_failures(piece.path, settings.encoding):
        yield from _reader(piece).read(piece, columns, settings)


def read_nested(piece: Piece, fields: pa.StructType, settings: InputSettings) -> Iterator[Batch]:
    """Reads these fields, whose leaves are all text. One that the file lacks is null."""
    with explaining_failures(piece.path, settings.encoding):
        yield from _reader(piece).read_nested(piece, fields, settings)
