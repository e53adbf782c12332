"""What crosses between the replicas that hold the table's columns."""

from collections.abc import Callable, Sequence

import tensorflow as tf

from amzn_match.model.embedding import Shard


class Exchange:
    """Joins the shards' partial results, where one replica holds all of the columns."""

    def sum(self, parts: Sequence[tf.Tensor]) -> tf.Tensor:
        return tf.add_n(parts)

    def concat(self, parts: Sequence[tf.Tensor]) -> tf.Tensor:
        return tf.concat(parts, axis=1)

    def prefers_sum(self, batch_size: int) -> bool:
        """Whether to score a batch from partial dot products, and not from whole vectors.

        That only pays if it sends less, and within one replica nothing is sent.
        """
        return False


class ReplicaExchange(Exchange):
    """Joins them across replicas, each of which goes on to compute the same loss.

    Each replica therefore already has the loss's whole gradient, and nothing is sent backwards.
    Differentiating through the collectives would multiply it by the number of replicas.
    """

    def __init__(self, shards: Sequence[Shard], dimension: int) -> None:
        self._columns = slice(shards[0].start, shards[-1].stop)
        self._dimension = dimension

    def sum(self, parts: Sequence[tf.Tensor]) -> tf.Tensor:
        @tf.custom_gradient
        def total(local: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
            return tf.distribute.get_replica_context().all_reduce("sum", local), tf.identity

        return total(super().sum(parts))

    def concat(self, parts: Sequence[tf.Tensor]) -> tf.Tensor:
        @tf.custom_gradient
        def whole(local: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
            gathered = tf.distribute.get_replica_context().all_gather(local, axis=1)
            gathered = tf.ensure_shape(gathered, [local.shape[0], self._dimension])
            return gathered, lambda upstream: upstream[:, self._columns]

        return whole(super().concat(parts))

    def prefers_sum(self, batch_size: int) -> bool:
        # A ring sends a sum twice and a gather once, but there are two towers to gather.
        return batch_size + 2 < self._dimension
