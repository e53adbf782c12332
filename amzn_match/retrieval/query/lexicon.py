"""What an index knows of single words. It is remembered, since queries share most of theirs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from amzn_match.retrieval.stores.contents import Stores
from amzn_match.schema import Tower
from amzn_match.text.hash_table import MISSING

_MAX_REMEMBERED = 1 << 12


class Word(NamedTuple):
    text: str
    term: int
    """MISSING if no product has its stem."""
    vector: np.ndarray
    is_out_of_vocabulary: bool
    """Whether no product has it, and the model did not learn it from the log either.

    A learned synonym is not: `sneakers` must not become `speakers`, nor pass for nonsense.
    """


class Lexicon:
    def __init__(self, stores: Stores) -> None:
        self.stores = stores
        self._words: dict[str, Word] = {}

    def look_up(self, texts: Sequence[str]) -> list[Word]:
        known = self._words = self._words if len(self._words) < _MAX_REMEMBERED else {}
        if new := [text for text in dict.fromkeys(texts) if text not in known]:
            encoder = self.stores.encoder
            vectors = encoder.encode(new, Tower.QUERY)
            for text, term, vector in zip(new, self.terms(new).tolist(), vectors, strict=True):
                is_unknown = term == MISSING and not encoder.tokenizer.knows(text)
                known[text] = Word(text, term, vector, is_unknown)
        return [known[text] for text in texts]

    def terms(self, texts: Sequence[str]) -> np.ndarray:
        return self.stores.lexical.terms(texts, self.stores.language)

    def products_with_all(self, texts: Sequence[str]) -> np.ndarray:
        return self.stores.lexical.products_with_all(self.terms(texts))
