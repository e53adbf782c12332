"""The Keras two-tower model."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from amzn_match.model.batch import Batch
from amzn_match.model.embedding import Shard, ShardedEmbedding, split_columns
from amzn_match.model.exchange import Exchange
from amzn_match.model.losses import inverse_length
from amzn_match.model.normalization import ShardedBatchNormalization
from amzn_match.model.pooling import BagAverage, Bags
from amzn_match.schema import Tower


class Part(NamedTuple):
    """A variable, as the columns from `start` on of a named tensor that is `width` wide."""

    name: str
    variable: tf.Variable
    start: int
    width: int
    trainable: bool = True


@keras.saving.register_keras_serializable("amzn_match")
class TwoTowerModel(keras.Model):
    """One table for both towers, average pooling, and each tower's own normalisation.

    Called on {"query": tokens, "product": tokens}, as `read_pairs` gives them, it returns each
    pair's cosine.

    Every step works column by column. So `shards` is their number, or the ranges of columns that
    this instance holds, and the layers pass on lists with one entry for each. Without a `seed` the
    table starts as zeros, for a checkpoint to fill.
    """

    def __init__(
        self,
        rows: int,
        dimension: int,
        shards: int | Sequence[Shard] = 1,
        normalization: str = "none",
        initializer: str = "normal",
        seed: int | None = 0,
        **options: Any,
    ) -> None:
        super().__init__(**{"name": "two_towers", **options})
        self.rows, self.dimension = rows, dimension
        self.normalization, self.initializer, self.seed = normalization, initializer, seed
        shards = split_columns(dimension, shards) if isinstance(shards, int) else shards
        self.shards = tuple(Shard(*shard) for shard in shards)
        self.embedding = ShardedEmbedding(rows, dimension, self.shards)
        if seed is not None:
            self.embedding.randomize(initializer, seed)
        self.pooling = BagAverage()
        self.normalizers = [
            ShardedBatchNormalization(self.shards, f"{tower.name.lower()}_normalization")
            for tower in (Tower if normalization == "batch" else ())
        ]
        self.built, self.supports_jit = True, False

    def get_config(self) -> dict[str, Any]:
        names = ("name", "trainable", "rows", "dimension", "normalization", "initializer", "seed")
        shards = [[shard.start, shard.stop] for shard in self.shards]
        return {name: getattr(self, name) for name in names} | {"shards": shards}

    def call(self, inputs: Mapping[str, tf.Tensor], training: bool = False) -> tf.Tensor:
        queries = self.encode(inputs["query"], Tower.QUERY, training)
        return tf.reduce_sum(queries * self.encode(inputs["product"], Tower.PRODUCT, training), 1)

    def compute_output_shape(self, inputs: Mapping[str, Sequence[int]]) -> tuple[int]:
        return (inputs["query"][0],)

    def encode(self, tokens: tf.Tensor, tower: Tower, training: bool = False) -> tf.Tensor:
        """Unit vectors of one tower's padded tokens. Zeros for a text without any."""
        return self.embed(Bags.of_padded(tokens), tower, training=training)

    def embed(
        self, bags: Bags, tower: Tower, exchange: Exchange | None = None, training: bool = False
    ) -> tf.Tensor:
        """`encode` for bags, with an `exchange` if other replicas hold some of the columns."""
        parts = self.normalize(self.pool(bags, tower), tower, training)
        vectors = (exchange or Exchange()).concat(parts)
        scales = inverse_length(tf.reduce_sum(vectors * vectors, 1)) * tf.sign(bags.sizes)
        return vectors * scales[:, None]

    def pool(self, bags: Bags, tower: Tower) -> list[tf.Tensor]:
        if not self.trainable:  # Without sparse writes, a table can be read where it lies.
            return self.pooling([table.value for table in self.embedding.tables], bags=bags)
        rows, bags = bags.on_distinct_rows()
        return self.pooling(self.embedding(rows), bags=bags)

    def pool_pairs(
        self, rows: Sequence[tf.Tensor], batch: Batch
    ) -> tuple[list[tf.Tensor], list[tf.Tensor]]:
        """A training batch's queries and products, given each shard's part of its rows."""
        size = batch.targets.labels.shape[0]
        pooled = self.pooling(rows, bags=batch.bags, transposed=batch.transposed)
        halves = [tf.split(part, [size, size]) for part in pooled]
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
        batches = tf.nest.map_structure(tf.convert_to_tensor, batches)
        pooled = [self.pool_pairs(self.embedding(batch.rows), batch) for batch in batches]
        for layer, inputs in zip(self.normalizers, zip(*pooled, strict=True), strict=True):
            layer.set_statistics(inputs)

    def normalize(
        self, pooled: Sequence[tf.Tensor], tower: Tower, training: bool
    ) -> list[tf.Tensor]:
        if not self.normalizers:
            return list(pooled)
        return self.normalizers[tower](pooled, training=training)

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
            for tower, normalizer in zip(Tower, self.normalizers, strict=False)
            for layer, shard in zip(normalizer.parts, self.shards, strict=True)
            for weight in layer.weights
        ]
