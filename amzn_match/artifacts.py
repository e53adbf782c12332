"""The folders through which stages meet: each has a manifest, and appears whole or not at all."""

import contextlib
import dataclasses
import hashlib
import json
import os
import shutil
import zipfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, BinaryIO

import filelock
import xxhash

from amzn_match.errors import UserError

FORMAT_VERSION = 2
MANIFEST_FILE = "manifest.json"
_MADE_BY = {
    "data": "preprocess",
    "checkpoint": "train",
    "model": "train",
    "export": "export",
    "index": "index",
    "vectors": "vectors",
}

PathLike = str | os.PathLike[str]


@dataclasses.dataclass(frozen=True)
class Manifest:
    """What a folder holds, and what it was made from."""

    kind: str
    fingerprint: str
    """A digest of the inputs and settings: equal fingerprints mean equal contents."""
    settings: dict[str, Any]
    """The settings of this stage and of all earlier ones."""
    facts: dict[str, Any]
    """What this stage and the earlier ones measured or chose."""
    files: dict[str, int] = dataclasses.field(default_factory=dict)
    """The size of each file, to notice a folder that was copied in part."""
    digests: dict[str, str] = dataclasses.field(default_factory=dict)
    """A hash of each file, to notice one that was altered. Format 1 has none."""
    format_version: int = FORMAT_VERSION
    seal: str = ""
    """A digest of the other fields, to notice a manifest that was edited. Format 1 has none."""

    def sealed(self) -> "Manifest":
        return dataclasses.replace(self, seal=fingerprint(dataclasses.asdict(self) | {"seal": ""}))

    def derive(self, kind: str, fingerprint: str, **facts: Any) -> "Manifest":
        """The manifest of a later stage that adds no settings."""
        return Manifest(kind, fingerprint, self.settings, self.facts | facts)

    def write(self, folder: Path, files: Iterable[Path]) -> None:
        sizes = {
            path.relative_to(folder).as_posix(): path.stat().st_size
            for path in sorted(files)
            if path.is_file()
        }
        measured = dataclasses.replace(self, files=sizes, digests=_digests(folder, sizes))
        write_json(folder / MANIFEST_FILE, dataclasses.asdict(measured.sealed()))


def _digests(folder: Path, names: Iterable[str]) -> dict[str, str]:
    def digest(name: str) -> tuple[str, str]:
        with open(folder / name, "rb") as file:
            return name, content_digest(file)

    with ThreadPoolExecutor() as pool:
        return dict(pool.map(digest, names))


def content_digest(file: BinaryIO) -> str:
    return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()  # type: ignore[call-overload]


def read_manifest(folder: PathLike, kind: str, verify: bool = False) -> Manifest:
    """Checks that the folder is whole and of this kind. With `verify`, it reads every byte."""
    folder = Path(folder)
    remedy = f"Run `amzn-match {_MADE_BY[kind]}` to make it."
    manifest = _parse_manifest(folder)
    if manifest is None:
        remedy = f"Did you mean {folder / kind}?" if (folder / kind).is_dir() else remedy
        raise UserError(f"{folder} is not a finished {kind} folder. {remedy}")
    if manifest.kind != kind:
        raise UserError(f"{folder} holds the {manifest.kind}, not the {kind}. Check --{kind}_dir.")
    if manifest.seal and manifest != manifest.sealed():
        raise UserError(f"{folder / MANIFEST_FILE} was altered or damaged. {remedy}")
    for name, size in manifest.files.items():
        if not (folder / name).is_file() or (folder / name).stat().st_size != size:
            raise UserError(f"{folder / name} is missing or damaged. {remedy}")
    for name, digest in _digests(folder, manifest.digests if verify else ()).items():
        if digest != manifest.digests[name]:
            raise UserError(f"{folder / name} was altered or damaged. {remedy}")
    return manifest


@contextlib.contextmanager
def reading(folder: Path, kind: str) -> Iterator[Manifest]:
    """For a block that reads a folder: it gets one verified version, or an error."""
    manifest = read_manifest(folder, kind, verify=True)
    try:
        yield manifest
    except (OSError, ValueError, KeyError, zipfile.BadZipFile) as error:
        if _parse_manifest(folder) == manifest:
            raise UserError(
                f"{folder} is damaged ({str(error)[:100]}). Delete it, and run "
                f"`amzn-match {_MADE_BY[kind]}` again."
            ) from None
    if _parse_manifest(folder) != manifest:
        raise UserError(f"{folder} was replaced while it was being read. Try again.")


