"""Finds the teacher's files: in a folder, among earlier downloads, or on huggingface.co."""

import logging
import re
from pathlib import Path
from typing import NamedTuple

import huggingface_hub as hub
from huggingface_hub import errors

from amzn_match.errors import UserError

# all-MiniLM-L6-v2 of sentence-transformers (Apache-2.0), as ONNX with 8-bit weights.
DEFAULT_NAME = "Xenova/all-MiniLM-L6-v2"
_DEFAULT_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
_MODEL_FILES = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_TOKENIZER_FILE = "tokenizer.json"
_TIMEOUT_SECONDS = 5
_log = logging.getLogger(__name__)


class TeacherFiles(NamedTuple):
    model: Path
    tokenizer: Path


def find_teacher(name: str) -> TeacherFiles | None:
    """Takes a folder, `OWNER/MODEL` or `OWNER/MODEL@REVISION`. None if it cannot be downloaded."""
    if (folder := Path(name)).is_dir():
        return _in_folder(folder)
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*(@[\w.-]+)?", name):
        raise UserError(f"--teacher={name} is no folder, and no name such as {DEFAULT_NAME}.")
    repository, _, revision = name.partition("@")
    revision = revision or (_DEFAULT_REVISION if repository == DEFAULT_NAME else "main")
    for file in _MODEL_FILES:
        paths = [
            hub.try_to_load_from_cache(repository, each, revision=revision)
            for each in (file, _TOKENIZER_FILE)
        ]
        if all(isinstance(path, str) for path in paths):
            return TeacherFiles(*map(Path, paths))
    try:
        return _download(repository, revision)
    except UserError:
        if name == DEFAULT_NAME:  # Nobody asked for it, so a mirror may lack it.
            return None
        raise
    except Exception as error:  # Each release of the hub's client has other kinds of these.
        _log.debug("The download failed.", exc_info=error)
        return None


def _in_folder(folder: Path) -> TeacherFiles:
    model = next((folder / file for file in _MODEL_FILES if (folder / file).is_file()), None)
    if not (model and (folder / _TOKENIZER_FILE).is_file()):
        raise _incomplete(str(folder))
    return TeacherFiles(model, folder / _TOKENIZER_FILE)


def _download(repository: str, revision: str) -> TeacherFiles:
    def is_there(file: str) -> bool:
        """Asks once and briefly, where a download would wait and retry."""
        url = hub.hf_hub_url(repository, file, revision=revision)
        try:
            return bool(hub.get_hf_file_metadata(url, timeout=_TIMEOUT_SECONDS))
        except errors.HfHubHTTPError as error:
            if error.response.status_code in (401, 403, 404):
                return False
            raise

    if not (model := is_there(_TOKENIZER_FILE) and next(filter(is_there, _MODEL_FILES), None)):
        raise _incomplete(f"{repository} on huggingface.co")
    _log.info("Downloading the teacher %s, once.", repository)
    paths = (
        hub.hf_hub_download(repository, file, revision=revision)
        for file in (model, _TOKENIZER_FILE)
    )
    return TeacherFiles(*map(Path, paths))


def _incomplete(place: str) -> UserError:
    return UserError(
        f"The teacher {place} needs {_TOKENIZER_FILE} and one of {', '.join(_MODEL_FILES)}. Check "
        "--teacher, or pass --teacher=none."
    )
