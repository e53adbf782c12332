"""How queries are read before they are scored: their words, vectors and nearest products."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from amzn_match.readers.cells import text_array
from amzn_match.retrieval.lexical import analyze
from amzn_match.retrieval.match import Match, Reading
from amzn_match.retrieval.spelling import respell, strange_words
from amzn_match.retrieval.word_vectors import embed_words
from amzn_match.schema import Tower

if TYPE_CHECKING:
    from amzn_match.retrieval.index import Index


def read_queries(
    index: "Index", queries: Sequence[str], mode: str, depth: int, allowed: np.ndarray | None
) -> Iterator[Match]:
    """All at once, since each call of the model or of Faiss has a cost of its own."""
    encoder = index.encoder
    texts = encoder.normalize(text_array(list(queries)))
    words = analyze(texts).by_text()
    vectors = np.zeros((len(texts), index.vectors.width), np.float32)
    strange: set[str] = set()
    if mode != "lexical":
        vectors = encoder.embed(texts, Tower.QUERY)
        strange = strange_words(words, index.lexical, encoder)

    changed, word_vectors = {}, {}
    if mode == "hybrid":
        spellings = respell(words, strange, index.lexical, encoder)
        changed = {row: new for row, new in enumerate(spellings) if new != words[row]}
        distinct = sorted({word for each in spellings for word in each})
        word_vectors = dict(zip(distinct, embed_words(distinct, encoder), strict=True))
    if changed:
        # A respelt query's vector lies between the two spellings'.
        between = encoder.embed(pa.array(map(" ".join, changed.values())), Tower.QUERY)
        between = between + vectors[list(changed)]
        between /= np.linalg.norm(between, axis=1, keepdims=True).clip(1e-9)
        vectors = np.concatenate([vectors, between])

    found = index.vectors.search(vectors, depth, allowed)
    texts_read = zip([*words, *changed.values()], vectors, found, strict=True)
    readings = [Reading(own, vector, *nearest) for own, vector, nearest in texts_read]
    respelt = dict(zip(changed, readings[len(words) :], strict=True))
    for row, text in enumerate(texts.to_pylist()):
        both, is_strange = (
            (readings[row], respelt.get(row, readings[row])),
            strange.issuperset(words[row]),
        )
        yield Match(index, text, *both, word_vectors, is_strange, depth, allowed)
