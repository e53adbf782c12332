"""Opening the user's files, whole or in pieces."""

import codecs
import contextlib
import csv
import dataclasses
import io
from collections.abc import Iterator
from pathlib import PurePath
from typing import BinaryIO

import pyarrow as pa

from amzn_match import storage
from amzn_match.errors import UserError

MAX_ROW_BYTES = 16 << 20
_MAX_UNZIP_RATIO = 200


@dataclasses.dataclass(frozen=True)
class Piece:
    """A file, or a range of its bytes or row groups. Each piece numbers its rows from 1."""

    path: str
    """As the user wrote it, for messages."""
    start: int = 0
    stop: int | None = None
    location: str = ""
    format: str = ""
    """The suffix to read it by, if its path has none."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "location", self.location or storage.absolute(self.path))

    @property
    def is_compressed(self) -> bool:
        return self.path.lower().endswith(".gz")

    @property
    def suffix(self) -> str:
        return self.format or PurePath(self.path.lower().removesuffix(".gz")).suffix

    def whole(self) -> Piece:
        return dataclasses.replace(self, start=0, stop=None)


def split_lines(file: Piece, encoding: str, piece_bytes: int) -> list[Piece]:
    """Cuts a text file after line breaks, if its compression and encoding allow that."""
    if file.is_compressed or "\n".encode(encoding) != b"\n":
        return [file]
    size, starts = storage.size(file.location), [0]
    with storage.open_file(file.location) as stream:
        while starts[-1] + piece_bytes < size:
            stream.seek(starts[-1] + piece_bytes)
            if len(stream.readline(MAX_ROW_BYTES)) == MAX_ROW_BYTES:
                return [file]
            starts.append(stream.tell())
    ranges = zip(starts, [*starts[1:], size], strict=True)
    pieces = [dataclasses.replace(file, start=a, stop=b) for a, b in ranges if a < b]
    return pieces if len(pieces) > 1 else [file]


def open_bytes(piece: Piece) -> pa.NativeFile:
    file = storage.open_file(piece.location)
    if piece.stop is None:
        return pa.input_stream(_Unzipped(piece.path, file) if piece.is_compressed else file)
    buffer = pa.allocate_buffer(piece.stop - piece.start)
    with file:
        file.seek(piece.start)
        size = file.readinto(memoryview(buffer).cast("B"))  # type: ignore[attr-defined]
    return pa.BufferReader(buffer[:size])


class _Unzipped(io.RawIOBase):
    def __init__(self, path: str, file: BinaryIO) -> None:
        self._path, self._file, self._size = path, file, 0
        self._stream = pa.input_stream(file, compression="gzip")

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        content = self._stream.read(size if size >= 0 else None)
        self._size += len(content)
        if self._size > max(_MAX_UNZIP_RATIO * self._file.tell(), 4 * MAX_ROW_BYTES):
            raise UserError(
                f"{self._path} unpacks to over {_MAX_UNZIP_RATIO} times its size, which no real "
                "log or catalogue does. If it is one, unzip it first."
            )
        return content


def open_text(file: Piece, encoding: str) -> io.TextIOWrapper:
    is_utf8 = codecs.lookup(encoding).name == "utf-8"
    return io.TextIOWrapper(open_bytes(file.whole()), "utf-8-sig" if is_utf8 else encoding)


def oversized_row_error(path: str) -> UserError:
    return UserError(
        f"{path} has a row of more than {MAX_ROW_BYTES >> 20} MB. Look for a quote that is never "
        "closed, or shorten the row."
    )


@contextlib.contextmanager
def explaining_failures(path: str, encoding: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:  # Arrow's is also an ArrowException, but no fault of the file.
        raise
    except (pa.ArrowException, OSError, UnicodeError, csv.Error) as error:
        if isinstance(error, UnicodeError) or "invalid utf8" in str(error).lower():
            raise UserError(
                f"{path} is not {encoding} text. Save it as UTF-8, or name its encoding with "
                "--encoding (such as cp1252 or utf-16)."
            ) from None
        if "straddl" in str(error):
            raise oversized_row_error(path) from None
        raise UserError(
            f"{path} cannot be read: {str(error)[:200]}. Check that the file is there and whole."
        ) from None
