"""Matches a query word by word, which one pooled vector cannot: it blurs which word is missing."""

import dataclasses

import numpy as np

from amzn_match.artifacts.arrays import Arrays
from amzn_match.kernels import kernel
from amzn_match.retrieval.stores.quantized import QuantizedVectors, dots

# Forms, typos and synonyms of one word come about this close, and count as the word itself.
_SAME_WORD_COSINE = 0.5
_SLOTS = 1 << 12


@dataclasses.dataclass(frozen=True)
class WordVectors(Arrays):
    """Product p has the words `words[offsets[p]:offsets[p + 1]]`, which are rows of `vectors`."""

    vectors: QuantizedVectors
    offsets: np.ndarray
    words: np.ndarray

    def coverage(
        self, query_words: np.ndarray, has_terms: np.ndarray, products: np.ndarray
    ) -> np.ndarray:
        """Each product's share of the query's words. A near word counts in part, or in full.

        `query_words` is [words, width], and `has_terms` [words, products].
        """
        stored = self.vectors.codes, self.vectors.scales, self.offsets, self.words
        return _coverage(*stored, query_words, has_terms, products)


@kernel
def _coverage(
    codes: np.ndarray,
    scales: np.ndarray,
    offsets: np.ndarray,
    words: np.ndarray,
    query_words: np.ndarray,
    has_terms: np.ndarray,
    products: np.ndarray,
) -> np.ndarray:
    # Candidates share many words. The last one seen is kept in a slot that its number picks.
    count = 0
    for product in products:
        count += offsets[product + 1] - offsets[product]
    distinct, places = np.empty(count, np.int64), np.empty(count, np.int32)
    slots, distinct_count, count = np.full(_SLOTS, -1, np.int32), 0, 0
    for product in products:
        for at in range(offsets[product], offsets[product + 1]):
            slot = words[at] & (_SLOTS - 1)
            if slots[slot] < 0 or distinct[slots[slot]] != words[at]:
                slots[slot], distinct[distinct_count] = distinct_count, words[at]
                distinct_count += 1
            places[count] = slots[slot]
            count += 1

    cosines = dots(codes, scales, distinct[:distinct_count], query_words)
    coverage, start = np.zeros(len(products), np.float32), 0
    for column in range(len(products)):
        stop = start + offsets[products[column] + 1] - offsets[products[column]]
        for row in range(len(query_words)):
            nearest: float = 1.0 if has_terms[row, column] else 0.0
            for at in range(start, stop):
                nearest = max(nearest, cosines[row, places[at]])
            coverage[column] += min(nearest / _SAME_WORD_COSINE, 1) / len(query_words)
        start = stop
    return coverage
