"""Parquet files, whose typed columns are read as the text that a CSV export would hold."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from amzn_match import storage
from amzn_match.config import InputSettings
from amzn_match.readers.batches import BATCH_ROWS, Batch, Columns
from amzn_match.readers.cells import text_array, unnested
from amzn_match.readers.formats.files import MAX_ROW_BYTES, Piece, oversized_row_error

_NESTED_BATCH_ROWS = 1 << 16
_BYTES_PER_ROW = 64


def headers(file: Piece, settings: InputSettings) -> list[list[str]]:
    return [_open(file).schema_arrow.names]


def split(file: Piece, encoding: str, piece_bytes: int) -> list[Piece]:
    metadata, pieces, start, rows = _open(file).metadata, [], 0, 0
    for stop in range(1, metadata.num_row_groups + 1):
        rows += metadata.row_group(stop - 1).num_rows
        if rows * _BYTES_PER_ROW >= piece_bytes or stop == metadata.num_row_groups:
            pieces.append(dataclasses.replace(file, start=start, stop=stop))
            start, rows = stop, 0
    return pieces if len(pieces) > 1 else [file]


def read(piece: Piece, columns: Columns, settings: InputSettings) -> Iterator[Batch]:
    file = _open(piece)
    columns.check(piece.path, file.schema_arrow.names)
    selected = columns.select(file.schema_arrow.names)
    for records, rows in _records(file, piece, list(selected), BATCH_ROWS):
        cells: dict[str, pa.Array] = {}
        for key, name in selected.items():
            if pa.types.is_nested(records[key].type) and columns.unnests(name):
                cells |= unnested(name, _as_python(records[key]))
            else:
                cells[name] = _as_text(records[key])
        if any((pc.max(pc.binary_length(c)).as_py() or 0) > MAX_ROW_BYTES for c in cells.values()):
            raise oversized_row_error(piece.path)
        yield Batch(piece.path, pa.table(cells), rows)


def read_nested(piece: Piece, fields: pa.StructType, settings: InputSettings) -> Iterator[Batch]:
    file, wanted = _open(piece), set(_leaves(fields))
    # Leaf by leaf, as an export has far more fields than are needed.
    paths = [column.path for column in map(file.schema.column, range(len(file.schema)))]
    paths = [path for path in paths if _without_lists(path) in wanted]
    for records, rows in _records(file, piece, paths, _NESTED_BATCH_ROWS):
        table = pa.Table.from_struct_array(records.to_struct_array().cast(fields))
        yield Batch(piece.path, table, rows)


def _open(file: Piece) -> pq.ParquetFile:
    return pq.ParquetFile(storage.open_file(file.location), pre_buffer=False)


def _records(
    file: pq.ParquetFile, piece: Piece, columns: Sequence[str], batch_rows: int
) -> Iterator[tuple[pa.RecordBatch, np.ndarray]]:
    groups, next_row = range(file.num_row_groups)[piece.start : piece.stop], 1
    for records in file.iter_batches(batch_rows, groups, columns, use_threads=False):
        yield records, np.arange(next_row, next_row + len(records))
        next_row += len(records)


def _leaves(kind: pa.DataType, path: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    if pa.types.is_struct(kind):
        for field in kind:
            yield from _leaves(field.type, (*path, field.name))
    elif pa.types.is_list(kind):
        yield from _leaves(kind.value_type, path)
    else:
        yield path


def _without_lists(path: str) -> tuple[str, ...]:
    """Writers differ in the levels that they put between a list and its fields."""
    levels = {"list", "element", "item", "array", "bag", "array_element"}
    return tuple(name for name in path.split(".") if name not in levels)


def _as_python(cells: pa.Array) -> list[Any]:
    return cells.cast(_with_times_as_text(cells.type)).to_pylist()


def _with_times_as_text(kind: pa.DataType) -> pa.DataType:
    """Python's own times hold neither nanoseconds nor every year."""
    if pa.types.is_struct(kind):
        return pa.struct(field.with_type(_with_times_as_text(field.type)) for field in kind)
    if pa.types.is_map(kind):
        return pa.map_(*map(_with_times_as_text, (kind.key_type, kind.item_type)))
    if pa.types.is_nested(kind):
        return pa.large_list(_with_times_as_text(kind.value_type))
    return pa.string() if pa.types.is_temporal(kind) else kind


def _as_text(cells: pa.Array) -> pa.Array:
    if pa.types.is_nested(cells.type):
        return text_array(_as_python(cells))
    if pa.types.is_timestamp(cells.type):
        cells = cells.cast(pa.timestamp(cells.type.unit))  # The same instant in UTC.
    if pa.types.is_floating(cells.type):
        # A data frame stores whole numbers as floats once the column has a gap.
        cells = pc.if_else(pc.is_nan(cells), None, cells)
        whole = pc.and_(pc.equal(cells, pc.floor(cells)), pc.less(pc.abs(cells), 2.0**63))
        if pc.all(whole).as_py():
            cells = cells.cast(pa.int64())
    return cells.cast(pa.string())
