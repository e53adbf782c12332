"""The losses. Those of `train` take each tower's vectors as a list of column shards."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Protocol

import keras
import tensorflow as tf

from amzn_match.config import TrainSettings
from amzn_match.model.batch import Targets
from amzn_match.model.embedding import split_columns
from amzn_match.model.exchange import Exchange
from amzn_match.schema import Label

_TINY = 1e-20
_MASKED = -1e4

Shards = Sequence[tf.Tensor]


class Loss(Protocol):
    def __call__(
        self, queries: Shards, products: Shards, targets: Targets, exchange: Exchange
    ) -> tf.Tensor: ...


def cosines(queries: Shards, products: Shards, exchange: Exchange) -> tf.Tensor:
    """Each pair's cosine, from three numbers a shard: a.b, |a|^2 and |b|^2."""
    dot, query_square, product_square = tf.unstack(
        exchange.sum([_partial_sums(*pair) for pair in zip(queries, products, strict=True)])
    )
    return dot * inverse_length(query_square) * inverse_length(product_square)


@tf.function(jit_compile=True)
def _partial_sums(query: tf.Tensor, product: tf.Tensor) -> tf.Tensor:
    pairs = ((query, product), (query, query), (product, product))
    return tf.stack([tf.reduce_sum(left * right, 1) for left, right in pairs])


def inverse_length(squares: tf.Tensor) -> tf.Tensor:
    return tf.where(squares > _TINY, tf.math.rsqrt(tf.maximum(squares, _TINY)), 0.0)


@dataclasses.dataclass(frozen=True)
class Hinge:
    """The paper's loss: the weighted mean over pairs, at cosine s, of

        purchased  max(0, 0.9 - s) ** power
        impressed  max(0, s - 0.55) ** power
        random     max(0, s - 0.2) ** power

    At s = 0.6 and power 2 these are 0.09, 0.0025 and 0.16.
    """

    settings: TrainSettings

    def __call__(
        self, queries: Shards, products: Shards, targets: Targets, exchange: Exchange
    ) -> tf.Tensor:
        terms = self.terms(cosines(queries, products, exchange), targets.labels)
        return weighted_mean(terms, targets.weights)

    def terms(self, scores: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        margins = {
            Label.RANDOM: self.settings.random_margin,
            Label.IMPRESSED: self.settings.impressed_margin,
            Label.PURCHASED: self.settings.purchased_margin,
        }
        excess = scores - tf.gather([float(margins[label]) for label in Label], labels)
        violation = tf.nn.relu(tf.where(labels == Label.PURCHASED.value, -excess, excess))
        return violation**self.settings.hinge_power


@keras.saving.register_keras_serializable("amzn_match")
class HingeLoss(keras.losses.Loss):
    """`Hinge` of labels and cosines, for `Model.compile`. It takes the settings of `train`."""

    def __init__(self, name: str = "hinge", **settings: Any) -> None:
        super().__init__(name=name, reduction="mean_with_sample_weight")
        self._settings, self._hinge = settings, Hinge(TrainSettings(**settings))

    def call(self, labels: tf.Tensor, cosines: tf.Tensor) -> tf.Tensor:
        return self._hinge.terms(cosines, tf.cast(labels, tf.int32))

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name, **self._settings}


@dataclasses.dataclass(frozen=True)
class InBatchSoftmax:
    """Cross-entropy of picking each query's own product out of all the batch's products.

    Another pair's product is no negative if that pair has the same query or the same product.
    A product that the batch has n times counts 1 / n each time, or being popular would harm it.
    """

    settings: TrainSettings

    def __call__(
        self, queries: Shards, products: Shards, targets: Targets, exchange: Exchange
    ) -> tf.Tensor:
        size = targets.labels.shape[0]
        if exchange.prefers_sum(size):
            return self._loss_of(_all_cosines_from_sums(queries, products, exchange), 0, targets)
        query, product = (_unit(exchange.concat(parts)) for parts in (queries, products))
        # As many blocks of queries as there are shards, so that this too fills the cores.
        blocks = split_columns(size, min(len(queries), size))
        parts = tf.split(query, [block.stop - block.start for block in blocks])
        return tf.add_n(
            [
                self._loss_of(_all_dots(part, product), block.start, targets)
                for part, block in zip(parts, blocks, strict=True)
            ]
        )

    def _loss_of(self, scores: tf.Tensor, first: int, targets: Targets) -> tf.Tensor:
        """The part of the loss that the queries from `first` on have, given their scores."""
        _, product, counts = tf.unique_with_counts(targets.product_keys)
        repeats = tf.ensure_shape(tf.gather(counts, product), targets.labels.shape)

        @tf.custom_gradient
        def loss(scores: tf.Tensor) -> tuple[tf.Tensor, object]:
            scale = float(self.settings.softmax_scale)
            value, gradient = _cross_entropy(scores, first, targets, repeats, scale)
            return value, lambda upstream: upstream * gradient

        return loss(scores)


def _unit(vectors: tf.Tensor) -> tf.Tensor:
    @tf.custom_gradient
    def unit(vectors: tf.Tensor) -> tuple[tf.Tensor, object]:
        inverse = inverse_length(tf.reduce_sum(vectors * vectors, 1, keepdims=True))
        units = vectors * inverse
        return units, lambda up: (up - units * tf.reduce_sum(up * units, 1, True)) * inverse

    return unit(vectors)


@tf.custom_gradient
def _all_dots(queries: tf.Tensor, products: tf.Tensor) -> tuple[tf.Tensor, object]:
    """TensorFlow's own gradient multiplies by a transposed left side, which is half as fast."""

    def gradient(up: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return tf.matmul(up, products), tf.transpose(tf.matmul(tf.transpose(queries), up))

    return tf.matmul(queries, products, transpose_b=True), gradient


def _all_cosines_from_sums(queries: Shards, products: Shards, exchange: Exchange) -> tf.Tensor:
    parts = [
        tf.concat(
            [
                _all_dots(query, product),
                [tf.reduce_sum(query * query, 1), tf.reduce_sum(product * product, 1)],
            ],
            axis=0,
        )
        for query, product in zip(queries, products, strict=True)
    ]
    dots, squares = tf.split(exchange.sum(parts), [-1, 2])
    inverse = inverse_length(squares)
    return dots * inverse[0][:, None] * inverse[1]


@tf.function(jit_compile=True)
def _cross_entropy(
    scores: tf.Tensor, first: int, targets: Targets, repeats: tf.Tensor, scale: float
) -> tuple[tf.Tensor, tf.Tensor]:
    """The loss and its gradient together, which saves several passes over the scores."""
    rows = slice(first, first + scores.shape[0])
    own = tf.range(rows.start, rows.stop)[:, None] == tf.range(scores.shape[1])
    related = targets.product_keys[rows, None] == targets.product_keys
    related |= targets.query_keys[rows, None] == targets.query_keys
    logits, log_repeats = scores * scale, tf.math.log(tf.cast(repeats, tf.float32))
    logits = tf.where(own, logits, tf.where(related, _MASKED, logits - log_repeats))
    log_chances = tf.nn.log_softmax(logits)
    shares = tf.math.divide_no_nan(targets.weights[rows], tf.reduce_sum(targets.weights))
    gradient = (tf.exp(log_chances) - tf.cast(own, tf.float32)) * (scale * shares[:, None])
    return -tf.reduce_sum(tf.where(own, log_chances, 0.0) * shares[:, None]), gradient


def weighted_mean(terms: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    return tf.math.divide_no_nan(tf.reduce_sum(terms * weights), tf.reduce_sum(weights))
