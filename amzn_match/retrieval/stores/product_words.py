"""Each product's words in order, with their vectors and their roles in its title."""

import dataclasses

import numpy as np

from amzn_match.artifacts.arrays import Arrays
from amzn_match.kernels import kernel
from amzn_match.retrieval.stores.quantized import QuantizedVectors

# A word's role is a sum of these. In `Sugar-free gum for kids, mint`, `sugar` is NEGATED, `gum`
# and `mint` are each a HEAD, and `for kids` is the PURPOSE.
IN_TITLE, HEAD, PURPOSE, COMPANION, NEGATED = 1, 2, 4, 8, 16
_SLOTS = 1 << 12


@dataclasses.dataclass(frozen=True)
class ProductWords(Arrays):
    """Product p has the words `words[offsets[p]:offsets[p + 1]]`, its title's first.

    A word is a row of `vectors`, `terms` and `counts`. The commonest come first.
    """

    offsets: np.ndarray
    words: np.ndarray
    roles: np.ndarray
    vectors: QuantizedVectors
    terms: np.ndarray
    counts: np.ndarray
    """How often the catalogue has this very spelling."""
    head_shares: np.ndarray
    """How often each term is a HEAD where a title has it: high for a noun such as `sleeve`."""
    head_offsets: np.ndarray
    head_products: np.ndarray

    def headed_by(self, term: int) -> np.ndarray:
        """The products in whose title this term is a HEAD."""
        return self.head_products[self.head_offsets[term] : self.head_offsets[term + 1]]

    def of_products(self, products: np.ndarray) -> np.ndarray:
        """All their words, with repeats."""
        distinct, places = gather_words(self.offsets, self.words, products)
        return distinct[places]


@kernel
def gather_words(
    offsets: np.ndarray, words: np.ndarray, products: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The products' words as a list with few repeats, and each occurrence's place in that."""
    count = 0
    for product in products:
        count += offsets[product + 1] - offsets[product]
    distinct, places = np.empty(count, np.int64), np.empty(count, np.int32)
    # The last word seen is kept in a slot that its number picks.
    slots, distinct_count, count = np.full(_SLOTS, -1, np.int32), 0, 0
    for product in products:
        for at in range(offsets[product], offsets[product + 1]):
            slot = words[at] & (_SLOTS - 1)
            if slots[slot] < 0 or distinct[slots[slot]] != words[at]:
                slots[slot], distinct[distinct_count] = distinct_count, words[at]
                distinct_count += 1
            places[count] = slots[slot]
            count += 1
    return distinct[:distinct_count], places
