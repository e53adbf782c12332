"""What an index knows of single words. It is remembered, since queries share most of theirs."""

import functools
import math
from collections.abc import Sequence

import numpy as np
from farmhash import Fingerprint64

from amzn_match.retrieval.offers.offers import Offers
from amzn_match.retrieval.query.synonyms import Synonyms
from amzn_match.retrieval.stores.contents import Stores
from amzn_match.schema import Tower
from amzn_match.text.grammar import COMPOUNDING_LANGUAGES
from amzn_match.text.hash_table import MISSING

_MAX_REMEMBERED = 1 << 12
_MIN_LETTERS_OF_A_PART, _MAX_COMPOUNDS = 4, 48
_LETTERS_OF_A_FOREIGN_COMPOUND = 16
# A Fahrradhelm is a Helm, but no Fahrrad.
_LAST_PART_WEIGHT, _OTHER_PART_WEIGHT = 0.9, 0.5
# So that `pan` does not become `panel` in a shop that sells pans.
_MIN_COMPLETION_RATIO = 20


class Word:
    """A query's word. What few queries need is worked out when it is first asked for."""

    def __init__(self, text: str, term: int, vector: np.ndarray, lexicon: Lexicon) -> None:
        self.text, self.vector, self._synonyms = text, vector, lexicon.synonyms
        self._stores = stores = lexicon.stores
        self.term = term
        """MISSING if no product has its stem."""
        self.frequency = stores.lexical.frequency(term)
        self.idf = math.log1p(len(stores.products) / (self.frequency + 1))
        self.need = 0.0 if term == MISSING else float(stores.importance.needed[term])
        self.head_share = 0.0 if term == MISSING else float(stores.words.head_shares[term])
        row = stores.encoder.tokenizer.row_of(text)
        self.has_row = row != MISSING
        """Whether the model knows it, from the catalogue, the log or the teacher."""
        is_of_the_log = self.has_row and row not in stores.encoder.general_rows
        self.is_out_of_vocabulary = term == MISSING and not is_of_the_log
        """Whether neither the catalogue nor the log has it."""
        is_real = self.has_row or stores.dictionary.find(Fingerprint64(text)) != MISSING
        self.may_be_misspelt = term == MISSING and not is_real
        """A real word is never respelt: `sneakers` must not become `speakers`."""

    @functools.cached_property
    def compounds(self) -> dict[str, int]:
        """The catalogue's words that it is a part of, the commonest first, with their terms."""
        stores, text = self._stores, self.text
        is_compounding = stores.language in COMPOUNDING_LANGUAGES
        if len(text) < _MIN_LETTERS_OF_A_PART or not (is_compounding or self.term == MISSING):
            return {}

        def is_compound(word: str) -> bool:
            """`minifridge` holds a fridge, but `flooring` no ring."""
            rest = len(word) - len(text)
            if is_compounding:
                return rest >= _MIN_LETTERS_OF_A_PART - 1
            if rest < _MIN_LETTERS_OF_A_PART or word.startswith(text):
                return False
            is_long = len(word) >= _LETTERS_OF_A_FOREIGN_COMPOUND
            return is_long or (word.endswith(text) and stores.encoder.tokenizer.knows(word[:rest]))

        rows = stores.spellings.containing(text, _MAX_COMPOUNDS)
        found = zip(
            stores.spellings.words.take(rows), stores.words.terms[rows].tolist(), strict=True
        )
        return {word: term for word, term in found if is_compound(word)}

    @functools.cached_property
    def matches(self) -> dict[int, float]:
        """Its own term and those of its compounds, with how much each counts."""
        return {
            term: _LAST_PART_WEIGHT if word.endswith(self.text) else _OTHER_PART_WEIGHT
            for word, term in self.compounds.items()
        } | {self.term: 1.0}

    @functools.cached_property
    def aliases(self) -> list[str]:
        return self._stores.aliases.find(self.text)

    @functools.cached_property
    def synonym(self) -> tuple[str, float] | None:
        if not self.has_row:
            return None
        return self._synonyms.find(self.text, self.vector, self.frequency)

    @functools.cached_property
    def may_be_half_typed(self) -> bool:
        """Whether it starts a word that the catalogue has far more often than itself."""
        stores = self._stores
        if not self.text.isalpha() or self.frequency * _MIN_COMPLETION_RATIO > len(stores.products):
            return False
        rows = stores.spellings.containing(self.text, _MAX_COMPOUNDS, at_start=True)
        counts = dict(
            zip(stores.spellings.words.take(rows), stores.words.counts[rows], strict=True)
        )
        return counts.pop(self.text, 0) * _MIN_COMPLETION_RATIO < max(counts.values(), default=0)


class Lexicon:
    def __init__(self, stores: Stores) -> None:
        self.stores, self.synonyms = stores, Synonyms(stores)
        self.offers = Offers(stores.offers)
        """As the catalogue stated them."""
        self._words: dict[str, Word] = {}

    def look_up(self, texts: Sequence[str]) -> list[Word]:
        known = self._words = self._words if len(self._words) < _MAX_REMEMBERED else {}
        if new := [text for text in dict.fromkeys(texts) if text not in known]:
            vectors = self.stores.encoder.encode(new, Tower.QUERY)
            for text, term, vector in zip(new, self.terms(new).tolist(), vectors, strict=True):
                known[text] = Word(text, term, vector, self)
        return [known[text] for text in texts]

    def terms(self, texts: Sequence[str]) -> np.ndarray:
        return self.stores.lexical.terms(texts, self.stores.language)

    def products_with_all(self, texts: Sequence[str]) -> np.ndarray:
        return self.stores.lexical.products_with_all(self.terms(list(dict.fromkeys(texts))))
