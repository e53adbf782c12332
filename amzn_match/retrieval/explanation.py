"""Which of a query's words drove each match."""

from typing import NamedTuple

import numpy as np

from amzn_match.retrieval.lexical import analyze
from amzn_match.retrieval.match import Match
from amzn_match.retrieval.word_vectors import embed_words

_MAX_TOKENS = 8
_MIN_COSINE = 0.2


class Token(NamedTuple):
    token: str
    weight: float
    """Its BM25 score in lexical search, and otherwise its own cosine with the product."""
    matches: str | None
    """The title's word that the model finds nearest to it."""


def explain(match: Match, mode: str, products: np.ndarray) -> list[list[Token]]:
    index = match.index
    words = list(dict.fromkeys((match.respelt if mode == "hybrid" else match.literal).words))
    if mode == "lexical":
        scores = [index.lexical.scores([term]).of(products) for term in index.lexical.terms(words)]
        return [
            _strongest([Token(w, s, None) for w, s in zip(words, own, strict=True) if s > 0])
            for own in np.transpose(scores).tolist()
        ]
    vectors = embed_words(words, index.encoder)
    titles = analyze(index.encoder.normalize(index.products["title"].take(products)))
    cosines = vectors @ embed_words(titles.words, index.encoder).T
    explained = []
    for row, weights in enumerate((index.vectors.array[products] @ vectors.T).tolist()):
        own = titles.word[titles.text == row]
        nearest = [
            titles.words[own[near.argmax()]] if near.max(initial=0) >= _MIN_COSINE else None
            for near in cosines[:, own]
        ]
        explained.append(_strongest(list(map(Token, words, weights, nearest))))
    return explained


def _strongest(tokens: list[Token]) -> list[Token]:
    return sorted(tokens, key=lambda token: -token.weight)[:_MAX_TOKENS]
