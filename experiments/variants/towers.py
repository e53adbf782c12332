"""Two-tower models that differ from the product's in one part. Each holds a single shard."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from amzn_match.model.batch import Batch
from amzn_match.model.pooling import Bags, Sums, average, average_for_training
from amzn_match.model.towers import Part, TwoTowerModel
from amzn_match.schema import Tower
from amzn_match.text.vocabulary import Kind, Vocabulary

# Stands between a product's attributes in the catalogue that `PerAttribute` trains on.
ATTRIBUTE_MARK = "ǂǂ"
MAX_ATTRIBUTES = 4

Pooled = tuple[list[tf.Tensor], list[tf.Tensor]]


class Variant(TwoTowerModel):
    """A model with further Keras layers, which train along with the table."""

    def __init__(self, vocabulary: Vocabulary, dimension: int, *arguments: Any) -> None:
        super().__init__(vocabulary.rows, dimension, *arguments)
        self.extras = self.build_extras(vocabulary)

    def build_extras(self, vocabulary: Vocabulary) -> list[keras.layers.Layer]:
        return []

    def other_parts(self) -> list[Part]:
        weights = [weight for layer in self.extras for weight in layer.weights]
        return super().other_parts() + [
            Part(f"extra/{number}", weight.value, 0, weight.shape[-1], weight.trainable)
            for number, weight in enumerate(weights)
        ]


def built(layer: keras.layers.Layer, *shape: int | None) -> keras.layers.Layer:
    layer.build((None, *shape))
    return layer


def word_vectors(rows: tf.Tensor, bags: Bags) -> tf.RaggedTensor:
    """Each text's words, in order."""
    vectors = tf.gather(bags.word_rows(rows), bags.words.indices)
    owners = bags.words.segments
    return tf.RaggedTensor.from_value_rowids(
        vectors, owners, tf.cast(bags.words.count, owners.dtype), validate=False
    )


class Frozen(Variant):
    def table_parts(self) -> list[Part]:
        return [part._replace(trainable=False) for part in super().table_parts()]


class LayerNormalized(Variant):
    def build_extras(self, vocabulary: Vocabulary) -> list[keras.layers.Layer]:
        return [
            built(keras.layers.LayerNormalization(epsilon=1e-10), self.dimension) for _ in Tower
        ]

    def normalize(
        self, pooled: Sequence[tf.Tensor], tower: Tower, training: bool
    ) -> list[tf.Tensor]:
        return [self.extras[tower](pooled[0])]


class SeparateTables(Variant):
    """The left half of the columns is the queries' table, and the right half the products'."""

    def normalize(
        self, pooled: Sequence[tf.Tensor], tower: Tower, training: bool
    ) -> list[tf.Tensor]:
        return [tf.split(super().normalize(pooled, tower, training)[0], 2, axis=1)[tower]]


class Dssm(Variant):
    """Huang et al., 2013: letter trigrams through layers of 300, 300 and 128 tanh units."""

    def build_extras(self, vocabulary: Vocabulary) -> list[keras.layers.Layer]:
        dense = [keras.layers.Dense(units, "tanh") for units in (300, 128)]
        return [built(keras.Sequential([keras.layers.Activation("tanh"), *dense]), self.dimension)]

    def normalize(
        self, pooled: Sequence[tf.Tensor], tower: Tower, training: bool
    ) -> list[tf.Tensor]:
        return [self.extras[0](super().normalize(pooled, tower, training)[0])]


class Recurrent(Variant):
    """The last state of a recurrent layer over the words, in place of their average."""

    layer_type: type[keras.layers.Layer]

    def build_extras(self, vocabulary: Vocabulary) -> list[keras.layers.Layer]:
        return [built(self.layer_type(self.dimension, use_cudnn=False), None, self.dimension)]

    def pool(self, bags: Bags, tower: Tower) -> list[tf.Tensor]:
        rows, bags = bags.on_distinct_rows()
        return [self._read(word_vectors(self.embedding(rows)[0], bags))]

    def pool_pairs(self, rows: Sequence[tf.Tensor], batch: Batch) -> Pooled:
        words, size = word_vectors(rows[0], batch.bags), batch.targets.labels.shape[0]
        queries, products = (
            [tf.ensure_shape(self._read(texts), [size, self.dimension])]
            for texts in (words[:size], words[size:])
        )
        return queries, products

    def _read(self, words: tf.RaggedTensor) -> tf.Tensor:
        return self.extras[0](words.to_tensor(), mask=tf.sequence_mask(words.row_lengths()))


