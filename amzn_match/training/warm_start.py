"""Starts training from an earlier model, whose vocabulary may differ."""

import dataclasses
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import tensorflow as tf

from amzn_match import artifacts
from amzn_match.config import ModelSettings
from amzn_match.errors import UserError
from amzn_match.model.towers import Part
from amzn_match.text.vocabulary import Vocabulary
from amzn_match.training import checkpoints

_ROWS_AT_ONCE = 1 << 14


class WarmStart:
    def __init__(self, model_dir: artifacts.PathLike) -> None:
        self.folder = Path(model_dir)
        self.manifest = artifacts.read_manifest(model_dir, "model")

    def settings(self, model: ModelSettings) -> ModelSettings:
        """The earlier width, which the plan might otherwise change as the catalogue grows."""
        width = self.manifest.facts["plan"]["embedding_dim"]
        if model.embedding_dim not in (None, width):
            raise UserError(f"{self.folder} is {width} wide. Drop --embedding_dim or --warm_start.")
        return dataclasses.replace(model, embedding_dim=width)

    def fill(self, parts: Iterable[Part], vocabulary: Vocabulary) -> int:
        """Copies each shared token's row and optimiser state. Returns how many there are."""
        with artifacts.reading(self.folder, "model"):
            checkpoint = self.folder / self.manifest.facts["checkpoint"]
            earlier = Vocabulary.load(checkpoint, self.manifest)
            rows, earlier_rows = _shared_rows(vocabulary, earlier)
            stored = checkpoints.stored_names(checkpoint)
            for part in (part for part in parts if part.name in stored):
                if part.variable.shape.rank == 1:
                    checkpoints.restore_parts(checkpoint, [part])
                    continue
                values = checkpoints.read_part(checkpoint, part, earlier.rows)
                for at in range(0, len(rows), _ROWS_AT_ONCE):
                    chunk = slice(at, at + _ROWS_AT_ONCE)
                    copied = tf.IndexedSlices(tf.gather(values, earlier_rows[chunk]), rows[chunk])
                    part.variable.scatter_update(copied)
        return int(np.count_nonzero(rows < vocabulary.known_rows))


def _shared_rows(new: Vocabulary, old: Vocabulary) -> tuple[np.ndarray, np.ndarray]:
    def rows(vocabulary: Vocabulary) -> dict[tuple[str, str], int]:
        tokens = ((kind, token) for kind, own in vocabulary.tokens.items() for token in own)
        return {token: row for row, token in enumerate(tokens)}

    old_rows = rows(old)
    pairs = [(row, old_rows[token]) for token, row in rows(new).items() if token in old_rows]
    if new.bins == old.bins:  # Only then does an unknown token fall into the same bin.
        pairs += [(new.known_rows + bin, old.known_rows + bin) for bin in range(new.bins)]
    shared = np.array(pairs, np.int64).reshape(-1, 2)
    return shared[:, 0], shared[:, 1]
