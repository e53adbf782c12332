"""Finds the words that are within a few edits of another, start with it, or contain it."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from rapidfuzz import distance, process

from amzn_match.artifacts.arrays import Arrays, Strings
from amzn_match.kernels import kernel


@dataclasses.dataclass(frozen=True)
class Spellings(Arrays):
    """Only words that are all letters are ever found."""

    words: Strings
    lengths: np.ndarray
    letters: np.ndarray
    """For each word, a bit for each of its letters."""

    @classmethod
    def of(cls, words: Sequence[str]) -> Spellings:
        lengths = np.fromiter(map(len, words), np.int32, len(words))
        points = np.frombuffer("".join(words).encode("utf-32-le"), np.uint32)
        letters = np.bitwise_or.reduceat(1 << points % 32, np.cumsum(lengths) - lengths)
        is_alphabetic = np.fromiter(map(str.isalpha, words), bool, len(words))
        return cls(Strings.of(words), lengths, letters * is_alphabetic)

    def containing(self, part: str, limit: int, at_start: bool = False) -> np.ndarray:
        """The first rows whose words hold this part, or are it."""
        pattern, stored = np.frombuffer(part.encode(), np.uint8), self.words
        return _containing(
            stored.content, stored.offsets, self.letters, pattern, _bits(part), at_start, limit
        )

    def near(self, word: str, edits: int, limit: int) -> dict[str, int]:
        """With their edits, the fewest first, and otherwise in the order given."""
        rows = _within_reach(self.lengths, self.letters, len(word), _bits(word), edits)
        found = process.extract(
            word,
            self.words.take(rows),
            scorer=distance.OSA.distance,
            score_cutoff=edits,
            limit=limit,
        )
        return {spelling: int(count) for spelling, count, _ in found}


def _bits(word: str) -> int:
    return sum({1 << ord(letter) % 32 for letter in word})


@kernel
def _containing(
    content: np.ndarray,
    offsets: np.ndarray,
    letters: np.ndarray,
    pattern: np.ndarray,
    own: int,
    at_start: bool,
    limit: int,
) -> np.ndarray:
    rows, count = np.empty(limit, np.int64), 0
    for row in range(len(letters)):
        if letters[row] & own == own and count < limit:
            for start in range(offsets[row], offsets[row + 1] - len(pattern) + 1):
                same = 0
                while same < len(pattern) and content[start + same] == pattern[same]:
                    same += 1
                if same == len(pattern):
                    rows[count] = row
                    count += 1
                if same == len(pattern) or at_start:
                    break
    return rows[:count]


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
        is_near = ((added | removed) == 0) & (abs(lengths[row] - length) <= edits)
        count += is_near & (letters[row] != 0)
    return rows[:count]
