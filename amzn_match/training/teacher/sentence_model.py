"""Runs the teacher on ONNX Runtime, and keeps its vectors for the next training."""

import logging
import os
import zipfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
import tokenizers

from amzn_match.artifacts.files import content_digest, rename_durably
from amzn_match.errors import UserError
from amzn_match.hashing import hash_texts
from amzn_match.training.teacher.source import TeacherFiles

CACHE_FILE = "teacher-cache.npz"
_MAX_TOKENS, _TOKENS_AT_ONCE = 32, 512
_WORD_MARKS = ("▁", "Ġ")
_log = logging.getLogger(__name__)


class SentenceModel:
    """A text's vector is the mean of its tokens' last hidden states, at unit length."""

    def __init__(self, files: TeacherFiles) -> None:
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # Whole batches fill the cores better.
        try:
            self._session = onnxruntime.InferenceSession(
                files.model, options, ["CPUExecutionProvider"]
            )
            self._tokenizer = tokenizers.Tokenizer.from_file(str(files.tokenizer))
            self._tokenizer.no_padding()
            self._tokenizer.enable_truncation(_MAX_TOKENS)
            self.width: int = self._run(np.zeros((1, 1), np.int64)).shape[1]
        except Exception as error:  # Both libraries raise plain exceptions.
            raise UserError(
                f"The teacher in {files.tokenizer.parent} does not run: {str(error)[:200]} Check "
                "--teacher, or pass --teacher=none."
            ) from None
        with open(files.model, "rb") as file:
            self._digest = content_digest(file)

    def words(self) -> list[str]:
        """The tokens of its vocabulary that are whole words, in its own order."""
        vocabulary = self._tokenizer.get_vocab()
        tokens = sorted(vocabulary, key=vocabulary.__getitem__)
        marked = [token[1:] for token in tokens if token.startswith(_WORD_MARKS)]
        return [token for token in (marked if len(marked) > 1000 else tokens) if token.isalpha()]

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        """[texts, width]. A batch has texts of one length, so that nothing is padded."""
        tokens = [each.ids for each in self._tokenizer.encode_batch_fast(list(texts))]
        lengths, batches = np.array(list(map(len, tokens)), int), []
        for length in np.unique(lengths[lengths > 0]):
            rows, size = np.flatnonzero(lengths == length), _TOKENS_AT_ONCE // length
            batches += np.split(rows, range(size, len(rows), size))
        vectors = np.zeros((len(texts), self.width), np.float32)

        def fill(rows: np.ndarray) -> None:
            vectors[rows] = self._run(np.array([tokens[row] for row in rows], np.int64))

        with ThreadPoolExecutor(os.cpu_count()) as executor:
            list(executor.map(fill, batches))
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)

    def encode_with_cache(self, texts: Sequence[str], folders: Sequence[Path]) -> np.ndarray:
        """Reuses what any of the folders has cached, and leaves these vectors in the first."""
        keys = hash_texts(self._digest + text for text in texts)
        vectors, is_new = np.zeros((len(texts), self.width), np.float16), np.ones(len(texts), bool)
        for folder in folders:
            cached_keys, cached = _read_cache(folder / CACHE_FILE)
            if (is_cached := is_new & np.isin(keys, cached_keys)).any():
                vectors[is_cached] = cached[cached_keys.searchsorted(keys[is_cached])]
                is_new &= ~is_cached
        new = np.flatnonzero(is_new).tolist()
        _log.info("The teacher reads %s of %s texts.", f"{len(new):,}", f"{len(texts):,}")
        vectors[new] = self.encode([texts[row] for row in new])
        partial, order = folders[0] / f"partial-{CACHE_FILE}", np.argsort(keys)
        np.savez(partial, keys=keys[order], vectors=vectors[order])
        rename_durably(partial, folders[0] / CACHE_FILE)
        return vectors.astype(np.float32)

    def _run(self, tokens: np.ndarray) -> np.ndarray:
        known = {
            "input_ids": tokens,
            "attention_mask": 0 * tokens + 1,
            "token_type_ids": 0 * tokens,
        }
        inputs = {each.name: known[each.name] for each in self._session.get_inputs()}
        states = self._session.run(None, inputs)[0]
        return states.mean(axis=1) if states.ndim == 3 else states


def _read_cache(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Sorted keys, and their vectors. A damaged cache is an empty one."""
    try:
        with np.load(path) as stored:
            return stored["keys"], stored["vectors"]
    except OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile:
        return np.zeros(0, np.uint64), np.zeros(0)
