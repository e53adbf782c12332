"""Products by the hash of a text, so that the text itself need not be stored."""

import bisect
import dataclasses
from typing import Self

import numpy as np

from amzn_match.artifacts.arrays import Arrays
from amzn_match.hashing import hash_text


@dataclasses.dataclass(frozen=True)
class Lookup(Arrays):
    """Rows that are sorted by key, and then by product."""

    keys: np.ndarray
    products: np.ndarray

    @classmethod
    def of(cls, keys: np.ndarray, products: np.ndarray, *others: np.ndarray) -> Self:
        order = np.lexsort((products, keys))
        return cls(keys[order], products.astype(np.int32)[order], *(c[order] for c in others))

    def rows(self, text: str) -> slice:
        key, keys = hash_text(text), self.keys.data
        start = bisect.bisect_left(keys, key)
        return slice(start, bisect.bisect_right(keys, key, start))

    def find(self, text: str) -> np.ndarray:
        return self.products[self.rows(text)]


@dataclasses.dataclass(frozen=True)
class Behavior(Lookup):
    """What each query led to in the log."""

    positives: np.ndarray
    clicks: np.ndarray
