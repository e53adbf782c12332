"""Texts to words and vectors, with an exported model."""

from pathlib import Path
from typing import Protocol

import numpy as np
import pyarrow as pa
import tensorflow as tf

from amzn_match.errors import UserError
from amzn_match.features.text import as_tensor, map_chunks, normalize_all
from amzn_match.schema import Tower


class Encoder(Protocol):
    def normalize(self, texts: pa.Array) -> pa.Array: ...

    def knows(self, words: pa.Array) -> np.ndarray: ...

    def embed(self, normalized: pa.Array, tower: Tower) -> np.ndarray: ...


class SavedEncoder:
    """Runs the SavedModel's own tokenizer, so an index keeps reading text as it was built to."""

    def __init__(self, folder: Path) -> None:
        try:
            self._model = tf.saved_model.load(str(folder))
        except (OSError, tf.errors.OpError):
            raise UserError(f"The SavedModel in {folder} is damaged. Export it again.") from None

    def normalize(self, texts: pa.Array) -> pa.Array:
        return normalize_all(texts, self._model.normalize)

    def knows(self, words: pa.Array) -> np.ndarray:
        return np.asarray(self._model.knows(as_tensor(words)))

    def embed(self, normalized: pa.Array, tower: Tower) -> np.ndarray:
        embed = self._model.embed_queries if tower == Tower.QUERY else self._model.embed_products
        vectors, filled = None, 0
        for part in map_chunks(lambda chunk: embed(as_tensor(chunk)).numpy(), normalized):
            if vectors is None:
                vectors = np.empty((len(normalized), part.shape[1]), np.float32)
            vectors[filled : filled + len(part)] = part
            filled += len(part)
        return np.asarray(vectors)