class Lstm(Recurrent):
    layer_type = keras.layers.LSTM


class Gru(Recurrent):
    layer_type = keras.layers.GRU


class CosinePerKind(Variant):
    """Each kind of token has a third of the columns, and the score is the mean of three cosines."""

    def build_extras(self, vocabulary: Vocabulary) -> list[keras.layers.Layer]:
        self._ends = np.cumsum([len(vocabulary.tokens[kind]) for kind in Kind]).astype(np.int32)
        self._kind_of_column = np.arange(self.dimension) * len(Kind) // self.dimension
        return []

    def pool(self, bags: Bags, tower: Tower) -> list[tf.Tensor]:
        rows, bags = bags.on_distinct_rows()
        return [average(self.embedding(rows)[0] * self._own_columns(rows), bags)]

    def pool_pairs(self, rows: Sequence[tf.Tensor], batch: Batch) -> Pooled:
        return super().pool_pairs([rows[0] * self._own_columns(batch.rows)], batch)

    def normalize(
        self, pooled: Sequence[tf.Tensor], tower: Tower, training: bool
    ) -> list[tf.Tensor]:
        (vectors,) = super().normalize(pooled, tower, training)
        thirds = tf.split(vectors, np.bincount(self._kind_of_column), axis=1)
        return [tf.concat([tf.math.l2_normalize(third, axis=1) for third in thirds], axis=1)]

    def _own_columns(self, rows: tf.Tensor) -> tf.Tensor:
        kinds = tf.searchsorted(self._ends, rows, side="right", out_type=tf.int64)
        return tf.cast(kinds[:, None] == self._kind_of_column, tf.float32)


class PerAttribute(Variant):
    """Averages each of a product's attributes on its own, concatenates, and projects."""

    def build_extras(self, vocabulary: Vocabulary) -> list[keras.layers.Layer]:
        self._mark_row = vocabulary.tokens[Kind.UNIGRAM].index(ATTRIBUTE_MARK)
        # It starts as the attributes' sum, so that queries and products begin in one space.
        start = np.tile(np.eye(self.dimension, dtype=np.float32), (MAX_ATTRIBUTES, 1))
        projection = keras.layers.Dense(self.dimension, use_bias=False)
        built(projection, len(start)).kernel.assign(start)
        return [projection]

    def pool(self, bags: Bags, tower: Tower) -> list[tf.Tensor]:
        if tower == Tower.QUERY:
            return super().pool(bags, tower)
        rows, bags = bags.on_distinct_rows()
        return [self.extras[0](self._attributes(rows, self.embedding(rows)[0], bags))]

    def pool_pairs(self, rows: Sequence[tf.Tensor], batch: Batch) -> Pooled:
        size = batch.targets.labels.shape[0]
        queries = average_for_training(rows[0], batch.bags, batch.transposed)[:size]
        products = self.extras[0](self._attributes(batch.rows, rows[0], batch.bags)[size:])
        return [queries], [tf.ensure_shape(products, queries.shape)]

    def _attributes(self, rows: tf.Tensor, values: tf.Tensor, bags: Bags) -> tf.Tensor:
        words, texts = bags.words.indices, tf.cast(bags.words.segments, tf.int32)
        is_mark = tf.gather(bags.word_rows(tf.cast(rows == self._mark_row, tf.float32)), words) > 0
        marks_before = tf.cumsum(tf.cast(is_mark, tf.int32), exclusive=True)
        attribute = marks_before - tf.gather(tf.math.segment_min(marks_before, texts), texts)
        slots = texts * MAX_ATTRIBUTES + tf.minimum(attribute, MAX_ATTRIBUTES - 1)
        count = tf.cast(bags.words.count, tf.int32) * MAX_ATTRIBUTES
        sums = Sums(words[~is_mark], slots[~is_mark], count)
        sizes = sums(bags.word_rows(tf.ones_like(values[:, :1])))
        means = sums(bags.word_rows(values)) / tf.maximum(sizes, 1)
        return tf.reshape(means, [-1, MAX_ATTRIBUTES * self.dimension])
