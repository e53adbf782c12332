"""Single files: their digests, and writes that survive a crash."""

import hashlib
import json
import os
import shutil
from pathlib import Path
from typing import Any, BinaryIO

import xxhash

PathLike = str | os.PathLike[str]


def content_digest(file: BinaryIO) -> str:
    return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()  # type: ignore[call-overload]


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False) + "\n")


def write_text(path: Path, text: str) -> None:
    """Replaces a file in one step, so that neither a reader nor a power cut leaves half of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        partial.write_text(text, encoding="utf-8")
        if path.exists():
            shutil.copymode(path, partial)
        rename_durably(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def rename_durably(source: Path, target: Path) -> None:
    """Renames a file or a folder once all of it is on the disk, and waits for the new name too."""
    for path in [*source.rglob("*"), source]:
        _flush(path)
    source.replace(target)
    _flush(target.parent)


def link_or_copy(source: PathLike, target: PathLike) -> None:
    try:
        os.link(source, target)
    except OSError:  # Not every disk has hard links.
        shutil.copyfile(source, target)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
