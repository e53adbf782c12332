"""CSV and TSV files, as programs and spreadsheets save them."""

import contextlib
import csv
import dataclasses
import re
import threading
import weakref
from collections.abc import Generator, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from amzn_match.config import InputSettings
from amzn_match.errors import UserError
from amzn_match.readers.batches import Batch, Columns
from amzn_match.readers.cells import contiguous, joined
from amzn_match.readers.formats.files import MAX_ROW_BYTES, Piece, open_text, split_lines
from amzn_match.readers.formats.quoting import CheckedText, unclosed_quote_error

_HEADER_SEARCH_BYTES = 1 << 16
_HEADER_SEARCH_ROWS = 50
_RELEASE_SECONDS = 0.5
_SEPARATORS = ",\t;|"

split = split_lines


def headers(file: Piece, settings: InputSettings) -> list[list[str]]:
    return [names for _, _, names in _header_candidates(file, settings)]


def read(piece: Piece, columns: Columns, settings: InputSettings) -> Iterator[Batch]:
    path, (separator, header_row, names) = piece.path, _find_header(piece, columns, settings)
    header_row = 0 if piece.start else header_row
    selected = columns.select(names)
    # Positions as names, since files repeat the names of blank and unused columns.
    wanted = {str(place): selected[name] for place, name in enumerate(names) if name in selected}
    skipped: dict[int, str] = {}

    def batch_of(table: pa.Table, rows: np.ndarray, before: float) -> Batch:
        uneven = {row: skipped.pop(row) for row in list(skipped) if row < before}
        batch = Batch(path, table, rows, uneven)
        if uneven:
            batch = _with_uneven_rows(batch, separator, len(names), settings)
        batch = dataclasses.replace(batch, table=_named(batch.table, wanted))
        if settings.quoted_cells:
            _refuse_unclosed_quote(batch, columns, separator, len(names))
        return batch

    layout = pyarrow.csv.ReadOptions(
        column_names=[str(place) for place in range(len(names))],
        skip_rows=max(header_row - 1, 0),
        block_size=MAX_ROW_BYTES,
        use_threads=False,  # Arrow numbers the rows only when it reads them in order.
    )
    schema, next_row = pa.schema(dict.fromkeys(wanted, pa.string())), header_row or 1
    text = CheckedText(piece, settings, separator, len(names))
    tables = _parse(text, layout, schema, separator, settings, skipped)
    with contextlib.closing(tables):
        for table in filter(len, tables):
            gaps = np.array(list(skipped), np.int64)
            rows = np.arange(next_row, next_row + len(table) + len(gaps))
            rows = np.delete(rows, gaps[gaps <= rows[-1]] - next_row)[: len(table)]
            header, next_row = int(next_row == header_row), int(rows[-1]) + 1
            yield batch_of(table.slice(header), rows[header:], before=next_row)
    last_row = max([next_row - 1, *skipped])
    if skipped.pop(last_row, "").strip() != text.end_mark.strip():
        raise unclosed_quote_error(path, last_row)
    if skipped:
        yield batch_of(schema.empty_table(), np.arange(0), before=np.inf)


def _named(table: pa.Table, names: dict[str, str]) -> pa.Table:
    """Renames the columns. Those that share a name become one, with several values a cell."""
    columns: dict[str, pa.Array] = {}
    for place, name in names.items():
        columns[name] = joined(columns[name], table[place]) if name in columns else table[place]
    return pa.table(columns)


