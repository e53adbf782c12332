"""Replaces query words that no product has with the catalogue's spelling, for hybrid search."""

import itertools

import pyarrow as pa

from amzn_match.retrieval.encoder import Encoder
from amzn_match.retrieval.lexical import LexicalIndex
from amzn_match.schema import Tower

_MIN_COSINE = 0.3


def respell(queries: list[list[str]], lexical: LexicalIndex, encoder: Encoder) -> list[list[str]]:
    """The model picks among the near spellings, which keeps `sneakers` from becoming `speakers`."""
    words = list(dict.fromkeys(itertools.chain.from_iterable(queries)))
    unknown = [word for word, term in zip(words, lexical.terms(words), strict=True) if term is None]
    options = {word: near for word in unknown if (near := lexical.similar_spellings(word))}
    if not options:
        return queries
    texts = list(dict.fromkeys(itertools.chain(options, *options.values())))
    vectors = dict(zip(texts, encoder.embed(pa.array(texts), Tower.QUERY), strict=True))
    corrections = {}
    for word, spellings in options.items():
        cosine, spelling = max((vectors[word] @ vectors[near], near) for near in spellings)
        if cosine >= _MIN_COSINE:
            corrections[word] = spelling
    return [[corrections.get(word, word) for word in query] for query in queries]
