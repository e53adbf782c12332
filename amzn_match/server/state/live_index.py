"""The index being served, which follows its folder and the rules."""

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
from amzn_match.server.state.earlier_models import EarlierModels
from amzn_match.server.state.live_rules import LiveRules

_POLL_SECONDS, _CHANGES_POLL_SECONDS = 0.5, 0.2
_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 1, 60
_log = logging.getLogger(__name__)

FolderState = list[tuple[int, int, int]]


class LiveIndex:
    """A request reads `current` once, so it sees one version.

    What is mapped is a copy in `private_dir`, which all workers share. Copying files over a mapped
    original would crash the process.
    """

    def __init__(
        self,
        folder: Path,
        private_dir: Path,
        rules: str | None = None,
        changes_dir: Path | None = None,
    ) -> None:
        """`changes_dir` is the index whose changes of price and stock count, if not this one."""
        self._changes_dir = changes_dir or folder
        self._folder, self._private_dir, self._stopped = folder, private_dir, threading.Event()
        self._seen = self._folder_state()
        self.current = self._load(self._seen)
        self.current.warm_up()
        self.earlier_models = EarlierModels(folder, private_dir)
        self._rules = LiveRules(Path(rules).absolute(), self.current) if rules else None
        self._swapping = threading.Lock()
        self.switches = self.failures = 0
        self.error: str | None = None
        """Why the folder's latest index is not being served."""
        self._changes_error: str | None = None

    @property
    def problems(self) -> list[str]:
        of_rules = self._rules.error if self._rules else None
        return list(filter(None, (self.error, self._changes_error, of_rules)))

    def start(self) -> None:
        """A worker that starts late first catches up. Prices and rules never wait for a switch."""
        if (state := self._folder_state()) != self._seen:
            self._switch(state)
        for _ in range(2):  # The rules are read once they have stayed the same for one poll.
            self._poll_changes()
        for watch in (self.watch, self._watch_changes):
            threading.Thread(target=watch, daemon=True).start()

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
                self._switch(state)
                pause = _FIRST_RETRY_SECONDS if is_new else min(2 * pause, _LAST_RETRY_SECONDS)
                retry_at = time.monotonic() + pause

    def stop(self) -> None:
        self._stopped.set()

    def _watch_changes(self) -> None:
        while not self._stopped.wait(_CHANGES_POLL_SECONDS):
            self._poll_changes()

    def _poll_changes(self) -> None:
        try:
            self.current.refresh()
            self._changes_error = None
        except (UserError, OSError, MemoryError) as error:
            if self._changes_error != (message := str(error) or repr(error)):
                _log.warning("Keeping the prices and stock as they are. %s", message)
            self._changes_error = message
        if self._rules:
            with self._swapping:
                self._rules.poll(self.current)

    def _switch(self, state: FolderState) -> None:
        self._seen = state
        try:
            new = self._load(state)
            # Only new fields need code compiled. Searching now would map both indexes at once.
            if new.offers.public.keys() != self.current.offers.public.keys():
                new.warm_up()
            with self._swapping:
                if self._rules:
                    self._rules.hand_over(self.current, new)
                new.refresh()
                self.current = new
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
        index.follow(self._changes_dir)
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
        except OSError, UserError:
            return []
