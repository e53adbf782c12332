"""Finding and opening the user's files."""

import codecs
import glob
import io
import os
from collections.abc import Iterable

import pyarrow as pa

from amzn_match.errors import UserError

MAX_ROW_BYTES = 16 << 20


def expand(patterns: Iterable[str | os.PathLike[str]]) -> list[str]:
    """The files that these paths and globs name, each once."""
    files: dict[str, str] = {}
    for pattern in map(os.path.expanduser, patterns):
        matches = [pattern] if os.path.exists(pattern) else glob.glob(pattern, recursive=True)
        matches = sorted(match for match in matches if os.path.isfile(match))
        if not matches:
            raise UserError(f"No file matches {pattern}. Give a file, or a glob like 'logs/*.csv'.")
        files.update({os.path.realpath(match): match for match in matches})
    return list(files.values())


def oversized_row_error(path: str) -> UserError:
    return UserError(
        f"{path} has a row of more than {MAX_ROW_BYTES >> 20} MB. Look for a quote that is never "
        "closed, or shorten the row."
    )


def open_bytes(path: str) -> pa.NativeFile:
    return pa.input_stream(path, compression="gzip" if path.lower().endswith(".gz") else None)


def open_text(path: str, encoding: str) -> io.TextIOWrapper:
    is_utf8 = codecs.lookup(encoding).name == "utf-8"
    return io.TextIOWrapper(open_bytes(path), "utf-8-sig" if is_utf8 else encoding)
