"""Products, or other spellings, by a text."""

import bisect
import dataclasses
from collections.abc import Iterable
from typing import Self

import numpy as np

from amzn_match.artifacts.arrays import Arrays, Strings
from amzn_match.hashing import hash_text, hash_texts


@dataclasses.dataclass(frozen=True)
class Lookup(Arrays):
    """Rows that are sorted by key, and then by product. A key is a hash, so no text is stored."""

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

    def find_all(self, texts: Iterable[str]) -> tuple[np.ndarray, np.ndarray]:
        """What each text finds, and for each of those, the text's place."""
        keys = hash_texts(texts)
        starts = self.keys.searchsorted(keys)
        lengths = self.keys.searchsorted(keys, "right") - starts
        places = np.repeat(np.arange(len(keys)), lengths)
        rows = starts[places] + np.arange(len(places)) - (lengths.cumsum() - lengths)[places]
        return self.products[rows], places


@dataclasses.dataclass(frozen=True)
class Behavior(Lookup):
    """What each query led to in the log."""

    positives: np.ndarray
    clicks: np.ndarray


@dataclasses.dataclass(frozen=True)
class Aliases(Arrays):
    """How the catalogue spells a text that shoppers may type, such as `wi fi` for `wifi`."""

    places: Lookup
    spellings: Strings

    def find(self, text: str) -> list[str]:
        """The commonest first."""
        places = self.places.find(text)
        return self.spellings.take(places) if len(places) else []


@dataclasses.dataclass(frozen=True)
class Prefixes(Arrays):
    """Products by the start of a text. Only the first WIDTH bytes of either count."""

    WIDTH = 16
    texts: np.ndarray
    """Sorted."""
    products: np.ndarray

    def find(self, start: str) -> np.ndarray:
        """A product may repeat."""
        key = start.encode()[: self.WIDTH]
        bounds = np.array([key, key.ljust(self.WIDTH, b"\xff")], self.texts.dtype)
        first, stop = (
            self.texts.searchsorted(bounds[0]),
            self.texts.searchsorted(bounds[1], "right"),
        )
        return self.products[first:stop]


@dataclasses.dataclass(frozen=True)
class Phrases(Arrays):
    """Texts to suggest, the best first."""

    starts: Prefixes
    """Each phrase's place, by its text from any word on."""
    keys: Strings
    """Normalised."""
    texts: Strings
