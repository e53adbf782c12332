"""Texts to words and vectors, with an exported model."""

from collections.abc import Callable
from pathlib import Path
from typing import Protocol

import numpy as np
import pyarrow as pa
import tensorflow as tf

from amzn_match.features.text import as_tensor, map_chunks, normalize_all
from amzn_match.schema import Tower


class Encoder(Protocol):
    def normalize(self, texts: pa.Array) -> pa.Array: ...

    def knows(self, words: pa.Array) -> np.ndarray: ...

    def embed(self, normalized: pa.Array, tower: Tower) -> np.ndarray: ...

    def encode(self, texts: pa.Array, tower: Tower) -> np.ndarray:
        return self.embed(self.normalize(texts), tower)


class SavedEncoder:
    """Runs the SavedModel's own tokenizer, so an index keeps reading text as it was built to."""

    def __init__(self, folder: Path) -> None:
        self._model = tf.saved_model.load(str(folder))
        # Calling a concrete function skips the search for one that fits the arguments.
        self._normalize, self._knows, *self._towers = (
            getattr(self._model, name).concrete_functions[0]
            for name in ("normalize", "knows", "embed_queries", "embed_products")
        )

    def normalize(self, texts: pa.Array) -> pa.Array:
        return normalize_all(texts, self._normalize)

    def knows(self, words: pa.Array) -> np.ndarray:
        return np.asarray(self._knows(as_tensor(words)))

    def embed(self, normalized: pa.Array, tower: Tower) -> np.ndarray:
        return _fill(self._towers[tower], normalized)

    def encode(self, texts: pa.Array, tower: Tower) -> np.ndarray:
        return _fill(lambda chunk: self._towers[tower](self._normalize(chunk)), texts)


def _fill(embed: Callable[[tf.Tensor], tf.Tensor], texts: pa.Array) -> np.ndarray:
    vectors, filled = None, 0
    for part in map_chunks(lambda chunk: np.asarray(memoryview(embed(as_tensor(chunk)))), texts):
        if vectors is None:
            vectors = np.empty((len(texts), part.shape[1]), np.float32)
        vectors[filled : filled + len(part)] = part
        filled += len(part)
    return np.asarray(vectors)
