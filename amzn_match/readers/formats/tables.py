"""Picks a file's reader by its name, and its layout by its columns."""

from collections.abc import Iterator, Mapping, Sequence
from types import ModuleType

import pyarrow as pa

from amzn_match.config import InputSettings
from amzn_match.errors import UserError
from amzn_match.readers.batches import Batch, Columns
from amzn_match.readers.formats import delimited, json_lines, parquet, xml_feed
from amzn_match.readers.formats.files import Piece, explaining_failures, open_bytes

# Each has `headers`, `split` and `read`. Those that allow nesting also have `read_nested`.
_READERS = {
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], json_lines),
    **dict.fromkeys([".parquet", ".pq"], parquet),
    **dict.fromkeys([".xml", ".rss", ".atom"], xml_feed),
}
_START_BYTES = 4096
_BLANK_BYTES = b" \t\r\n\xef\xbb\xbf"
# How a file starts when its name misleads, with the remedy.
_NOT_TEXT = {
    b"\x1f\x8b": "is compressed. Rename it to end in .gz",
    b"PK\x03\x04": "is a zip file or a workbook. Unzip it, or save it as CSV",
    b"PAR1": "is Parquet. Rename it to end in .parquet",
}
_NOT_DELIMITED = {
    b'{"': "holds JSON. Rename it to end in .jsonl",
    b"<?xml": "holds XML. Rename it to end in .xml",
}


def _reader(piece: Piece) -> ModuleType:
    return _READERS.get(piece.suffix, delimited)


def allows_nesting(file: Piece) -> bool:
    return hasattr(_reader(file), "read_nested")


def is_empty(file: Piece) -> bool:
    """Whether a file holds nothing, as a shard of an export may."""
    start = _start(file)
    return len(start) < _START_BYTES and not start.strip(_BLANK_BYTES)


def read_headers(file: Piece, settings: InputSettings) -> list[list[str]]:
    """The lists of names that could be the file's columns."""
    reader, start = _reader(file), _start(file).lstrip(_BLANK_BYTES)
    remedies = {} if reader is parquet else _NOT_TEXT
    for opening, remedy in (remedies | (_NOT_DELIMITED if reader is delimited else {})).items():
        if start.startswith(opening):
            raise UserError(f"{file.path} {remedy}.")
    with explaining_failures(file.path, settings.encoding):
        return reader.headers(file, settings)


def find_layout(
    headers: Sequence[Sequence[str]], layouts: Mapping[str, Columns]
) -> tuple[str, Sequence[str]] | None:
    """The first layout whose required and distinctive columns a header has, and that header."""
    pairs = ((name, header) for name in layouts for header in headers)
    return next((pair for pair in pairs if layouts[pair[0]].fits(pair[1])), None)


def _start(file: Piece) -> bytes:
    with explaining_failures(file.path, "utf-8"), open_bytes(file.whole()) as stream:
        return stream.read(_START_BYTES)


def split_file(file: Piece, settings: InputSettings, piece_bytes: int) -> list[Piece]:
    with explaining_failures(file.path, settings.encoding):
        return _reader(file).split(file, settings.encoding, piece_bytes)


def read_batches(piece: Piece, columns: Columns, settings: InputSettings) -> Iterator[Batch]:
    """Reads text columns. No cell is reinterpreted as a number or a null."""
    with explaining_failures(piece.path, settings.encoding):
        yield from _reader(piece).read(piece, columns, settings)


def refuse_malformed(batch: Batch) -> Batch:
    """For files of which no row may be lost."""
    if batch.malformed and _reader(Piece(batch.path)) is json_lines:
        raise UserError(
            f"{batch.path}, row {min(batch.malformed)} is no JSON object. Correct or remove it."
        )
    if batch.malformed:
        raise UserError(
            f"{batch.path}, row {min(batch.malformed)} does not fit the file's columns. Put quotes "
            "around a cell that holds the separator, or remove the row. If the file writes a "
            'quote as \\", pass --backslash_escapes.'
        )
    return batch


def read_nested(piece: Piece, fields: pa.StructType, settings: InputSettings) -> Iterator[Batch]:
    """Reads these fields, whose leaves are all text. One that the file lacks is null."""
    with explaining_failures(piece.path, settings.encoding):
        yield from _reader(piece).read_nested(piece, fields, settings)
