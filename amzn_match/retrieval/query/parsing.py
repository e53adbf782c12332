"""Queries as they are before they are scored: their words, terms and vectors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from amzn_match.retrieval.query.lexicon import Lexicon, Word
from amzn_match.retrieval.query.spelling import respell
from amzn_match.schema import Tower


class Spelling(NamedTuple):
    words: list[Word]
    terms: np.ndarray
    vector: np.ndarray

    @classmethod
    def of(cls, words: list[Word], vector: np.ndarray) -> "Spelling":
        return cls(words, np.array([word.term for word in words], np.int64), vector)


class ParsedQuery(NamedTuple):
    text: str
    """Normalised."""
    literal: Spelling
    respelt: Spelling
    """For hybrid search. It is `literal` itself unless a word was replaced."""


def parse_queries(queries: Sequence[str], lexicon: Lexicon, respells: bool) -> list[ParsedQuery]:
    encoder = lexicon.stores.encoder
    split = encoder.normalizer.split(queries)
    paired, plain = encoder.normalizer.with_pairs(split), split.by_text()
    vectors, parsed = encoder.embed(split, Tower.QUERY), []
    for texts, terms, vector in zip(
        plain, plain if paired is split else paired.by_text(), vectors, strict=True
    ):
        literal = respelt = Spelling.of(lexicon.look_up(terms), vector)
        if respells and (words := respell(literal.words, lexicon)) is not literal.words:
            # A respelt query's vector lies between the two spellings'.
            between = vector + encoder.encode([" ".join(w.text for w in words)], Tower.QUERY)[0]
            respelt = Spelling.of(words, between / max(np.linalg.norm(between), 1e-9))
        parsed.append(ParsedQuery(" ".join(texts), literal, respelt))
    return parsed
