"""Replaces strange query words with the catalogue's spelling, for hybrid search."""

import itertools

import numpy as np
import pyarrow as pa

from amzn_match.retrieval.encoder import Encoder
from amzn_match.retrieval.lexical import LexicalIndex, Scores
from amzn_match.schema import Tower

_MIN_LETTERS, _MIN_LETTERS_FOR_TWO_EDITS, _MAX_LETTERS = 4, 6, 30
_MIN_LETTERS_OF_A_HALF = 3
_MAX_OPTIONS = 10
_MIN_COSINE = 0.2
_COSINE_WEIGHT, _EDIT_COST = 4, 2


def strange_words(queries: list[list[str]], lexical: LexicalIndex, encoder: Encoder) -> set[str]:
    """The words that no product has, and that the model did not learn from the log either.

    A learned synonym is not strange: `sneakers` must not become `speakers`, nor pass for nonsense.
    """
    words = list(dict.fromkeys(itertools.chain.from_iterable(queries)))
    absent = [word for word, term in zip(words, lexical.terms(words), strict=True) if term is None]
    return set(itertools.compress(absent, ~encoder.knows(pa.array(absent)))) if absent else set()


def respell(
    queries: list[list[str]], strange: set[str], lexical: LexicalIndex, encoder: Encoder
) -> list[list[str]]:
    """Prefers a spelling that is near, similar by the model, and found with the other words."""
    options = {word: near for word in sorted(strange) if (near := _options(word, lexical))}
    if not options:
        return queries
    texts = list(dict.fromkeys(itertools.chain(options, *options.values())))
    vectors = dict(zip(texts, encoder.embed(pa.array(texts), Tower.QUERY), strict=True))

    def best(word: str, context: Scores) -> str:
        scored = [(-np.inf, word)]
        for option, edits in options[word].items():
            if (cosine := vectors[word] @ vectors[option]) >= _MIN_COSINE:
                fit = np.logaddexp.reduce(context.of(lexical.products_with_all(option.split())))
                scored.append((fit + _COSINE_WEIGHT * cosine - _EDIT_COST * edits, option))
        return max(scored)[1]

    def respelt(query: list[str]) -> list[str]:
        if options.keys().isdisjoint(query):
            return query
        context = lexical.scores(lexical.terms(query))
        return " ".join(best(word, context) if word in options else word for word in query).split()

    return list(map(respelt, queries))


def _options(word: str, lexical: LexicalIndex) -> dict[str, int]:
    """Catalogue words within one or two edits, and splits into two words, with their edits."""
    if not (_MIN_LETTERS <= len(word) <= _MAX_LETTERS and word.isalpha()):
        return {}
    edits = 1 + (len(word) >= _MIN_LETTERS_FOR_TWO_EDITS)
    cuts = range(_MIN_LETTERS_OF_A_HALF, len(word) - _MIN_LETTERS_OF_A_HALF + 1)
    halves = ([word[:cut], word[cut:]] for cut in cuts)
    splits = {" ".join(pair): 1 for pair in halves if len(lexical.products_with_all(pair))}
    return splits | lexical.spellings.near(word, edits, _MAX_OPTIONS)
