"""Finds the words within a few edits of another."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from rapidfuzz import distance, process

from amzn_match.artifacts.arrays import Arrays, Strings
from amzn_match.kernels import kernel


@dataclasses.dataclass(frozen=True)
class Spellings(Arrays):
    words: Strings
    lengths: np.ndarray
    letters: np.ndarray
    """For each word, a bit for each of its letters."""

    @classmethod
    def of(cls, words: Sequence[str]) -> "Spellings":
        lengths = np.fromiter(map(len, words), np.int32, len(words))
        points = np.frombuffer("".join(words).encode("utf-32-le"), np.uint32)
        letters = np.bitwise_or.reduceat(1 << points % 32, np.cumsum(lengths) - lengths)
        return cls(Strings.of(words), lengths, letters)

    def near(self, word: str, edits: int, limit: int) -> dict[str, int]:
        """With their edits, the fewest first, and otherwise in the order given."""
        letters = sum({1 << ord(letter) % 32 for letter in word})
        rows = _within_reach(self.lengths, self.letters, len(word), letters, edits)
        found = process.extract(
            word,
            self.words.take(rows),
            scorer=distance.OSA.distance,
            score_cutoff=edits,
            limit=limit,
        )
        return {spelling: int(count) for spelling, count, _ in found}


@kernel
def _within_reach(
    lengths: np.ndarray, letters: np.ndarray, length: int, own: int, edits: int
) -> np.ndarray:
    """An edit adds at most one letter and removes at most one, which rules out most words."""
    rows, count = np.empty(len(lengths) + 1, np.int64), 0
    for row in range(len(lengths)):
        added, removed = letters[row] & ~own, own & ~np.int64(letters[row])
        for _ in range(edits):  # Each round clears one bit.
            added, removed = added & (added - 1), removed & (removed - 1)
        rows[count] = row
        count += ((added | removed) == 0) & (abs(lengths[row] - length) <= edits)
    return rows[:count]
