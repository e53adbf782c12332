"""JSON Lines files: one object a line."""

import itertools
import json
from collections.abc import Iterator
from typing import Any, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from amzn_match.config import InputSettings
from amzn_match.errors import UserError
from amzn_match.readers.batches import BATCH_ROWS, Batch, Columns
from amzn_match.readers.files import MAX_ROW_BYTES, open_text, oversized_row_error


def read_json_lines(path: str, columns: Columns, settings: InputSettings) -> Iterator[Batch]:
    # Numbers stay as written, so that an id such as 1E5 or one of 20 digits survives.
    decode = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str).decode
    with open_text(path, settings.encoding) as file:
        lines = enumerate(_bounded_lines(path, file), 1)
        while chunk := list(itertools.islice(lines, BATCH_ROWS)):
            records: dict[int, dict[str, Any]] = {}
            malformed = {}
            for row, line in chunk:
                try:
                    record = decode(line)
                except (ValueError, RecursionError):
                    record = None
                if isinstance(record, dict):
                    records[row] = record
                elif line.strip():
                    malformed[row] = line[:200]
            if malformed and not records and chunk[0][0] == 1:
                raise UserError(
                    f"{path}, row {min(malformed)}: not JSON Lines. Write one object a line."
                )
            table = _json_table(path, list(records.values()), columns)
            yield Batch(path, table, np.fromiter(records, np.int64), malformed)


def _bounded_lines(path: str, file: TextIO) -> Iterator[str]:
    while line := file.readline(MAX_ROW_BYTES):
        if len(line) == MAX_ROW_BYTES:
            raise oversized_row_error(path)
        yield line


def _json_table(path: str, records: list[dict[str, Any]], columns: Columns) -> pa.Table:
    keys = list(dict.fromkeys(itertools.chain.from_iterable(records)) or columns.required)
    if columns.missing(keys):
        columns.check(path, keys)
    cells: dict[str, pa.Array] = {}
    for key, name in columns.select(keys).items():
        values = text_array([record.get(key) for record in records])
        cells[name] = pc.coalesce(cells[name], values) if name in cells else values
    return pa.table(cells)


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
