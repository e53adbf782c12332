"""Each product's words in order, with their vectors and their roles in its title."""

import dataclasses
from typing import NamedTuple

import numpy as np

from amzn_match.artifacts.arrays import Arrays
from amzn_match.kernels import kernel, prefetch
from amzn_match.retrieval.stores.quantized import QuantizedVectors

# A word's role is a sum of these. In `Sugar-free gum for kids, mint`, `sugar` is NEGATED, `gum`
# and `mint` are each a HEAD, and `for kids` is the PURPOSE.
IN_TITLE, HEAD, PURPOSE, COMPANION, NEGATED = 1, 2, 4, 8, 16
_SLOTS = 1 << 12


class Gathered(NamedTuple):
    """Some products' words. The i-th has the occurrences from `starts[i]` to `starts[i + 1]`."""

    distinct: np.ndarray
    """The words, with few repeats."""
    places: np.ndarray
    """Each occurrence's place in `distinct`."""
    roles: np.ndarray
    starts: np.ndarray
    title_stops: np.ndarray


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
    title_counts: np.ndarray
    head_shares: np.ndarray
    """How often each term is a HEAD where a title has it: high for a noun such as `sleeve`."""
    head_offsets: np.ndarray
    head_products: np.ndarray

    def headed_by(self, term: int) -> np.ndarray:
        """The products in whose title this term is a HEAD."""
        return self.head_products[self.head_offsets[term] : self.head_offsets[term + 1]]

    def gather(self, products: np.ndarray) -> Gathered:
        return Gathered(*_gather(self.offsets, self.words, self.roles, products))


@kernel
def _gather(
    offsets: np.ndarray, words: np.ndarray, roles: np.ndarray, products: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    starts, title_stops = np.zeros(len(products) + 1, np.int64), np.empty(len(products), np.int64)
    for column, product in enumerate(products):
        prefetch(np.int64(words.ctypes.data) + words.itemsize * offsets[product])
        prefetch(np.int64(roles.ctypes.data) + offsets[product])
        starts[column + 1] = starts[column] + offsets[product + 1] - offsets[product]
    distinct, places = np.empty(starts[-1], np.int64), np.empty(starts[-1], np.uint32)
    own_roles = np.empty(starts[-1], np.uint8)
    # The last word seen is kept in a slot that its number picks.
    slots, distinct_count, count = np.full(_SLOTS, -1, np.int32), 0, 0
    for column, product in enumerate(products):
        title_stop = count
        for at in range(offsets[product], offsets[product + 1]):
            slot = words[at] & (_SLOTS - 1)
            if slots[slot] < 0 or distinct[slots[slot]] != words[at]:
                slots[slot], distinct[distinct_count] = distinct_count, words[at]
                distinct_count += 1
            places[count], own_roles[count] = slots[slot], roles[at]
            title_stop += roles[at] & IN_TITLE
            count += 1
        title_stops[column] = title_stop
    return distinct[:distinct_count], places, own_roles, starts, title_stops