def export_versions(export_dir: PathLike) -> list[Path]:
    numbered = (path for path in Path(export_dir).glob("[0-9]*") if path.name.isdecimal())
    return sorted(numbered, key=lambda path: int(path.name))


def latest_export(export_dir: PathLike) -> Path:
    """The highest version in a folder, or the folder itself if it holds no versions."""
    return [Path(export_dir), *export_versions(export_dir)][-1]


def refuse_other_manifest(folder: Path, kind: str | None) -> None:
    """For stages that add to a folder, and would overwrite or spoil only another's manifest."""
    manifest = _parse_manifest(folder)
    is_ours = manifest is not None and manifest.kind == kind
    if folder.is_file() or ((folder / MANIFEST_FILE).exists() and not is_ours):
        raise _foreign_folder_error(folder, kind or "export")


def is_current(folder: Path, kind: str, expected_fingerprint: str) -> bool:
    """Whether a folder already holds, whole, the result that has this fingerprint."""
    try:
        matches = read_manifest(folder, kind).fingerprint == expected_fingerprint
        return matches and bool(read_manifest(folder, kind, verify=True))
    except UserError:
        return False


def _parse_manifest(folder: Path) -> Manifest | None:
    try:
        fields = json.loads((folder / MANIFEST_FILE).read_bytes())
        if fields["format_version"] > FORMAT_VERSION:
            raise UserError(f"{folder} was written by a newer amzn_match. Upgrade to open it.")
        return Manifest(**fields)
    except (OSError, ValueError, TypeError, KeyError):
        return None


def fingerprint(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False) + "\n")


def write_text(path: Path, text: str) -> None:
    """Replaces a file in one step, so that no reader sees half of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = _beside(path, "partial")
    try:
        partial.write_text(text, encoding="utf-8")
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keeps a second run out of a folder. The system frees the lock if this one is killed."""
    folder = folder.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    path = _beside(folder, "lock")
    try:
        lock = filelock.FileLock(path).acquire(blocking=False)
    except filelock.Timeout:
        raise UserError(
            f"Another run is writing to {folder}. Wait for it, or choose another folder."
        ) from None
    with lock:
        try:
            yield
        finally:
            path.unlink(missing_ok=True)


@contextlib.contextmanager
def replacing(folder: Path, kind: str) -> Iterator[Path]:
    """Yields an empty folder, which takes the place of `folder` if the block succeeds.

    Files that the user added to an earlier result move over to the new one.
    """
    folder = folder.resolve()
    partial, previous = _beside(folder, "partial"), _beside(folder, "previous")
    with locked(folder):
        if previous.exists() and not folder.exists():
            previous.rename(folder)  # A run was killed between the two renames below.
        ours = _own_entries(folder, kind)
        for leftover in (partial, previous):
            shutil.rmtree(leftover, ignore_errors=True)
        partial.mkdir()
        try:
            yield partial
            if folder.exists():
                _copy_added_entries(folder, ours, partial)
                folder.rename(previous)
            partial.rename(folder)
            shutil.rmtree(previous, ignore_errors=True)
        finally:
            shutil.rmtree(partial, ignore_errors=True)


def _own_entries(folder: Path, kind: str) -> set[str]:
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return set()
    manifest = _parse_manifest(folder)
    if manifest is None or manifest.kind != kind:
        raise _foreign_folder_error(folder, kind)
    return {MANIFEST_FILE} | {name.split("/")[0] for name in manifest.files}


def _copy_added_entries(folder: Path, ours: set[str], target: Path) -> None:
    for entry in folder.iterdir():
        if entry.name in ours:
            continue
        if (target / entry.name).exists():
            raise UserError(f"{entry} would be overwritten. Move it, and run again.")
        if entry.is_dir() and not entry.is_symlink():
            shutil.copytree(entry, target / entry.name, symlinks=True)
        else:
            shutil.copy2(entry, target / entry.name, follow_symlinks=False)


def _foreign_folder_error(folder: Path, kind: str) -> UserError:
    return UserError(
        f"{folder} holds files that `amzn-match {_MADE_BY[kind]}` did not write. "
        "Choose a new or empty folder."
    )


def _beside(path: Path, suffix: str) -> Path:
    return path.with_name(f".{path.name}.{suffix}")
