"""Whether a log's products have their queries' words, which shuffled ids would not."""

import collections

import numpy as np
import pyarrow as pa

from amzn_match.hashing import hash_texts
from amzn_match.readers.cells import first_rows
from amzn_match.text.columns import normalize_column

_MIN_QUERIES, _MAX_QUERIES = 30, 2000
_MAX_SHARE_OF_PRODUCTS = 0.5


def top_choices(pairs: pa.Table) -> pa.Table:
    """The first pair of each query, for a sample of queries that does not depend on their order."""
    pairs = pairs.take(np.unique(first_rows(pairs["query"].combine_chunks())))
    return pairs.take(np.argsort(hash_texts(pairs["query"].to_pylist()))[:_MAX_QUERIES])


def measure_agreement(pairs: pa.Table, product_texts: pa.ChunkedArray) -> dict[str, float] | None:
    """How many of a query's words its top product has: 1 for all, and 0 for as many as by chance.

    Only words that some of these products have count, so a log of synonyms is not held against the
    shop. Gives the mean and its standard error, or None if there are too few such queries.
    """
    queries, products = (
        [set(text.split()) for text in normalize_column(texts).to_pylist()]
        for texts in (pairs["query"], product_texts.take(pairs["product"]))
    )
    having = collections.Counter(word for words in products for word in words)
    scores = []
    for query, product in zip(queries, products, strict=True):
        probabilities = {word: having[word] / len(products) for word in sorted(query)}
        telling = {word: p for word, p in probabilities.items() if 0 < p <= _MAX_SHARE_OF_PRODUCTS}
        if telling:
            scores.append(
                np.mean([((word in product) - p) / (1 - p) for word, p in telling.items()])
            )
    if len(scores) < _MIN_QUERIES:
        return None
    return {"mean": float(np.mean(scores)), "error": float(np.std(scores) / len(scores) ** 0.5)}
