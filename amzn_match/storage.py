"""The user's files and the job's scratch files, on any of Beam's file systems."""

import contextlib
import glob
import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, BinaryIO

from amzn_match.artifacts import content_digest
from amzn_match.errors import UserError

_UNCOMPRESSED = "uncompressed"


def _file_systems() -> Any:
    """Beam takes a second to import, which only a URL is worth."""
    from apache_beam.io.filesystems import FileSystems

    return FileSystems


def is_url(path: str) -> bool:
    return bool(re.match(r"[a-zA-Z][-a-zA-Z0-9+.]*://", path))


def expand(patterns: Iterable[str | os.PathLike[str]]) -> list[str]:
    """The files that these paths, URLs and globs name, each once."""
    files: dict[str, str] = {}
    for pattern in map(os.path.expanduser, patterns):
        if not (matches := match(pattern)):
            raise UserError(f"No file matches {pattern}. Give a file, or a glob like 'logs/*.csv'.")
        files.update({path if is_url(path) else os.path.realpath(path): path for path in matches})
    return list(files.values())


def match(pattern: str) -> list[str]:
    if is_url(pattern):
        check_scheme(pattern)
        return sorted(file.path for file in _file_systems().match([pattern])[0].metadata_list)
    # Unlike a shell, Beam would take hidden files, and miss logs/a.csv under logs/**/*.csv.
    matches = [pattern] if os.path.exists(pattern) else glob.glob(pattern, recursive=True)
    return sorted(filter(os.path.isfile, matches))


def list_folder(folder: str, pattern: str) -> list[str]:
    paths = match(f"{glob.escape(folder)}/{pattern}")
    return [path.rpartition("/")[2] for path in paths]


def check_scheme(url: str) -> None:
    try:
        _file_systems().get_filesystem(url)
    except ValueError:
        raise UserError(
            f"Beam has no file system for {url}. Install its extra, such as apache-beam[gcp]."
        ) from None


def absolute(path: str) -> str:
    """The name by which a worker in another folder finds the file."""
    return path if is_url(path) else os.path.abspath(path)


def open_file(path: str) -> BinaryIO:
    if is_url(path):
        return _file_systems().open(path, compression_type=_UNCOMPRESSED)
    return open(path, "rb")


def size(path: str) -> int:
    with open_file(path) as file:
        return file.seek(0, os.SEEK_END)


def saved_at(paths: Iterable[str]) -> float:
    """When the oldest of these files was written, in seconds since 1970."""
    return min(
        _file_systems().last_updated(path) if is_url(path) else os.path.getmtime(path)
        for path in paths
    )


def digests(paths: Iterable[str]) -> list[str]:
    with ThreadPoolExecutor() as pool:
        return list(pool.map(digest, paths))


def digest(path: str) -> str:
    """Changes with the content. An object store knows its own, which saves the download."""
    if is_url(path):
        return _file_systems().checksum(path)
    with open_file(path) as file:
        return content_digest(file)


@contextlib.contextmanager
def creating(path: str) -> Iterator[BinaryIO]:
    """The file appears whole, also while a runner's second try of the task writes it too."""
    partial = f"{path}.{uuid.uuid4().hex}.partial"
    with _file_systems().create(partial, compression_type=_UNCOMPRESSED) as file:
        yield file
    _file_systems().rename([partial], [path])


def move_here(path: str, target: Path) -> None:
    if not is_url(path):
        shutil.move(path, target)
        return
    with open_file(path) as source, open(target, "wb") as copy:
        shutil.copyfileobj(source, copy)


def delete_folder(folder: str) -> None:
    if not is_url(folder):
        shutil.rmtree(folder, ignore_errors=True)
    elif files := match(f"{folder}/**"):
        _file_systems().delete(files)
