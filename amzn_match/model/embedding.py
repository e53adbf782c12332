"""The shared table, as one variable for each range of columns."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import keras
import tensorflow as tf

_TILE_ROWS, _TILE_COLUMNS = 8192, 64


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

    def __init__(self, rows: int, dimension: int, shards: Sequence[Shard]) -> None:
        super().__init__(name="embedding")
        self._rows, self._dimension, self._shards = rows, dimension, tuple(shards)
        self.tables = []
        for shard in shards:
            with tf.device(shard.device):
                name, shape = f"columns_{shard.start}", (rows, shard.stop - shard.start)
                self.tables.append(self.add_weight(shape, "zeros", name=name))
        self.built = True

    def call(self, rows: tf.Tensor) -> list[tf.Tensor]:
        """Each shard's part of these rows. Reading a whole table while training would copy it."""
        return [tf.gather(table.value, rows) for table in self.tables]

    def randomize(self, initializer: str, seed: int) -> None:
        """Fills fixed tiles in place: no second table is needed, and any sharding gets the same."""
        limit = math.sqrt(6 / (self._rows + self._dimension))

        def tile(rows: range, column: int) -> tf.Tensor:
            shape, key = [len(rows), _TILE_COLUMNS], [seed, rows.start * self._dimension + column]
            if initializer == "xavier":
                return tf.random.stateless_uniform(shape, tf.constant(key, tf.int64), -limit, limit)
            return tf.random.stateless_normal(shape, tf.constant(key, tf.int64))

        for table, shard in zip(self.tables, self._shards, strict=True):
            skipped = shard.start % _TILE_COLUMNS
            columns = range(shard.start - skipped, shard.stop, _TILE_COLUMNS)
            for start in range(0, self._rows, _TILE_ROWS):
                rows = range(start, min(start + _TILE_ROWS, self._rows))
                values = tf.concat([tile(rows, column) for column in columns], axis=1)
                values = values[:, skipped : skipped + shard.stop - shard.start]
                table.value.scatter_update(tf.IndexedSlices(values, tf.range(start, rows.stop)))
