"""The index being served, which follows its folder."""

import logging
import shutil
import threading
import time
from pathlib import Path

import filelock

from amzn_match.artifacts import MANIFEST_FILE, fingerprint
from amzn_match.artifacts.manifest import parse_manifest
from amzn_match.errors import UserError
from amzn_match.retrieval.index import Index
from amzn_match.retrieval.migration import in_current_format

_POLL_SECONDS = 0.5
_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 1, 60
_log = logging.getLogger(__name__)

FolderState = list[tuple[int, int, int]]


class LiveIndex:
    """A request reads `current` once, so it sees one version.

    What is mapped is a copy in `private_dir`, which all workers share. Copying files over a mapped
    original would crash the process.
    """

    def __init__(self, folder: Path, private_dir: Path) -> None:
        self._folder, self._private_dir, self._stopped = folder, private_dir, threading.Event()
        self._seen = self._folder_state()
        self.current = self._load(self._seen)
        self.switches = self.failures = 0
        self.error: str | None = None
        """Why the folder's latest content is not being served."""

    def watch(self) -> None:
        """Switches to each new index in the folder, until `stop` is called.

        A switch that failed, perhaps for a lack of memory or room, is tried ever less often.
        """
        state, pause, retry_at = self._seen, _FIRST_RETRY_SECONDS, 0.0
        while not self._stopped.wait(_POLL_SECONDS):
            earlier, state = state, self._folder_state()
            is_new = state != self._seen
            # A state that holds for one poll is that of a copy that has finished.
            if state == earlier and (is_new or (self.error and time.monotonic() >= retry_at)):
                self._seen = state
                self._switch()
                pause = _FIRST_RETRY_SECONDS if is_new else min(2 * pause, _LAST_RETRY_SECONDS)
                retry_at = time.monotonic() + pause

    def catch_up(self) -> None:
        """For a worker that starts late, from an index that may be out of date."""
        if (state := self._folder_state()) != self._seen:
            self._seen = state
            self._switch()

    def stop(self) -> None:
        self._stopped.set()

    def _switch(self) -> None:
        try:
            self.current = self._load(self._seen)
        except Exception as error:  # Whatever is wrong with the new one, the old one still works.
            self.failures += 1
            earlier = self.error
            self.error = str(error) if isinstance(error, UserError) else repr(error)
            if self.error != earlier:
                _log.warning("Keeping index %s. %s", self.current.fingerprint, self.error)
        else:
            self.switches, self.error = self.switches + 1, None
            _log.info("Switched to index %s.", self.current.fingerprint)

    def _load(self, state: FolderState) -> Index:
        copy = self._private_dir / f"index-{fingerprint(state)}"
        with filelock.FileLock(self._private_dir / "index.lock"):
            try:
                if not (copy / MANIFEST_FILE).exists():
                    self._copy_to(copy)
                index = Index.load(copy)
            except BaseException as error:
                shutil.rmtree(copy, ignore_errors=True)
                if isinstance(error, UserError):
                    raise UserError(str(error).replace(str(copy), str(self._folder))) from None
                raise
        index.warm_up()
        return index

    def _copy_to(self, copy: Path) -> None:
        """Older copies go. Whoever has mapped one keeps its content."""
        for older in self._private_dir.glob("index-*"):
            shutil.rmtree(older)
        with in_current_format(self._folder) as version:
            shutil.copytree(version, copy, ignore=shutil.ignore_patterns(MANIFEST_FILE))
            shutil.copyfile(version / MANIFEST_FILE, copy / MANIFEST_FILE)

    def _folder_state(self) -> FolderState:
        """Of the manifest and its files alone, since the next version is built in this folder."""
        try:
            manifest = parse_manifest(self._folder)
            names = [MANIFEST_FILE, *(manifest.files if manifest else ())]
            files = (self._folder / name for name in names)
            return [(s.st_ino, s.st_size, s.st_mtime_ns) for s in map(Path.stat, files)]
        except (OSError, UserError):
            return []
