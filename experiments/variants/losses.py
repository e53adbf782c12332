"""The losses that the paper's Table 1 sets against the hinge."""

import dataclasses

import keras
import tensorflow as tf

from amzn_match.model.batch import Targets
from amzn_match.model.exchange import Exchange
from amzn_match.model.losses import Hinge, Shards, weighted_mean
from amzn_match.schema import Label

POINTWISE = {
    "mse": keras.losses.mean_squared_error,
    "mae": keras.losses.mean_absolute_error,
    # Centred on 0.5. If a cosine of 0 meant even odds, the towers would just learn to point apart.
    "bce": lambda targets, scores: keras.losses.binary_crossentropy(
        targets, 10 * (scores - 0.5), from_logits=True
    ),
}


@dataclasses.dataclass(frozen=True)
class Pointwise(Hinge):
    """Compares each score with 1 for a purchased pair, and with 0 for any other."""

    name: str

    def terms(self, scores: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        targets = tf.cast(labels == Label.PURCHASED.value, tf.float32)
        return POINTWISE[self.name](targets[:, None], scores[:, None])


class ScoredHinge(Hinge):
    """For a model that gives each pair's score in place of the queries' vectors."""

    def __call__(
        self, queries: Shards, products: Shards, targets: Targets, exchange: Exchange
    ) -> tf.Tensor:
        return weighted_mean(self.terms(queries[0], targets.labels), targets.weights)
