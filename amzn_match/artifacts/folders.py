"""Writing into the user's folders: one run at a time, and never over the user's own files.

All work happens inside the folder. So it may be a mount point, and keeps its mode and owner.
"""

import contextlib
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

import filelock

from amzn_match.artifacts.files import rename_durably
from amzn_match.artifacts.manifest import MADE_BY, MANIFEST_FILE, Manifest, parse_manifest
from amzn_match.errors import UserError

_LOCK, _PARTIAL, _READY = ".lock", ".partial", ".ready"
# A folder with only these counts as empty. A freshly mounted disk has the last.
_NO_CONTENT = (_LOCK, _PARTIAL, _READY, f".{MANIFEST_FILE}.partial", "lost+found")


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Makes a folder, and keeps a second run out. The system frees the lock of a killed run."""
    if folder.is_file():
        raise UserError(f"{folder} is a file. Choose a new or empty folder.")
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / _LOCK).acquire(blocking=False)
    except filelock.Timeout:
        raise UserError(
            f"Another run is writing to {folder}. Wait for it, or choose another folder."
        ) from None
    with lock:
        try:
            yield
        finally:
            (folder / _LOCK).unlink(missing_ok=True)
            if is_new:
                remove_empty_folders(folder)


@contextlib.contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """Yields an empty, hidden folder within a locked one. It is deleted unless it is renamed."""
    partial = folder / _PARTIAL
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir()
    try:
        yield partial
    finally:
        shutil.rmtree(partial, ignore_errors=True)


@contextlib.contextmanager
def replacing(folder: Path, kind: str) -> Iterator[Path]:
    """Yields an empty folder, whose files replace the earlier result if the block succeeds."""
    with locked(folder):
        _move_in_ready_files(folder)  # A run may have been killed in the middle of this.
        earlier = own_manifest(folder, kind)
        with staging(folder) as partial:
            yield partial
            ours = {MANIFEST_FILE, *(earlier.files if earlier else ())}
            for path in (folder / entry.name for entry in partial.iterdir()):
                if path.exists() and path.name not in ours:
                    raise UserError(f"{path} would be overwritten. Move it, and run again.")
            rename_durably(partial, folder / _READY)
        _move_in_ready_files(folder)


def _move_in_ready_files(folder: Path) -> None:
    """The old manifest goes first and the new one comes last, so this can be repeated."""
    ready = folder / _READY
    if (ready / MANIFEST_FILE).exists():
        delete_result(folder)
        for path in sorted(ready.iterdir(), key=lambda path: path.name == MANIFEST_FILE):
            path.replace(folder / path.name)
    shutil.rmtree(ready, ignore_errors=True)


def own_manifest(folder: Path, kind: str, leftovers: Iterable[str] = ()) -> Manifest | None:
    """The earlier result's manifest, or None in an empty folder. Any other folder is refused."""
    manifest = parse_manifest(folder)
    if manifest and manifest.kind == kind:
        return manifest
    if {entry.name for entry in folder.iterdir()}.difference(_NO_CONTENT, leftovers):
        raise _foreign_folder_error(folder, kind)
    return None


def refuse_other_manifest(folder: Path, kind: str | None) -> None:
    """For stages that add to a folder, and would overwrite or spoil only another's manifest."""
    manifest = parse_manifest(folder)
    if (folder / MANIFEST_FILE).exists() and not (manifest and manifest.kind == kind):
        raise _foreign_folder_error(folder, kind or "export")


def delete_result(folder: Path) -> None:
    """Deletes a manifest and its files. Files that the user added stay."""
    if manifest := parse_manifest(folder):
        delete_files(folder, [*manifest.files, MANIFEST_FILE])


def delete_files(folder: Path, names: Iterable[str]) -> None:
    """Deletes files, and the subfolders that this leaves without any."""
    # The names may come from a damaged manifest.
    paths = [path for path in map(Path, names) if not (path.is_absolute() or ".." in path.parts)]
    for path in paths:
        (folder / path).unlink(missing_ok=True)
    for top in {path.parts[0] for path in paths}:
        remove_empty_folders(folder / top)


def remove_empty_folders(root: Path) -> None:
    for folder, _, _ in os.walk(root, topdown=False):
        with contextlib.suppress(OSError):
            os.rmdir(folder)


def _foreign_folder_error(folder: Path, kind: str) -> UserError:
    return UserError(
        f"{folder} holds files that `amzn-match {MADE_BY[kind]}` did not write. "
        "Choose a new or empty folder."
    )
