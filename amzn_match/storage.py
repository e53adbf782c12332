"""The user's files and the job's scratch files, on any of Beam's file systems."""

import contextlib
import glob
import io
import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, BinaryIO

from amzn_match.artifacts import content_digest
from amzn_match.errors import UserError

_UNCOMPRESSED = "uncompressed"
_READ_AHEAD_BYTES, _COPY_BYTES = 1 << 20, 16 << 20


def _file_systems() -> Any:
    """Beam takes a second to import, which only a URL is worth."""
    from apache_beam.io.filesystems import FileSystems

    return FileSystems


def configure(beam_options: Sequence[str]) -> None:
    """Gives the file systems their options, such as --s3_endpoint_url."""
    from apache_beam.options.pipeline_options import PipelineOptions

    _file_systems().set_options(PipelineOptions(list(beam_options)))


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


def sizes(url: str) -> dict[str, int]:
    """The files directly within a URL's folder, by name."""
    check_scheme(url)
    files = _file_systems().match([f"{url}/*"])[0].metadata_list
    return {file.path.rpartition("/")[2]: file.size_in_bytes for file in files}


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
    if not is_url(path):
        return open(path, "rb")
    file = _file_systems().open(path, compression_type=_UNCOMPRESSED)
    # Beam would fetch 16 MB for the first byte, and for the first after each seek.
    is_buffered = isinstance(file, io.BufferedReader)
    return io.BufferedReader(file.detach(), _READ_AHEAD_BYTES) if is_buffered else file


def create(path: str) -> BinaryIO:
    return _file_systems().create(path, compression_type=_UNCOMPRESSED)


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
    with create(partial) as file:
        yield file
    _file_systems().rename([partial], [path])


def copy(source: str, target: str) -> None:
    with open_file(source) as file, create(target) as copied:
        shutil.copyfileobj(file, copied, _COPY_BYTES)


def move_here(path: str, target: Path) -> None:
    if is_url(path):
        copy(path, str(target))
    else:
        shutil.move(path, target)


def delete(urls: list[str]) -> None:
    if urls:
        _file_systems().delete(urls)


def delete_folder(folder: str) -> None:
    if is_url(folder):
        delete(match(f"{folder}/**"))
    else:
        shutil.rmtree(folder, ignore_errors=True)
