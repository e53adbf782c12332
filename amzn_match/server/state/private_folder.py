"""The server's own folder in TMPDIR, which holds its copy of the index."""

import contextlib
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import filelock

_PREFIX, _LOCK_FILE, _STARTED_FILE = "amzn_match-serve-", "running.lock", "started"


@contextlib.contextmanager
def private_folder() -> Iterator[Path]:
    """Also removes those that killed servers left, which would fill the disk in a crash loop."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with contextlib.suppress(OSError):  # It is in use, or another user's.
            if (folder / _STARTED_FILE).exists() and not folder.is_symlink():
                with filelock.FileLock(folder / _LOCK_FILE, blocking=False):
                    shutil.rmtree(folder)
    with (
        tempfile.TemporaryDirectory(prefix=_PREFIX) as name,
        filelock.FileLock(Path(name) / _LOCK_FILE),
    ):
        (Path(name) / _STARTED_FILE).touch()
        yield Path(name)
