"""The Keras two-tower model."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import keras
import tensorflow as tf

from amzn_match.config import ModelSettings
from amzn_match.model.batch import Batch
from amzn_match.model.embedding import Shard, ShardedEmbedding
from amzn_match.model.exchange import Exchange
from amzn_match.model.pooling import Bags, average, average_for_training
from amzn_match.schema import Tower

# Means of Xavier rows have a variance near 1e-8, which Keras's 1e-3 would leave unnormalised.
VARIANCE_EPSILON = 1e-10


class Part(NamedTuple):
    """A variable, as the columns from `start` on of a named tensor that is `width` wide."""

    name: str
    variable: tf.Variable
    start: int
    width: int
    trainable: bool = True


class TwoTowerModel(keras.Model):
    """One table for both towers, average pooling, and each tower's own normalisation.

    Every step works column by column, so an instance may hold any of the table's shards, and its
    outputs are lists with one entry for each.
    """

    def __init__(
        self,
        rows: int,
        dimension: int,
        shards: Sequence[Shard],
        settings: ModelSettings,
        seed: int | None,
    ) -> None:
        """Without a seed the table starts as zeros, for a checkpoint to fill."""
        super().__init__(name="two_towers")
        self.dimension, self.shards = dimension, tuple(shards)
        self.embedding = ShardedEmbedding(rows, dimension, shards)
        if seed is not None:
            self.embedding.randomize(settings.initializer, seed)
        normalized = settings.normalization == "batch"
        self.normalizers = [
            [_batch_normalizer(shard) for shard in shards] for _ in Tower if normalized
        ]
        self.built = True

    def call(self, bags: Bags, tower: Tower, exchange: Exchange | None = None) -> tf.Tensor:
        """Unit vectors for one tower's texts, whose bags index the table. Zeros for empty text."""
        vectors = (exchange or Exchange()).concat(
            self.normalize(self.pool(bags, tower), tower, False)
        )
        squares = tf.maximum(tf.reduce_sum(vectors * vectors, 1), 1e-30)
        return vectors * (tf.math.rsqrt(squares) * tf.sign(bags.sizes))[:, None]

    def pool(self, bags: Bags, tower: Tower) -> list[tf.Tensor]:
        if not self.trainable:  # Without sparse writes, a table can be read where it lies.
            return [average(table.value, bags) for table in self.embedding.tables]
        rows, bags = bags.on_distinct_rows()
        return [average(part, bags) for part in self.embedding(rows)]

    def pool_pairs(
        self, rows: Sequence[tf.Tensor], batch: Batch
    ) -> tuple[list[tf.Tensor], list[tf.Tensor]]:
        """A training batch's queries and products, given each shard's part of its rows."""
        size = batch.targets.labels.shape[0]
        halves = [
            tf.split(average_for_training(part, batch.bags, batch.transposed), [size, size])
            for part in rows
        ]
        return [half[0] for half in halves], [half[1] for half in halves]

    def embed_pairs(
        self, rows: Sequence[tf.Tensor], batch: Batch
    ) -> tuple[list[tf.Tensor], list[tf.Tensor]]:
        queries, products = self.pool_pairs(rows, batch)
        return (
            self.normalize(queries, Tower.QUERY, training=True),
            self.normalize(products, Tower.PRODUCT, training=True),
        )

    def refresh_statistics(self, batches: Sequence[Batch]) -> None:
        """Sets batch normalisation's mean and variance to those of these batches."""
        moments = []
        for batch in batches:
            batch = tf.nest.map_structure(tf.convert_to_tensor, batch)
            towers = self.pool_pairs(self.embedding(batch.rows), batch)
            moments.append([tf.nn.moments(part, [0]) for parts in towers for part in parts])
        layers = [layer for layers in self.normalizers for layer in layers]
        for layer, of_layer in zip(layers, zip(*moments, strict=True), strict=True):
            means, variances = tf.unstack(tf.stack(of_layer), axis=1)
            mean, variance_of_means = tf.nn.moments(means, [0])
            layer.moving_mean.assign(mean)
            layer.moving_variance.assign(tf.reduce_mean(variances, 0) + variance_of_means)

    def normalize(
        self, pooled: Sequence[tf.Tensor], tower: Tower, training: bool
    ) -> list[tf.Tensor]:
        if not self.normalizers:
            return list(pooled)
        layers = self.normalizers[tower]
        apply = _apply_compiled if training else lambda layer, part: layer(part, training=False)
        return [apply(layer, part) for layer, part in zip(layers, pooled, strict=True)]

    def inference_variables(self) -> list[tf.Variable]:
        return [part.variable for part in (*self.table_parts(), *self.other_parts())]

    def table_parts(self) -> list[Part]:
        return [
            Part("table", table.value, shard.start, self.dimension)
            for table, shard in zip(self.embedding.tables, self.shards, strict=True)
        ]

    def other_parts(self) -> list[Part]:
        return [
            Part(
                f"{tower.name.lower()}/{weight.name}",
                weight.value,
                shard.start,
                self.dimension,
                weight.trainable,
            )
            for tower, layers in zip(Tower, self.normalizers, strict=False)
            for layer, shard in zip(layers, self.shards, strict=True)
            for weight in layer.weights
        ]


def _apply_compiled(layer: keras.layers.Layer, inputs: tf.Tensor) -> tf.Tensor:
    """Only a training batch has the fixed shape that XLA needs."""
    return tf.function(partial(layer, training=True), jit_compile=True, autograph=False)(inputs)


def _batch_normalizer(shard: Shard) -> keras.layers.BatchNormalization:
    layer = keras.layers.BatchNormalization(epsilon=VARIANCE_EPSILON)
    with tf.device(shard.device):
        layer.build((None, shard.stop - shard.start))
    return layer
