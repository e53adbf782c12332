"""An index folder: a few whole versions, and one manifest that says which of them is live.

    index/manifest.json          the live version's manifest, with the list of versions
    index/versions/7-FINGERPRINT the live version
    index/versions/6-FINGERPRINT the one that `rollback` puts back
    index/changes.sqlite         changes of price and stock, which every version is read with

Replacing that manifest is the only step that a reader can see. In format 2, the folder itself is
the one version.
"""

import dataclasses
import itertools
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from amzn_match.artifacts.files import PathLike, link_or_copy, rename_durably
from amzn_match.artifacts.folders import delete_files, locked, own_manifest
from amzn_match.artifacts.manifest import (
    FORMAT_VERSION,
    MANIFEST_FILE,
    Manifest,
    parse_manifest,
    read_manifest,
)
from amzn_match.errors import UserError

_VERSIONS = "versions"
_NAME = re.compile(r"(\d+)-[0-9a-f]{16}")


def live_version(index_dir: PathLike) -> Path:
    """The folder that holds the live index's files."""
    names = read_manifest(index_dir, "index").facts.get(_VERSIONS)
    return Path(index_dir) / _VERSIONS / names[0] if names else Path(index_dir)


def refuse_other_content(index_dir: Path) -> Manifest | None:
    """The manifest in place, unchecked. A first run that was killed may have left a version."""
    stored = list((index_dir / _VERSIONS).glob("*"))
    is_ours = all(_NAME.fullmatch(path.name) for path in stored)
    return own_manifest(index_dir, "index", [_VERSIONS] if is_ours else [])


def publish(index_dir: Path, staged: Path, keep: int) -> None:
    """Makes a finished index the live one of a locked folder, and keeps `keep` versions in all."""
    in_place = refuse_other_content(index_dir)
    earlier = in_place.facts.get(_VERSIONS, []) if in_place else []
    loose_files = list(in_place.files) if in_place and not earlier else []
    (index_dir / _VERSIONS).mkdir(exist_ok=True)
    if loose_files:
        earlier = _keep_as_version(index_dir, loose_files)
    version = _next_version(index_dir, read_manifest(staged, "index"))
    rename_durably(staged, version)
    kept = [version.name, *earlier][:keep]
    _point_to(index_dir, kept)
    delete_files(index_dir, loose_files)
    # However many updates follow a retrain, an engine may still need the model before it.
    previous = (
        p for p in _stored_versions(index_dir) if keep > 1 and _model_of(p) != _model_of(version)
    )
    kept += [path.name for path in itertools.islice(previous, 1)]
    for path in _stored_versions(index_dir):
        if path.name not in kept:
            shutil.rmtree(path)


def version_with_model(index_dir: Path, model_fingerprint: str) -> Path | None:
    return next((p for p in _stored_versions(index_dir) if _model_of(p) == model_fingerprint), None)


def _model_of(version: Path) -> str | None:
    manifest = parse_manifest(version)
    return manifest.facts.get("model_fingerprint") if manifest else None


def roll_back(index_dir: Path) -> tuple[Manifest, Manifest]:
    """Makes the previous version live. Returns the manifests before and after."""
    with locked(index_dir):
        # Not checked, since a damaged live version is one reason to roll back.
        live = refuse_other_content(index_dir) or read_manifest(index_dir, "index")
        if not (earlier := live.facts.get(_VERSIONS, [])[1:]):
            raise UserError(f"{index_dir} has no earlier version to go back to.")
        previous = read_manifest(index_dir / _VERSIONS / earlier[0], "index", verify=True)
        _point_to(index_dir, earlier)
    return live, previous


def _point_to(index_dir: Path, names: Sequence[str]) -> None:
    folder = f"{_VERSIONS}/{names[0]}"
    manifest = read_manifest(index_dir / folder, "index")
    dataclasses.replace(
        manifest,
        facts=manifest.facts | {_VERSIONS: list(names)},
        files={f"{folder}/{name}": size for name, size in manifest.files.items()},
        digests={f"{folder}/{name}": digest for name, digest in manifest.digests.items()},
        format_version=FORMAT_VERSION,
    ).save(index_dir)


def _keep_as_version(index_dir: Path, files: Sequence[str]) -> list[str]:
    """Links the files of an index of format 2 into a version, unless it is damaged."""
    try:
        version = _next_version(index_dir, read_manifest(index_dir, "index"))
    except UserError:
        return []
    for name in files:
        (version / name).parent.mkdir(parents=True, exist_ok=True)
        link_or_copy(index_dir / name, version / name)
    shutil.copyfile(index_dir / MANIFEST_FILE, version / MANIFEST_FILE)
    return [version.name]


def _next_version(index_dir: Path, manifest: Manifest) -> Path:
    numbers = map(_number, _stored_versions(index_dir))
    return index_dir / _VERSIONS / f"{max(numbers, default=0) + 1}-{manifest.fingerprint}"


def _stored_versions(index_dir: Path) -> list[Path]:
    """The newest first."""
    paths = (path for path in (index_dir / _VERSIONS).glob("*") if _NAME.fullmatch(path.name))
    return sorted(paths, key=_number, reverse=True)


def _number(version: Path) -> int:
    return int(version.name.partition("-")[0])
