"""Writes searches and shoppers' events as UBI files, in a thread that no request waits for."""

import collections
import contextlib
import datetime
import hashlib
import json
import logging
import os
import secrets
import threading
import time
from pathlib import Path
from typing import Any

import filelock

from amzn_match.errors import UserError
from amzn_match.server.metrics import LOST_EVENTS

_FLUSH_SECONDS, _STOP_SECONDS = 0.25, 3
_MAX_WAITING, _AT_ONCE = 20_000, 2000
_MAX_FILE_BYTES, _MAX_FILE_SECONDS = 64 << 20, 3600
_SALT_FILE = ".salt"
_Entry = tuple[float, str | None, dict[str, Any]]
"""A time, a visitor and a record."""
_log = logging.getLogger(__name__)


class EventLog:
    """Each worker has files of its own. A file appears with its first lines, and only grows."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._salt = folder, _read_salt(folder)
        self._waiting: collections.deque[_Entry] = collections.deque()
        self._stopped = threading.Event()
        self._writer: threading.Thread | None = None
        self._file: Path | None = None
        self._size, self._opened_at = 0, 0.0
        self.error: str | None = None
        """Why the last write failed."""

    def add(self, visitor: str | None, record: dict[str, Any]) -> None:
        if self.has_room(1):
            self._waiting.append((time.time(), visitor, record))
        else:
            LOST_EVENTS.inc()

    def has_room(self, count: int) -> bool:
        return len(self._waiting) + count <= _MAX_WAITING

    def start(self) -> None:
        self._writer = threading.Thread(target=self._run, daemon=True)
        self._writer.start()

    def stop(self) -> None:
        self._stopped.set()
        if self._writer:
            self._writer.join(_STOP_SECONDS)

    def _run(self) -> None:
        while not self._stopped.wait(_FLUSH_SECONDS):
            self._flush()
        self._flush()

    def _flush(self) -> None:
        """What cannot be written waits for the next try."""
        while count := min(len(self._waiting), _AT_ONCE):
            some = [self._waiting.popleft() for _ in range(count)]
            try:
                self._append("".join(self._line(*each) for each in some).encode())
                self.error = None
            except OSError as error:
                self._waiting.extendleft(reversed(some))
                self._file = None
                message = f"Cannot write events to {self._folder}: {error.strerror}."
                if message != self.error:
                    _log.warning("%s", message)
                self.error = message
                return

    def _line(self, seconds: float, visitor: str | None, record: dict[str, Any]) -> str:
        """In ASCII, so that a line that a kill cuts short is still text."""
        moment = datetime.datetime.fromtimestamp(seconds, datetime.UTC)
        added = {"timestamp": f"{moment:%Y-%m-%dT%H:%M:%S.%f}Z"}
        if visitor:
            digest = hashlib.blake2b(
                visitor.encode(errors="replace"), key=self._salt, digest_size=12
            )
            # A reader takes a lone, busy client for the shop's own program, and then goes by users.
            added["client_id"] = added["user_id"] = digest.hexdigest()
        return json.dumps(record | added, separators=(",", ":")) + "\n"

    def _append(self, lines: bytes) -> None:
        is_old = time.monotonic() - self._opened_at > _MAX_FILE_SECONDS
        if not (self._file and self._file.exists()) or is_old or self._size > _MAX_FILE_BYTES:
            self._start_file(lines)
            return
        try:
            with open(self._file, "ab") as file:
                file.write(lines)
        except OSError:
            with contextlib.suppress(OSError):  # These lines will be written again.
                os.truncate(self._file, self._size)
            raise
        self._size += len(lines)

    def _start_file(self, lines: bytes) -> None:
        now = datetime.datetime.now(datetime.UTC)
        name = f"events-{now:%Y%m%d-%H%M%S}-{secrets.token_hex(4)}.jsonl"
        partial = self._folder / f".{name}.partial"
        try:
            partial.write_bytes(lines)
            self._file = partial.rename(self._folder / name)
        finally:
            partial.unlink(missing_ok=True)
        self._size, self._opened_at = len(lines), time.monotonic()


def _read_salt(folder: Path) -> bytes:
    """It stays with the folder, so that a visitor keeps their hash, and nobody else can make it."""
    path = folder / _SALT_FILE
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(folder / ".lock"):
            path.touch(0o600)
            if not path.stat().st_size:
                path.write_text(secrets.token_hex(32))
            return path.read_bytes()[:64]
    except OSError as error:
        raise UserError(f"Cannot write to {folder}: {error.strerror}. Check --event_dir.") from None
