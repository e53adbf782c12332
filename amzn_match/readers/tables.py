"""Picks a file's reader by its name, and turns read failures into messages."""

import contextlib
import csv
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from amzn_match.config import InputSettings
from amzn_match.errors import UserError
from amzn_match.readers.batches import Batch, Columns
from amzn_match.readers.delimited import read_delimited
from amzn_match.readers.files import oversized_row_error
from amzn_match.readers.json_lines import read_json_lines
from amzn_match.readers.parquet import read_parquet

_READERS = {
    ".jsonl": read_json_lines,
    ".ndjson": read_json_lines,
    ".json": read_json_lines,
    ".parquet": read_parquet,
    ".pq": read_parquet,
}


def read_batches(path: str, columns: Columns, settings: InputSettings) -> Iterator[Batch]:
    """Reads a file as text columns. No cell is reinterpreted as a number or a null."""
    reader = _READERS.get(Path(path.lower().removesuffix(".gz")).suffix, read_delimited)
    with explaining_failures(path, settings.encoding):
        yield from reader(path, columns, settings)


@contextlib.contextmanager
def explaining_failures(path: str, encoding: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError, csv.Error) as error:
        if isinstance(error, UnicodeError) or "invalid UTF8" in str(error):
            raise UserError(
                f"{path} is not {encoding} text. Save it as UTF-8, or name its encoding with "
                "--encoding (such as cp1252 or utf-16)."
            ) from None
        if "straddl" in str(error):
            raise oversized_row_error(path) from None
        raise UserError(
            f"{path} cannot be read: {str(error)[:200]}. Check that the file is there and whole."
        ) from None
