"""The rules being served, which follow their file."""

import logging
from pathlib import Path

from amzn_match.errors import UserError
from amzn_match.retrieval.index import Index
from amzn_match.retrieval.rules.rulebook import Rulebook

_log = logging.getLogger(__name__)


class LiveRules:
    def __init__(self, path: Path, index: Index) -> None:
        self._path = path
        self._seen = self._last = self._file_state()
        self.error: str | None = None
        """Why the file's latest content is not being served."""
        index.use_rules(path)

    def poll(self, index: Index) -> None:
        """Takes up a file that has changed, once it has stayed the same for one poll."""
        earlier, self._last = self._last, self._file_state()
        if self._last != earlier or self._last == self._seen:
            return
        self._seen = self._last
        try:
            index.use_rules(self._path)
        except UserError as error:
            self.error = str(error)
            _log.warning("Keeping the earlier rules. %s", error)
        else:
            self.error = None
            _log.info("Took up %d rules.", len(index.rulebook.rules))

    def hand_over(self, old: Index, new: Index) -> None:
        """The new index gets the rules in force. A file that was refused gets another try."""
        new.rulebook = Rulebook(old.rulebook.rules, new.lexicon, new.offers)
        for fault in new.rulebook.faults:
            _log.warning("This index cannot use %s, %s", self._path, fault)
        if self.error or new.rulebook.faults:
            self._seen = ()

    def _file_state(self) -> tuple[int, ...] | None:
        try:
            status = self._path.stat()
        except OSError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns
