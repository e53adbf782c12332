"""Which of a query's words drove each match."""

from typing import NamedTuple

import numpy as np

from amzn_match.retrieval.query.lexicon import Word
from amzn_match.retrieval.ranking.match import Match
from amzn_match.schema import Tower

_MAX_TOKENS = 8
_MIN_COSINE = 0.2


class Token(NamedTuple):
    token: str
    weight: float
    """Its BM25 score in lexical search, and otherwise its own cosine with the product."""
    matches: str | None
    """The title's word that the model finds nearest to it."""


def explain(match: Match, mode: str, products: np.ndarray) -> list[list[Token]]:
    """Each product's strongest words."""
    stores = match.stores
    wording = match.query.rewrites[0] if mode == "hybrid" else match.query.literal
    words: dict[str, Word] = {word.text: word for word in wording.words}
    if mode == "lexical":
        term_of = dict(zip((w.text for w in wording.words), match.lexical_terms, strict=True))
        terms = np.array(list(term_of.values()), np.int64)
        return [
            _strongest([Token(w, s, None) for w, s in zip(words, own, strict=True) if s > 0])
            for own in stores.lexical.term_weights(terms, products).T.tolist()
        ]
    encoder = stores.encoder
    vectors = np.reshape([word.vector for word in words.values()], (-1, encoder.width))
    titles = encoder.normalizer.split(stores.products.titles.take(products))
    titles = encoder.normalizer.with_pairs(titles)
    spellings, explained = titles.spellings(), []
    cosines = vectors @ encoder.encode(spellings, Tower.QUERY).T
    for row, weights in enumerate((stores.vectors.vectors.take(products) @ vectors.T).tolist()):
        own = titles.ids[titles.offsets[row] : titles.offsets[row + 1]]
        nearest = [
            spellings[own[near.argmax()]] if near.max(initial=0) >= _MIN_COSINE else None
            for near in cosines[:, own]
        ]
        explained.append(_strongest(list(map(Token, words, weights, nearest))))
    return explained


def _strongest(tokens: list[Token]) -> list[Token]:
    return sorted(tokens, key=lambda token: -token.weight)[:_MAX_TOKENS]
