"""The models of an index folder's other versions, for an engine that still has their vectors."""

import shutil
import tempfile
import threading
from pathlib import Path

from amzn_match.artifacts import reading
from amzn_match.artifacts.index_versions import version_with_model
from amzn_match.retrieval.index import MODEL_FOLDER
from amzn_match.retrieval.migration import in_current_format
from amzn_match.retrieval.stores.encoder import Encoder

_MODELS_KEPT = 2


class EarlierModels:
    def __init__(self, folder: Path, private_dir: Path) -> None:
        self._folder, self._private_dir, self._lock = folder, private_dir, threading.Lock()
        self._loaded: dict[str, Encoder] = {}

    def find(self, fingerprint: str) -> Encoder | None:
        """It is loaded when it is first asked for, and stays although its version may go."""
        with self._lock:
            if fingerprint not in self._loaded:
                if not (version := version_with_model(self._folder, fingerprint)):
                    return None
                self._loaded[fingerprint] = self._load(version)
                self._loaded = dict(list(self._loaded.items())[-_MODELS_KEPT:])
            return self._loaded[fingerprint]

    def _load(self, version: Path) -> Encoder:
        """From a copy, whose mapped files outlive it, and which nobody can overwrite."""
        with (
            in_current_format(version) as folder,
            reading(folder, "index"),
            tempfile.TemporaryDirectory(dir=self._private_dir) as copy,
        ):
            return Encoder.load(shutil.copytree(folder / MODEL_FOLDER, Path(copy) / MODEL_FOLDER))
