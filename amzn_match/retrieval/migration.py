"""Opens an index of format 2, whose model only TensorFlow can read."""

import contextlib
import importlib.util
import logging
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from amzn_match.artifacts import PathLike, read_manifest
from amzn_match.artifacts.index_versions import live_version
from amzn_match.artifacts.manifest import FORMAT_VERSION
from amzn_match.errors import UserError

_log = logging.getLogger(__name__)


@contextlib.contextmanager
def in_current_format(index_dir: PathLike) -> Iterator[Path]:
    """Yields the live version, or a temporary copy of it that another process has converted."""
    version = live_version(index_dir)
    if read_manifest(version, "index").format_version == FORMAT_VERSION:
        yield version
        return
    remedy = f"`amzn-match migrate --index_dir={index_dir}`"
    if not importlib.util.find_spec("tensorflow"):
        raise UserError(f"{index_dir} is from version 0.2.0. With the full install, run {remedy}.")
    _log.warning("Converting a copy of %s. To do so once and for all, run %s.", index_dir, remedy)
    with tempfile.TemporaryDirectory(prefix="amzn_match-") as folder:
        flags = [f"--index_dir={version}", f"--output_dir={folder}"]
        result = subprocess.run(
            [sys.executable, "-m", "amzn_match.migrate", *flags],
            capture_output=True,
            text=True,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        )
        if result.returncode:
            raise UserError(result.stderr.strip().removeprefix("Error: ")[-1000:])
        yield live_version(folder)
