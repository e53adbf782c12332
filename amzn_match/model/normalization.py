"""Batch normalisation of vectors that are split into ranges of columns."""

from collections.abc import Sequence
from functools import partial

import keras
import tensorflow as tf

from amzn_match.model.embedding import Shard

# Means of Xavier rows have a variance near 1e-8, which Keras's 1e-3 would leave unnormalised.
VARIANCE_EPSILON = 1e-10


class ShardedBatchNormalization(keras.layers.Layer):
    def __init__(self, shards: Sequence[Shard], name: str) -> None:
        super().__init__(name=name)
        self.parts = []
        for shard in shards:
            self.parts.append(keras.layers.BatchNormalization(epsilon=VARIANCE_EPSILON))
            with tf.device(shard.device):
                self.parts[-1].build((None, shard.stop - shard.start))
        self.built = True

    def call(self, inputs: Sequence[tf.Tensor], training: bool = False) -> list[tf.Tensor]:
        layers = [partial(layer, training=training) for layer in self.parts]
        if training and tf.inside_function() and inputs[0].shape.is_fully_defined():
            layers = [tf.function(layer, jit_compile=True, autograph=False) for layer in layers]
        return [layer(part) for layer, part in zip(layers, inputs, strict=True)]

    def set_statistics(self, batches: Sequence[Sequence[tf.Tensor]]) -> None:
        """Sets the mean and variance to those of these batches of inputs."""
        for layer, parts in zip(self.parts, zip(*batches, strict=True), strict=True):
            mean, variance = tf.nn.moments(tf.concat(parts, axis=0), [0])
            layer.moving_mean.assign(mean)
            layer.moving_variance.assign(variance)
