"""Tokenised pairs in memory, and their layout as one step's Batch.

Texts are tokenised a window of many steps at a time, each distinct text once. A batch is then a
selection of rows from sparse matrices, which SciPy takes and transposes in linear time.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
import tensorflow as tf

from amzn_match.model.batch import Batch, Targets
from amzn_match.model.pooling import Bags, Sums, Transposed
from amzn_match.model.tokenizer import Tokenizer
from amzn_match.schema import Tower

_KEY_RANGE = 2**31 - 1


def tokenize_pairs(
    tokenizer: Tokenizer, queries: tf.Tensor, products: tf.Tensor, normalize: Any = tf.identity
) -> dict[str, Any]:
    """The TensorFlow half of a window: `Pairs.of` takes its result."""
    (queries, query_of_pair), (products, product_of_pair) = tf.unique(queries), tf.unique(products)
    queries, products = normalize(queries), normalize(products)
    words = [tokenizer.words(queries, Tower.QUERY), tokenizer.words(products, Tower.PRODUCT)]
    return {
        "tokens": tokenizer(tf.concat(words, axis=0)),
        "keys": tf.strings.to_hash_bucket_fast(tf.concat([queries, products], 0), _KEY_RANGE),
        "query": query_of_pair,
        "product": product_of_pair + tf.size(queries),
    }


@dataclasses.dataclass(frozen=True)
class Pairs:
    words: sp.csr_array
    """Texts by distinct words. A row keeps its words' order and repeats."""
    word_rows: sp.csr_array
    span_rows: sp.csr_array
    keys: np.ndarray
    query: np.ndarray
    """For each pair, the index of its query among the texts."""
    product: np.ndarray
    labels: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(
        cls, tokenized: dict[str, Any], table_rows: int, labels: np.ndarray, weights: np.ndarray
    ) -> Pairs:
        tokens = tokenized["tokens"]
        word_rows = _matrix(tokens.word_rows.values, tokens.word_rows.row_splits, table_rows)
        return cls(
            _matrix(tokens.words.values, tokens.words.row_splits, word_rows.shape[0]),
            word_rows,
            _matrix(tokens.span_rows.values, tokens.span_rows.row_splits, table_rows),
            tokenized["keys"].numpy().astype(np.int32),
            tokenized["query"].numpy(),
            tokenized["product"].numpy(),
            labels.astype(np.int32),
            weights.astype(np.float32),
        )

    def select(self, pairs: np.ndarray) -> Pairs:
        """These pairs, with texts of their own: the queries, then the products."""
        texts = np.concatenate([self.query[pairs], self.product[pairs]])
        used_words, (words,) = _without_unused_columns(self.words[texts])
        return Pairs(
            words,
            self.word_rows[used_words],
            self.span_rows[texts],
            self.keys[texts],
            np.arange(len(pairs)),
            np.arange(len(pairs), len(texts)),
            self.labels[pairs],
            self.weights[pairs],
        )

    @classmethod
    def concat(cls, parts: Sequence[Pairs]) -> Pairs:
        first_words = np.cumsum([0, *(part.words.shape[1] for part in parts)])
        first_texts = np.cumsum([0, *(part.words.shape[0] for part in parts)])
        words = [
            _matrix(part.words.indices + first, part.words.indptr, first_words[-1])
            for part, first in zip(parts, first_words, strict=False)
        ]
        return cls(
            sp.vstack(words),
            sp.vstack([part.word_rows for part in parts]),
            sp.vstack([part.span_rows for part in parts]),
            np.concatenate([part.keys for part in parts]),
            np.concatenate([part.query + at for part, at in zip(parts, first_texts, strict=False)]),
            np.concatenate([p.product + at for p, at in zip(parts, first_texts, strict=False)]),
            np.concatenate([part.labels for part in parts]),
            np.concatenate([part.weights for part in parts]),
        )

    def with_equal_words_merged(self) -> Pairs:
        """After `concat`, so that a step sums a word once. Words with equal rows are equal."""
        salts = np.random.default_rng(0).integers(1 << 62, size=self.word_rows.shape[1])
        _, kept, places = np.unique(self.word_rows @ salts, return_index=True, return_inverse=True)
        words = _matrix(places.astype(np.int32)[self.words.indices], self.words.indptr, len(kept))
        return dataclasses.replace(self, words=words, word_rows=self.word_rows[kept])

    def as_batch(self) -> Batch:
        """Lays out pairs that `select` returned."""
        rows, (span_rows, word_rows) = _without_unused_columns(self.span_rows, self.word_rows)
        sizes = self.words @ np.diff(word_rows.indptr) + np.diff(span_rows.indptr)
        return Batch(
            rows,
            Bags(_sums(word_rows), _sums(self.words), _sums(span_rows), sizes.astype(np.float32)),
            Transposed(_sums(self.words.tocsc()), _sums(sp.vstack([span_rows, word_rows]).tocsc())),
            Targets(self.labels, self.weights, self.keys[self.query], self.keys[self.product]),
        )


def batch_spec(size: int) -> Batch:
    def vector(length: int | None = None, dtype: tf.DType = tf.int32) -> tf.TensorSpec:
        return tf.TensorSpec([length], dtype)

    sums = Sums(vector(), vector(), tf.TensorSpec([], tf.int32))
    return Batch(
        vector(),
        Bags(sums, sums, sums, vector(2 * size, tf.float32)),
        Transposed(sums, sums),
        Targets(vector(size), vector(size, tf.float32), vector(size), vector(size)),
    )


def _matrix(columns: Any, row_splits: Any, width: int) -> sp.csr_array:
    columns, row_splits = np.asarray(columns, np.int32), np.asarray(row_splits, np.int32)
    ones = np.ones(len(columns), np.int8)
    return sp.csr_array((ones, columns, row_splits), shape=(len(row_splits) - 1, width))


def _without_unused_columns(*matrices: sp.csr_array) -> tuple[np.ndarray, list[sp.csr_array]]:
    """By hashing, as a mask over the columns would make a step's cost grow with the table."""
    encoded = pa.array(np.concatenate([m.indices for m in matrices])).dictionary_encode()
    used, place = np.unique(encoded.dictionary.to_numpy(), return_inverse=True)
    columns = place.astype(np.int32).take(encoded.indices.to_numpy())
    parts = np.split(columns, np.cumsum([m.nnz for m in matrices[:-1]], dtype=int))
    return used.astype(np.int32), [
        _matrix(part, m.indptr, len(used)) for part, m in zip(parts, matrices, strict=True)
    ]


def _sums(matrix: sp.csr_array | sp.csc_array) -> Sums:
    count = len(matrix.indptr) - 1
    segments = np.repeat(np.arange(count, dtype=np.int32), np.diff(matrix.indptr))
    return Sums(matrix.indices.astype(np.int32, copy=False), segments, np.int32(count))
