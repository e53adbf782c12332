"""What the teacher adds to a trained table: its last columns, and rows for more words.

                 trained columns    teacher's columns
unigrams         as trained         fitted to the teacher
general words    borrowed           the teacher's own
all other rows   as trained         zero
"""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from amzn_match.retrieval.stores.encoder import Taught
from amzn_match.text.vocabulary import Kind, Vocabulary

_FILE = "lesson.npz"
_ROWS_AT_ONCE = 4096


@dataclasses.dataclass(frozen=True)
class Lesson:
    general_words: list[str]
    """Words that the teacher has, and that neither the catalogue nor the log gave a row."""
    columns: np.ndarray
    """[unigrams and then general words, the teacher's columns]."""
    borrowed: sp.csr_array
    """[general words, trained rows]: the rows of the catalogue's words that mean the same."""
    trained_width: int
    """How many of the trained columns are kept."""

    @property
    def taught(self) -> Taught:
        return Taught(self.columns.shape[1], len(self.general_words))

    @property
    def width(self) -> int:
        return self.trained_width + self.taught.columns

    def scaled(self, factor: float) -> Lesson:
        return dataclasses.replace(self, columns=self.columns * np.float32(factor))

    def vocabulary(self, trained: Vocabulary) -> Vocabulary:
        unigrams = [*trained.tokens[Kind.UNIGRAM], *self.general_words]
        return dataclasses.replace(
            trained,
            tokens=trained.tokens | {Kind.UNIGRAM: unigrams},
            settings=dataclasses.replace(trained.settings, oov_bins=trained.bins),
        )

    def table(self, shards: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
        """The whole table, a block of rows at a time, given the trained one's column shards."""
        unigrams = len(self.columns) - len(self.general_words)
        parts = [
            (row_blocks([shard[:unigrams] for shard in shards]), self.columns[:unigrams]),
            (row_blocks([self.borrowed @ shard for shard in shards]), self.columns[unigrams:]),
            (row_blocks([shard[unigrams:] for shard in shards]), self.columns[:0]),
        ]
        for blocks, columns in parts:
            for number, trained in enumerate(blocks):
                block = np.zeros((len(trained), self.width), np.float32)
                block[:, : self.trained_width] = trained[:, : self.trained_width]
                own = columns[number * _ROWS_AT_ONCE :][:_ROWS_AT_ONCE]
                block[: len(own), self.trained_width :] = own
                yield block

    def save(self, folder: Path) -> None:
        borrowed = self.borrowed
        np.savez(
            folder / _FILE,
            general_words=np.array(self.general_words, str),
            columns=self.columns,
            weights=borrowed.data,
            rows=borrowed.indices,
            offsets=borrowed.indptr,
            shape=borrowed.shape,
            trained_width=self.trained_width,
        )

    @classmethod
    def load(cls, folder: Path) -> Lesson | None:
        if not (folder / _FILE).exists():
            return None
        with np.load(folder / _FILE) as stored:
            parts = stored["weights"], stored["rows"], stored["offsets"]
            return cls(
                stored["general_words"].tolist(),
                stored["columns"],
                sp.csr_array(parts, tuple(stored["shape"])),
                int(stored["trained_width"]),
            )


def row_blocks(shards: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
    """A table a few rows at a time, so that it is never copied whole."""
    for start in range(0, len(shards[0]), _ROWS_AT_ONCE):
        yield np.hstack([shard[start : start + _ROWS_AT_ONCE] for shard in shards])
