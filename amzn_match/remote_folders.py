"""Lets a stage's folder be in a bucket. The stage itself works on a local copy."""

import contextlib
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from amzn_match import artifacts, storage
from amzn_match.artifacts import MANIFEST_FILE, Manifest
from amzn_match.artifacts.manifest import parse_manifest
from amzn_match.errors import UserError


@contextlib.contextmanager
def downloaded(url: str, beam_options: Sequence[str] = ()) -> Iterator[Path]:
    """Yields a temporary copy."""
    url = url.rstrip("/")
    storage.configure(beam_options)
    with tempfile.TemporaryDirectory() as copy:
        if not (manifest := _fetch_manifest(url, Path(copy))):
            raise UserError(f"{url} is not a finished folder of amzn_match's. Check the URL.")
        for name in manifest.files:
            storage.copy(f"{url}/{name}", str(Path(copy) / Path(name).name))
        yield Path(copy)


def is_current(folder: str, kind: str, fingerprint: str) -> bool:
    if not storage.is_url(folder):
        return artifacts.is_current(Path(folder), kind, fingerprint)
    manifest = _own_manifest(folder, kind)
    if not manifest or manifest.fingerprint != fingerprint:
        return False
    return manifest.files.items() <= storage.sizes(folder).items()


@contextlib.contextmanager
def replacing(folder: str, kind: str) -> Iterator[Path]:
    """`artifacts.replacing`, or its like for a bucket, where the manifest is written last.

    A bucket has no lock, so two runs must not write to the same URL at once.
    """
    if not storage.is_url(folder):
        with artifacts.replacing(Path(folder), kind) as local:
            yield local
        return
    earlier = _own_manifest(folder, kind)
    with tempfile.TemporaryDirectory() as temporary:
        yield (local := Path(temporary))
        new = [path.name for path in local.iterdir() if path.name != MANIFEST_FILE]
        ours, present = set(earlier.files if earlier else ()), storage.sizes(folder).keys()
        if foreign := (present - ours).intersection(new):
            raise UserError(f"{folder}/{min(foreign)} would be overwritten. Move it first.")
        # This one claims the files of both runs, so that a stopped upload can be repeated.
        claim = Manifest(kind, "", {}, {}, dict.fromkeys([*ours, *new], -1))
        with tempfile.TemporaryDirectory() as other:
            claim.save(Path(other))
            storage.copy(f"{other}/{MANIFEST_FILE}", f"{folder}/{MANIFEST_FILE}")
        storage.delete([f"{folder}/{name}" for name in (ours & present).difference(new)])
        for name in (*new, MANIFEST_FILE):
            storage.copy(str(local / name), f"{folder}/{name}")


def _own_manifest(url: str, kind: str) -> Manifest | None:
    with tempfile.TemporaryDirectory() as copy:
        manifest = _fetch_manifest(url, Path(copy))
    if (manifest.kind != kind) if manifest else storage.sizes(url):
        raise UserError(f"{url} holds other files. Choose a new or empty folder.")
    return manifest


def _fetch_manifest(url: str, target: Path) -> Manifest | None:
    if storage.match(f"{url}/{MANIFEST_FILE}"):
        storage.copy(f"{url}/{MANIFEST_FILE}", str(target / MANIFEST_FILE))
    return parse_manifest(target)
