"""A folder of numbered exports, which TensorFlow Serving can follow."""

from pathlib import Path

from amzn_match.artifacts.files import PathLike, rename_durably
from amzn_match.artifacts.folders import delete_result, remove_empty_folders
from amzn_match.artifacts.manifest import Manifest, fingerprint, parse_manifest


def export_versions(export_dir: PathLike) -> list[Path]:
    numbered = (path for path in Path(export_dir).glob("[0-9]*") if path.name.isdecimal())
    return sorted(numbered, key=lambda path: int(path.name))


def latest_export(export_dir: PathLike) -> Path:
    """The highest version in a folder, or the folder itself if it holds no versions."""
    return [Path(export_dir), *export_versions(export_dir)][-1]


def add_export(export_dir: Path, staged: Path, keep: int) -> Path:
    """Gives a finished export the next number, and deletes all but the latest `keep`."""
    earlier = export_versions(export_dir)
    version = export_dir / str(int(earlier[-1].name) + 1 if earlier else 1)
    rename_durably(staged, version)
    for old in [*earlier, version][:-keep]:
        if (manifest := parse_manifest(old)) and manifest.kind == "export":
            delete_result(old)
            remove_empty_folders(old)
    return version


def weights_digest(manifest: Manifest) -> str:
    """Tells models apart by their stored weights, in an export or in an index's copy of it."""
    return fingerprint([d for name, d in manifest.digests.items() if "variables.data" in name])
