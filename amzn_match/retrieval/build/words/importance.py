"""Learns from the log how much each word matters, in a query and in a title."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp
import scipy.special
from farmhash import Fingerprint64

from amzn_match.retrieval.stores.importance import Importance
from amzn_match.retrieval.stores.lexical import LexicalIndex, stem
from amzn_match.text.hash_table import MISSING
from amzn_match.text.normalizer import Normalizer

IMPORTANCE_FILE = "importance.parquet"
_PSEUDO_COUNT = 2
_COUNTS = ("in_query", "in_title", "in_both")


def count_terms(
    history: pa.Table, titles: pa.ChunkedArray, normalizer: Normalizer, language: str, early: bool
) -> pa.Table:
    """By the hash of a stem: how many chosen pairs have it in the query, the title, and both.

    Only the titles' stems are counted, since a query's other words can be personal.
    """
    pairs = history.filter(pc.field("early_positive" if early else "positive") > 0)
    queries = pairs["query"].combine_chunks().dictionary_encode()
    texts = [*queries.dictionary.to_pylist(), *(titles.to_pylist() if len(pairs) else [])]
    split = normalizer.with_pairs(normalizer.split(texts))
    stems = pa.array(stem(split.spellings(), language), pa.string()).dictionary_encode()
    occurrences = split.text_of_each(), stems.indices.to_numpy()[split.ids]
    has = sp.csr_array(
        (np.ones(len(split.ids), bool), occurrences), (len(texts), len(stems.dictionary))
    )
    query_of_pair, first_title = queries.indices.to_numpy(), len(queries.dictionary)
    in_query, in_title = has[query_of_pair], has[pairs["product"].to_numpy() + first_title]
    # A query with many products counts for more than one with few, but not in full proportion.
    weights = np.bincount(query_of_pair)[query_of_pair] ** -0.5
    counts = [weights @ each for each in (in_query, in_title, in_query.multiply(in_title))]
    keys = np.array(list(map(Fingerprint64, stems.dictionary.to_pylist())), np.uint64)
    is_kept = (has[first_title:].sum(axis=0) > 0) & (counts[0] + counts[1] > 0)
    return pa.table([keys, *counts], ["key", *_COUNTS]).filter(is_kept)


def build_importance(counts: pa.Table | None, lexical: LexicalIndex) -> Importance:
    """Smooths each term's two rates towards those of all terms. Without counts, all is zero."""
    of_terms = np.zeros((len(_COUNTS), len(lexical.offsets) - 1))
    if counts is None or not len(counts):
        return Importance(*of_terms[:2].astype(np.float32))
    terms = np.array(list(map(lexical.stems.find, counts["key"].to_pylist())), int)
    for row, name in zip(of_terms, _COUNTS, strict=True):
        row[terms[terms != MISSING]] = counts[name].to_numpy()[terms != MISSING]
    in_query, in_title, in_both = of_terms

    def rate(trials: np.ndarray) -> np.ndarray:
        usual = (in_both.sum() + 1) / (trials.sum() + 2)
        return (in_both + _PSEUDO_COUNT * usual) / (trials + _PSEUDO_COUNT)

    needed, unasked = scipy.special.logit(rate(in_query)), np.log1p(-rate(in_title))
    return Importance(needed.astype(np.float32), unasked.astype(np.float32))
