"""Guards the CSV parser, which takes a broken quote without a word."""

import io
import re

import pyarrow as pa

from amzn_match.config import InputSettings
from amzn_match.errors import UserError
from amzn_match.readers.formats.files import Piece, open_bytes

# The parser would read these as letters. `\N` is a database's NULL.
_NAMED_ESCAPES = {b"n": b" ", b"r": b" ", b"t": b" ", b"N": b""}


def unclosed_quote_error(path: str, row: int) -> UserError:
    return UserError(
        f"{path}, row {row}: a quote opens a cell that runs on over the next rows, or to the end. "
        "If the file was cut short, export it again. Otherwise close the quote, or pass "
        '--noquoted_cells if quotes are plain text, or --backslash_escapes if they are written \\".'
    )


class CheckedText(io.RawIOBase):
    """A piece of a delimited file in UTF-8, followed by a line that holds `end_mark`.

    That line is too wide to be a row, so the parser hands it back, unless a quote is still open.
    """

    def __init__(self, piece: Piece, settings: InputSettings, separator: str, width: int) -> None:
        self.end_mark = "\x1e" + separator * width + "end"
        self._path, self._settings = piece.path, settings
        self._stream = pa.transcoding_input_stream(open_bytes(piece), settings.encoding, "utf-8")
        self._unread, self._is_at_line_start, self._has_ended = b"", True, False
        between = re.escape(separator)
        # A quoted cell that, by the usual rules, closes at \" and yet goes on.
        self._escaped_quote = re.compile(
            rf'(?:^|{between})"(?:[^"\n]|"")*+(?<=\\)"[^{between}\r\n]'.encode()
        )

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        if not self._unread and not self._has_ended:
            self._unread = self._next_block(size)
        block, self._unread = self._unread[:size], self._unread[size:]
        return block

    def _next_block(self, size: int) -> bytes:
        block = self._stream.read(size)
        self._has_ended = len(block) < size
        if block:
            self._is_at_line_start = block.endswith((b"\n", b"\r"))
        if b"\\" in block:
            block = self._with_backslashes(block)
        if self._has_ended:
            block += (("" if self._is_at_line_start else "\n") + self.end_mark + "\n").encode()
        return block

    def _with_backslashes(self, block: bytes) -> bytes:
        if self._settings.backslash_escapes:
            if (len(block) - len(block.rstrip(b"\\"))) % 2:  # The block ends within an escape.
                block += self._stream.read(1)
            return re.sub(rb"\\(.)", lambda found: _NAMED_ESCAPES.get(found[1], found[0]), block)
        end = 0
        while self._settings.quoted_cells and (at := block.find(b'\\"', end)) >= 0:
            end = block.find(b"\n", at) + 1 or len(block)
            line = block[block.rfind(b"\n", 0, at) + 1 : end]
            if found := self._escaped_quote.search(line):
                shown = line[: found.end() + 10][-60:].decode(errors="replace").strip()
                raise UserError(
                    f"{self._path} has a backslash before a quote within a cell, at {shown!r}. "
                    "If that is how it escapes quotes, pass --backslash_escapes."
                )
        return block
