"""Finds the words within a few edits of another."""

from collections.abc import Sequence

import numpy as np
from rapidfuzz import distance, process


class Spellings:
    def __init__(self, words: Sequence[str]) -> None:
        self._words = np.array(words, object)
        self._lengths, self._letters = _outlines(words)

    def near(self, word: str, edits: int, limit: int) -> dict[str, int]:
        """With their edits, the fewest first, and otherwise in the order given."""
        # An edit adds at most one letter and removes at most one, which rules out most words.
        (length,), (letters,) = _outlines([word])
        rows = np.flatnonzero(np.bitwise_count(~self._letters & letters) <= edits)
        added = np.bitwise_count(self._letters[rows] & ~letters)
        rows = rows[(added <= edits) & (np.abs(self._lengths[rows] - length) <= edits)]
        found = process.extract(
            word,
            self._words[rows].tolist(),
            scorer=distance.OSA.distance,
            score_cutoff=edits,
            limit=limit,
        )
        return {spelling: int(count) for spelling, count, _ in found}


def _outlines(words: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Each word's length, and a bit for each of its letters."""
    lengths = np.fromiter(map(len, words), np.int32, len(words))
    points = np.frombuffer("".join(words).encode("utf-32-le"), np.uint32)
    return lengths, np.bitwise_or.reduceat(1 << points % 32, np.cumsum(lengths) - lengths)
