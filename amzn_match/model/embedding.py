"""The shared table, as one variable for each range of columns."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import keras
import tensorflow as tf

_INITIALIZER_BLOCK = 16


class Shard(NamedTuple):
    start: int
    stop: int
    device: str | None = None


def split_columns(dimension: int, shards: int) -> list[Shard]:
    """Ranges whose widths differ by at most one."""
    bounds = [dimension * shard // shards for shard in range(shards + 1)]
    return [Shard(start, stop) for start, stop in zip(bounds, bounds[1:], strict=False)]


class ShardedEmbedding(keras.layers.Layer):
    """Holds the given shards of a [rows, dimension] table.

    TensorFlow's partitioners split only rows, which would send every lookup to every device.
    """

    def __init__(
        self, rows: int, dimension: int, shards: Sequence[Shard], initializer: str, seed: int
    ) -> None:
        super().__init__(name="embedding")
        self._rows, self._dimension, self._initializer = rows, dimension, initializer
        self._seed = seed
        self.tables = []
        for shard in shards:
            with tf.device(shard.device):
                self.tables.append(
                    self.add_weight(
                        name=f"columns_{shard.start}_{shard.stop}",
                        shape=(rows, shard.stop - shard.start),
                        initializer=lambda shape, dtype, shard=shard: self._first_values(shard),
                    )
                )

    def call(self, rows: tf.Tensor) -> list[tf.Tensor]:
        """Each shard's part of these rows. Reading a whole table while training would copy it."""
        return [tf.gather(table.value, rows) for table in self.tables]

    def _first_values(self, shard: Shard) -> tf.Tensor:
        """Drawn in fixed blocks of columns, so that the shard count does not change the table."""
        if self._initializer == "zeros":
            return tf.zeros([self._rows, shard.stop - shard.start])
        blocks = []
        first = shard.start - shard.start % _INITIALIZER_BLOCK
        for start in range(first, shard.stop, _INITIALIZER_BLOCK):
            shape, seed = [self._rows, _INITIALIZER_BLOCK], [self._seed, start]
            if self._initializer == "xavier":
                limit = math.sqrt(6 / (self._rows + self._dimension))
                block = tf.random.stateless_uniform(shape, seed, -limit, limit)
            else:
                block = tf.random.stateless_normal(shape, seed)
            blocks.append(block[:, max(shard.start - start, 0) : shard.stop - start])
        return tf.concat(blocks, axis=1)
