"""Average pooling of token bags, as sums over sorted segments."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import keras
import tensorflow as tf

from amzn_match.model.tensorflow_internals import sparse_product
from amzn_match.model.tokenizer import PADDING, TokenRows


class Sums(NamedTuple):
    """Output i is the sum of the inputs at `indices` wherever `segments` equals i."""

    indices: tf.Tensor
    segments: tf.Tensor
    count: tf.Tensor

    @classmethod
    def of(cls, groups: tf.RaggedTensor) -> Sums:
        return cls(groups.values, groups.value_rowids(), groups.nrows())

    def __call__(self, inputs: tf.Tensor) -> tf.Tensor:
        if self.indices.shape == [0]:  # TensorFlow would leave such a gradient uninitialised.
            inputs = tf.stop_gradient(inputs)
        return tf.sparse.segment_sum(inputs, self.indices, self.segments, num_segments=self.count)

    def weighted(self, inputs: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
        """With a weight for each of `indices`. It is faster, but has no gradient."""
        places = tf.cast(tf.stack([self.segments, self.indices], axis=1), tf.int64)
        return sparse_product(places, weights, self.count, inputs)


class Bags(NamedTuple):
    """Texts as sums of table rows. Each distinct word is summed once, however often it occurs."""

    word_rows: Sums
    words: Sums
    span_rows: Sums
    sizes: tf.Tensor
    """Each text's number of tokens."""

    @classmethod
    def of(cls, tokens: TokenRows) -> Bags:
        words = Sums.of(tokens.words)
        sizes = words(tf.cast(tokens.word_rows.row_lengths(), tf.float32))
        sizes += tf.cast(tokens.span_rows.row_lengths(), tf.float32)
        return cls(Sums.of(tokens.word_rows), words, Sums.of(tokens.span_rows), sizes)

    @classmethod
    def of_padded(cls, tokens: tf.Tensor) -> Bags:
        """From [texts, tokens] of table rows and PADDING, which does not tell the words apart."""
        places, count = tf.where(tokens != PADDING), tf.shape(tokens, tf.int64)[0]
        rows = Sums(tf.cast(tf.gather_nd(tokens, places), tf.int32), places[:, 0], count)
        no_words = Sums(tf.zeros([0], tf.int32), tf.zeros([0], tf.int64), count)
        sizes = tf.math.count_nonzero(tokens != PADDING, axis=1, dtype=tf.float32)
        return cls(no_words, no_words, rows, sizes)

    def on_distinct_rows(self) -> tuple[tf.Tensor, Bags]:
        """The table rows in use, and the same bags indexing those."""
        rows, places = tf.unique(tf.concat([self.word_rows.indices, self.span_rows.indices], 0))
        in_words, in_spans = tf.split(places, [tf.size(self.word_rows.indices), -1])
        return rows, self._replace(
            word_rows=self.word_rows._replace(indices=in_words),
            span_rows=self.span_rows._replace(indices=in_spans),
        )


class Transposed(NamedTuple):
    """The sums of a `Bags` read backwards, which carry its gradient."""

    texts_of_word: Sums
    users_of_row: Sums
    """Indexes the texts and then the words, as one list."""


class BagAverage(keras.layers.Layer):
    """Average pooling of each shard's rows. With `transposed`, its gradient is faster."""

    def __init__(self) -> None:
        super().__init__(name="pooling")
        self.built = True

    def call(
        self, rows: Sequence[tf.Tensor], bags: Bags, transposed: Transposed | None = None
    ) -> list[tf.Tensor]:
        if transposed is None:
            return [average(part, bags) for part in rows]
        return [average_for_training(part, bags, transposed) for part in rows]


def average(rows: tf.Tensor, bags: Bags) -> tf.Tensor:
    """The mean of each bag's rows, and zeros for an empty bag."""
    return (bags.words(bags.word_rows(rows)) + bags.span_rows(rows)) * _shares(bags)


def average_for_training(rows: tf.Tensor, bags: Bags, transposed: Transposed) -> tf.Tensor:
    """`average`, whose gradient is another sorted sum: many times as fast as TensorFlow's own."""
    # Each text's share is a weight in the sums, which saves two passes over the vectors.
    shares, (word_rows, words, span_rows, _) = _shares(bags)[:, 0], bags
    texts_of_word, users_of_row = transposed

    @tf.custom_gradient
    def pooled(rows: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
        def gradient(of_texts: tf.Tensor) -> tf.Tensor:
            of_words = texts_of_word.weighted(of_texts, tf.gather(shares, texts_of_word.indices))
            of_users = tf.concat([shares, tf.ones([word_rows.count])], axis=0)
            return users_of_row.weighted(
                tf.concat([of_texts, of_words], axis=0), tf.gather(of_users, users_of_row.indices)
            )

        word_sums = word_rows.weighted(rows, tf.ones_like(word_rows.indices, tf.float32))
        means = words.weighted(word_sums, tf.gather(shares, words.segments))
        means += span_rows.weighted(rows, tf.gather(shares, span_rows.segments))
        return tf.ensure_shape(means, [shares.shape[0], rows.shape[1]]), gradient

    return pooled(rows)


def _shares(bags: Bags) -> tf.Tensor:
    return 1 / tf.maximum(bags.sizes, 1)[:, None]