def _parse(
    text: CheckedText,
    layout: pyarrow.csv.ReadOptions,
    schema: pa.Schema,
    separator: str,
    settings: InputSettings,
    skipped: dict[int, str],
) -> Generator[pa.Table]:
    """Yields the rows that have the header's width, and puts the others in `skipped`."""

    def skip(row: pyarrow.csv.InvalidRow) -> str:
        skipped[row.number] = row.text
        return "skip"

    released = threading.Event()
    weakref.finalize(skip, released.set)
    options = pyarrow.csv.ParseOptions(
        delimiter=separator,
        quote_char='"' if settings.quoted_cells else False,
        escape_char="\\" if settings.backslash_escapes else False,
        newlines_in_values=settings.quoted_cells or settings.backslash_escapes,
        ignore_empty_lines=False,
        invalid_row_handler=skip,
    )
    kept = pyarrow.csv.ConvertOptions(column_types=schema, include_columns=schema.names)
    stream = pa.input_stream(text)
    try:
        yield from map(pa.table, pyarrow.csv.open_csv(stream, layout, options, kept))
    finally:
        # An Arrow thread that let go of the handler while Python exits would abort the process.
        del options, skip, stream
        released.wait(_RELEASE_SECONDS)


def _find_header(
    file: Piece, columns: Columns, settings: InputSettings
) -> tuple[str, int, list[str]]:
    """The first line that names the needed columns."""
    if not (candidates := _header_candidates(file, settings)):
        needed = ", ".join(columns.required)
        raise UserError(f"{file.path} is empty. It needs columns named {needed}.")
    complete = (candidate for candidate in candidates if not columns.missing(candidate[2]))
    # For the error, the likeliest header: a line of one cell is rather a title.
    best = next(complete, None) or min(
        candidates, key=lambda each: (len(columns.missing(each[2])), sum(map(bool, each[2])) < 2)
    )
    columns.check(file.path, best[2])
    return best


def _header_candidates(file: Piece, settings: InputSettings) -> list[tuple[str, int, list[str]]]:
    """The separator, row number and cells of the first lines, under each separator."""
    with open_text(file, settings.encoding) as text:
        lines = text.read(_HEADER_SEARCH_BYTES).split("\n")[:_HEADER_SEARCH_ROWS]
    if "\0" in lines[0]:
        raise UnicodeError
    return [
        (separator, row, next(csv.reader([line], delimiter=separator)))
        for row, line in enumerate(lines, 1)
        for separator in _SEPARATORS
        if line.strip()
    ]


def _with_uneven_rows(batch: Batch, separator: str, width: int, settings: InputSettings) -> Batch:
    """Takes back the rows that only lack or add empty cells at their end."""
    dialect: dict[str, Any] = {
        "delimiter": separator,
        "quoting": csv.QUOTE_MINIMAL if settings.quoted_cells else csv.QUOTE_NONE,
        "escapechar": "\\" if settings.backslash_escapes else None,
    }
    mended = {}
    for row, text in batch.malformed.items():
        cells = next(csv.reader([text], **dialect), [])
        if not "".join(cells[width:]).strip():
            mended[row] = {str(place): cell for place, cell in enumerate(cells)}
    added = pa.Table.from_pylist(list(mended.values()), batch.table.schema)
    rows = np.append(batch.rows, np.fromiter(mended, np.int64))
    order = np.argsort(rows)
    table = pa.concat_tables([batch.table, added]).take(order)
    malformed = {row: text for row, text in batch.malformed.items() if row not in mended}
    return Batch(batch.path, table, rows[order], malformed)


def _refuse_unclosed_quote(batch: Batch, columns: Columns, separator: str, width: int) -> None:
    """An opening quote with no partner makes one cell of many rows, which would vanish unseen."""
    holds_rows = rf"(?s)\n([^{separator}]*[{separator}]){{{min(max(width - 1, 2), 50)}}}.*\n"
    suspects = [row for row, text in batch.malformed.items() if re.search(holds_rows, text)]
    for name in set(columns.required) & set(batch.table.column_names):
        cells = contiguous(batch.table[name])
        if (np.frombuffer(cells.buffers()[2] or b"", np.uint8) == ord("\n")).any():
            matches = pc.match_substring_regex(cells, holds_rows)
            suspects += batch.rows[matches.fill_null(False).to_numpy(zero_copy_only=False)].tolist()
    if suspects:
        raise unclosed_quote_error(batch.path, min(suspects))
