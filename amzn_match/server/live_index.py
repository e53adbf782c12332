"""The index being served, which follows its folder."""

import gc
import logging
import threading
from pathlib import Path

import pyarrow as pa

from amzn_match.artifacts.manifest import MANIFEST_FILE, parse_manifest
from amzn_match.errors import UserError
from amzn_match.retrieval.index import Index

_POLL_SECONDS = 0.5
_log = logging.getLogger(__name__)


class LiveIndex:
    """A request reads `current` once, so it sees one version. No loaded index reads its files."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._stopped = folder, threading.Event()
        self._seen = self._folder_state()
        self.current = self._load(None)
        _settle_memory()
        self.switches = self.failures = 0
        self.error: str | None = None
        """Why the folder's latest content is not being served."""

    def watch(self) -> None:
        """Switches to each new index in the folder, until `stop` is called."""
        state = self._seen
        while not self._stopped.wait(_POLL_SECONDS):
            earlier, state = state, self._folder_state()
            if state == earlier != self._seen:  # Waits for a copy into the folder to finish.
                self._seen = state
                self._switch()

    def stop(self) -> None:
        self._stopped.set()

    def _switch(self) -> None:
        try:
            self.current = self._load(self.current)
        except Exception as error:  # Whatever is wrong with the new one, the old one still works.
            self.failures += 1
            self.error = str(error) if isinstance(error, UserError) else repr(error)
            _log.warning("Keeping index %s. %s", self.current.fingerprint, self.error)
        else:
            self.switches, self.error = self.switches + 1, None
            _log.info("Switched to index %s.", self.current.fingerprint)
        _settle_memory()

    def _load(self, previous: Index | None) -> Index:
        index = Index.load(self._folder, previous)
        index.warm_up()
        return index

    def _folder_state(self) -> list[tuple[int, int, int]]:
        """Of the manifest and its files alone, since the next version is built in this folder."""
        try:
            manifest = parse_manifest(self._folder)
            files = [
                self._folder / name
                for name in (MANIFEST_FILE, *(manifest.files if manifest else ()))
            ]
            return [(s.st_ino, s.st_size, s.st_mtime_ns) for s in map(Path.stat, files)]
        except (OSError, UserError):
            return []


def _settle_memory() -> None:
    """Frees an old index, and spares requests the collector's walk through TensorFlow's objects."""
    gc.unfreeze()
    gc.collect()
    gc.freeze()
    pa.default_memory_pool().release_unused()
