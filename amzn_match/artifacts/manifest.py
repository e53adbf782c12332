"""What a folder holds and was made from, and the check that it is whole."""

import contextlib
import dataclasses
import hashlib
import json
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from amzn_match.artifacts.files import PathLike, content_digest, write_json
from amzn_match.errors import UserError

FORMAT_VERSION, OLDEST_FORMAT_VERSION = 3, 2
MANIFEST_FILE = "manifest.json"
MADE_BY = {
    "data": "preprocess",
    "checkpoint": "train",
    "model": "train",
    "export": "export",
    "index": "index",
    "vectors": "vectors",
}


@dataclasses.dataclass(frozen=True)
class Manifest:
    kind: str
    fingerprint: str
    """A digest of the inputs and settings. A stage whose fingerprint is unchanged is skipped."""
    settings: dict[str, Any]
    """The settings of this stage and of all earlier ones."""
    facts: dict[str, Any]
    """What this stage and the earlier ones measured or chose."""
    files: dict[str, int] = dataclasses.field(default_factory=dict)
    """The size of each file, to notice a folder that was copied in part."""
    digests: dict[str, str] = dataclasses.field(default_factory=dict)
    """A hash of each file, to notice one that was altered."""
    format_version: int = FORMAT_VERSION
    seal: str = ""
    """A digest of the other fields, to notice a manifest that was edited."""

    def sealed(self) -> Manifest:
        return dataclasses.replace(self, seal=fingerprint(dataclasses.asdict(self) | {"seal": ""}))

    def derive(self, kind: str, fingerprint: str, **facts: Any) -> Manifest:
        """The manifest of a later stage that adds no settings."""
        return Manifest(kind, fingerprint, self.settings, self.facts | facts)

    def write(self, folder: Path, files: Iterable[Path]) -> None:
        """Saves the manifest with the sizes and digests of these files."""
        sizes = {
            path.relative_to(folder).as_posix(): path.stat().st_size
            for path in sorted(files)
            if path.is_file()
        }
        dataclasses.replace(self, files=sizes, digests=_digests(folder, sizes)).save(folder)

    def save(self, folder: Path) -> None:
        write_json(folder / MANIFEST_FILE, dataclasses.asdict(self.sealed()))


def _digests(folder: Path, names: Iterable[str]) -> dict[str, str]:
    def digest(name: str) -> tuple[str, str]:
        with open(folder / name, "rb") as file:
            return name, content_digest(file)

    with ThreadPoolExecutor() as pool:
        return dict(pool.map(digest, names))


def fingerprint(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def parse_manifest(folder: Path) -> Manifest | None:
    """The folder's manifest, unchecked, or None if it has none of ours."""
    try:
        fields = json.loads((folder / MANIFEST_FILE).read_bytes())
        if fields["format_version"] > FORMAT_VERSION:
            raise UserError(f"{folder} was written by a newer amzn_match. Upgrade to open it.")
        return Manifest(**fields)
    except FileNotFoundError, NotADirectoryError, ValueError, TypeError, KeyError:
        return None


def read_manifest(folder: PathLike, kind: str, verify: bool = False) -> Manifest:
    """Checks that the folder is whole and of this kind. With `verify`, it reads every byte."""
    folder = Path(folder)
    remedy = f"Run `amzn-match {MADE_BY[kind]}` to make it."
    manifest = parse_manifest(folder)
    if manifest is None:
        remedy = f"Did you mean {folder / kind}?" if (folder / kind).is_dir() else remedy
        raise UserError(f"{folder} is not a finished {kind} folder. {remedy}")
    if manifest.kind != kind:
        raise UserError(f"{folder} holds the {manifest.kind}, not the {kind}. Check --{kind}_dir.")
    if manifest.format_version < OLDEST_FORMAT_VERSION:
        raise UserError(f"{folder} was written before version 0.2.0. Run `amzn-match fit` again.")
    if manifest != manifest.sealed():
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
    """For a block that reads a folder: it gets one verified version, or an error.

    Every byte has been checked, so the block's own failure, such as a lack of memory, is never
    put down to damage.
    """
    manifest = read_manifest(folder, kind, verify=True)
    try:
        yield manifest
    finally:
        if parse_manifest(folder) != manifest:
            raise UserError(f"{folder} was replaced while it was being read. Try again.")


def is_current(folder: Path, kind: str, expected_fingerprint: str) -> bool:
    """Whether a folder already holds, whole, the result that has this fingerprint."""
    try:
        matches = read_manifest(folder, kind).fingerprint == expected_fingerprint
        return matches and bool(read_manifest(folder, kind, verify=True))
    except UserError:
        return False
