"""JSON Lines files: one object a line."""

import codecs
import itertools
import json
from collections.abc import Iterator
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from amzn_match.config import InputSettings
from amzn_match.errors import UserError
from amzn_match.readers.batches import Batch, Columns
from amzn_match.readers.cells import contiguous, text_array, unnested
from amzn_match.readers.formats.files import (
    MAX_ROW_BYTES,
    Piece,
    open_bytes,
    open_text,
    oversized_row_error,
    split_lines,
)
from amzn_match.sql import connect

_HEADER_SEARCH_CHARACTERS = 1 << 20
# Numbers stay as written, so that an id such as 1E5 or one of 20 digits survives.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)
_KEYS = """
SELECT unnest(keys) FROM (
    SELECT try(json_keys(line)) AS keys, min(number) AS first
    FROM (SELECT line, row_number() OVER () AS number FROM lines) GROUP BY keys ORDER BY first
)"""
_VALUES = """
SELECT if(starts_with(ltrim(line), '{'), try(json_extract_string(line, ?::TEXT[])), NULL) FROM lines
"""
# DuckDB writes a fraction in its own way, and a list or an object as JSON.
_RESPELT = r"^(?:[\[{]|-?\d+[.e][\d+-][\de+-]*$)"

split = split_lines


def headers(file: Piece, settings: InputSettings) -> list[list[str]]:
    """The keys of the first objects, and of those that an index dump wraps in `_source`."""
    with open_text(file, settings.encoding) as text:
        start = text.read(_HEADER_SEARCH_CHARACTERS) + text.readline(MAX_ROW_BYTES)
    records = list(filter(None, map(_decode, start.split("\n")[:1000])))
    wrapped = [record["_source"] for record in records if isinstance(record.get("_source"), dict)]
    return [list(dict.fromkeys(itertools.chain(*each))) for each in (records, wrapped)]


def read(piece: Piece, columns: Columns, settings: InputSettings) -> Iterator[Batch]:
    (keys, _) = headers(piece, settings)
    with connect() as database:
        for lines, rows in _lines(piece, settings.encoding):
            database.register("lines", pa.table({"line": lines}))
            keys = list(
                dict.fromkeys([*keys, *database.sql(_KEYS).to_arrow_table()[0].to_pylist()])
            )
            if keys and columns.missing(keys):
                columns.check(piece.path, keys)
            selected = columns.select(keys or columns.required)
            values, is_object = _values(database, lines, selected, columns)
            cells: dict[str, pa.Array] = {}
            for name, column in values:
                cells[name] = pc.coalesce(cells[name], column) if name in cells else column
            yield _batch(piece, pa.table(cells).filter(is_object), lines, rows, is_object)


def _values(
    database: duckdb.DuckDBPyConnection, lines: pa.Array, names: dict[str, str], columns: Columns
) -> tuple[list[tuple[str, pa.Array]], np.ndarray]:
    """Each key's column under its name, and which lines are objects.

    Python reads the lines that DuckDB cannot.
    """
    pointers = [f"/{key.replace('~', '~0').replace('/', '~1')}" for key in names]
    found = database.sql(_VALUES, params=[pointers]).to_arrow_table()[0].combine_chunks()
    values = [(name, pc.list_element(found, place)) for place, name in enumerate(names.values())]
    is_object = found.is_valid().to_numpy(zero_copy_only=False, writable=True)
    doubtful = ~is_object
    for _, column in values:
        doubtful |= pc.match_substring_regex(column, _RESPELT).fill_null(False).to_numpy(False)
    if not doubtful.any():
        return values, is_object
    records = list(map(_decode, lines.filter(doubtful).to_pylist()))
    is_object[doubtful] = [record is not None for record in records]
    exact, nothing = [], pa.nulls(len(lines), pa.string())
    for key, (name, column) in zip(names, values, strict=True):
        own = [(record or {}).get(key) for record in records]
        fields = unnested(name, own) if columns.unnests(name) else {name: text_array(own)}
        exact += [
            (path, pc.replace_with_mask(column if path == name else nothing, doubtful, cells))
            for path, cells in fields.items()
        ]
    return exact, is_object


def read_nested(piece: Piece, fields: pa.StructType, settings: InputSettings) -> Iterator[Batch]:
    # DuckDB, because Arrow's parser refuses a field that is now a number and now a string.
    transform = f"json_transform(line, '{json.dumps(_shape(fields))}')"
    with connect() as database:
        for lines, rows in _lines(piece, settings.encoding):
            database.register("lines", pa.table({"line": lines}))
            try:
                parsed = database.sql(f"SELECT {transform} FROM lines").to_arrow_table()
            except duckdb.Error, OSError:  # `try` costs a fifth more, and few files need it.
                parsed = database.sql(f"SELECT try({transform}) FROM lines").to_arrow_table()
            records = contiguous(parsed[0])
            table = pa.Table.from_struct_array(records.drop_null().cast(fields))
            is_object = records.is_valid().to_numpy(zero_copy_only=False)
            yield _batch(piece, table, lines, rows, is_object)


def _shape(kind: pa.DataType) -> Any:
    if pa.types.is_struct(kind):
        return {field.name: _shape(field.type) for field in kind}
    return [_shape(kind.value_type)] if pa.types.is_list(kind) else "VARCHAR"


def _decode(line: str) -> dict[str, Any] | None:
    try:
        record = _DECODER.decode(line)
    except ValueError, RecursionError:
        return None
    return record if isinstance(record, dict) else None


def _batch(
    piece: Piece, table: pa.Table, lines: pa.Array, rows: np.ndarray, is_object: np.ndarray
) -> Batch:
    others = zip(rows[~is_object].tolist(), lines.filter(~is_object).to_pylist(), strict=True)
    malformed = {row: line[:200] for row, line in others if line.strip()}
    if malformed and not is_object.any() and (piece.start, rows[0]) == (0, 1):
        raise UserError(
            f"{piece.path}, row {min(malformed)}: not JSON Lines. Write one object a line."
        )
    return Batch(piece.path, table, rows[is_object], malformed, int(rows[-1]))


def _lines(piece: Piece, encoding: str) -> Iterator[tuple[pa.Array, np.ndarray]]:
    """Blocks of lines and their numbers, without a Python object for each."""
    with pa.transcoding_input_stream(open_bytes(piece), encoding, "utf-8") as stream:
        rest, next_row = stream.read(len(codecs.BOM_UTF8)).removeprefix(codecs.BOM_UTF8), 1
        while block := rest + stream.read(MAX_ROW_BYTES):
            ends = np.flatnonzero(np.frombuffer(block, np.uint8) == ord("\n")) + 1
            if not len(ends):
                if len(block) >= MAX_ROW_BYTES:
                    raise oversized_row_error(piece.path)
                ends = np.array([len(block)])
            buffers = [None, pa.py_buffer(np.append(0, ends)), pa.py_buffer(block)]
            lines = pa.Array.from_buffers(pa.large_binary(), len(ends), buffers)
            yield lines.cast(pa.large_string()), np.arange(next_row, next_row + len(ends))
            rest, next_row = block[ends[-1] :], next_row + len(ends)
