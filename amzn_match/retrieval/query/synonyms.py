"""The catalogue's usual name for what a query calls otherwise, as the teacher sees it."""

import numpy as np

from amzn_match.retrieval.stores.contents import Stores

_COMMONEST_WORDS, _MIN_HEADED_PRODUCTS = 8192, 5
# A name that more products have is itself the catalogue's name for something.
_MAX_SHARE, _FEW_PRODUCTS, _MIN_RATIO = 0.001, 3, 5
_MIN_COSINE, _EVEN_COSINE, _SLOPE, _MAX_LOG_PRIOR = 0.75, 0.8, 8, 0.5
_SHARED_LETTERS = 3


class Synonyms:
    """A few `Party Fridge`s must not hide hundreds of refrigerators from `fridge`."""

    def __init__(self, stores: Stores) -> None:
        self._stores, terms = stores, stores.words.terms[:_COMMONEST_WORDS]
        headed = stores.words.head_offsets[terms + 1] - stores.words.head_offsets[terms]
        is_noun = (headed >= _MIN_HEADED_PRODUCTS) & (stores.spellings.letters[: len(terms)] > 0)
        self._nouns = np.flatnonzero(is_noun & bool(stores.encoder.teacher_width))
        self._most = max(_MAX_SHARE * len(stores.products), _FEW_PRODUCTS)

    def find(self, word: str, vector: np.ndarray, frequency: int) -> tuple[str, float] | None:
        """A far commoner noun and its log-odds, for a word that `frequency` products have."""
        stores = self._stores
        if frequency > self._most or not len(self._nouns) or not word.isalpha():
            return None
        own = vector[-stores.encoder.teacher_width :]
        cosines = stores.words.vectors.last_cosines(self._nouns, own)
        near = np.flatnonzero(cosines >= _MIN_COSINE)
        for place in near[np.argsort(-cosines[near])]:
            (noun,) = stores.spellings.words.take(self._nouns[place : place + 1])
            # The teacher reads a rare word by its pieces, so `ventless` and `vented` seem alike.
            is_piece = word.startswith(noun[:_SHARED_LETTERS]) or noun in word
            theirs = stores.lexical.frequency(stores.words.terms[self._nouns[place]])
            if theirs >= _MIN_RATIO * frequency and not is_piece:
                return noun, min(_SLOPE * (float(cosines[place]) - _EVEN_COSINE), _MAX_LOG_PRIOR)
        return None
