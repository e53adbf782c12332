import numpy as np
import pytest
import tensorflow as tf

from amzn_match.config import TrainSettings
from amzn_match.model.batch import Targets
from amzn_match.model.exchange import Exchange
from amzn_match.model.losses import Hinge, InBatchSoftmax
from amzn_match.schema import Label


def targets(labels, weights, queries=None, products=None):
    distinct = list(range(len(labels)))
    return Targets(
        tf.constant(list(map(int, labels))),
        tf.constant(weights, tf.float32),
        tf.constant(queries or distinct),
        tf.constant(products or distinct),
    )


def at_cosine(cosine, count):
    """Pairs of unequal lengths, split into two shards of one column."""
    queries = [tf.fill([count, 1], 2.0), tf.zeros([count, 1])]
    return queries, [tf.fill([count, 1], 3 * value) for value in (cosine, (1 - cosine**2) ** 0.5)]


@pytest.mark.parametrize(
    ("label", "cosine", "power", "expected"),
    [
        (Label.PURCHASED, 0.6, 2, 0.09),
        (Label.IMPRESSED, 0.6, 2, 0.0025),
        (Label.RANDOM, 0.6, 2, 0.16),
        (Label.PURCHASED, 0.6, 1, 0.3),
        (Label.PURCHASED, 0.95, 2, 0),
        (Label.IMPRESSED, 0.5, 2, 0),
        (Label.RANDOM, -0.5, 1, 0),
    ],
)
def test_hinge_values(label, cosine, power, expected):
    loss = Hinge(TrainSettings(hinge_power=power))
    value = loss(*at_cosine(cosine, 1), targets([label], [1]), Exchange())
    assert float(value) == pytest.approx(expected, abs=1e-6)


def test_a_weight_counts_as_repeats():
    pairs = targets([Label.PURCHASED, Label.RANDOM], [3, 1])
    value = Hinge(TrainSettings())(*at_cosine(0.6, 2), pairs, Exchange())
    assert float(value) == pytest.approx((3 * 0.09 + 0.16) / 4)


class Gathering(Exchange):
    def prefers_sum(self, batch_size):
        return False


@pytest.mark.parametrize("exchange", [Exchange(), Gathering()])
def test_softmax_and_its_gradient_match_tensorflows_own(exchange):
    vectors = tf.constant(np.random.default_rng(0).normal(size=(2, 4, 6)), tf.float32)
    pairs = targets([2, 2, 1, 2], [1, 1, 0.5, 2], queries=[7, 7, 8, 9], products=[1, 2, 3, 3])
    related = np.zeros((4, 4), np.float32)
    related[[0, 1, 2, 3], [1, 0, 3, 2]] = 1
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(vectors)
        shards = [tf.split(tower, [4, 2], axis=1) for tower in tf.unstack(vectors)]
        ours = InBatchSoftmax(TrainSettings(softmax_scale=5))(*shards, pairs, exchange)
        queries, products = tf.unstack(tf.math.l2_normalize(vectors, axis=2))
        # Product 3 is in the batch twice, and counts half each time against the other queries.
        halved = np.log([[1, 1, 2, 2], [1, 1, 2, 2], [1] * 4, [1] * 4], dtype=np.float32)
        logits = 5 * queries @ tf.transpose(products) - 1e9 * related - halved
        terms = tf.nn.sparse_softmax_cross_entropy_with_logits(tf.range(4), logits)
        expected = tf.reduce_sum(terms * pairs.weights) / 4.5
    np.testing.assert_allclose(ours, expected, rtol=1e-5)
    np.testing.assert_allclose(*(tape.gradient(x, vectors) for x in (ours, expected)), atol=1e-5)


@pytest.mark.parametrize("loss", [Hinge, InBatchSoftmax])
def test_empty_text_gives_finite_gradients(loss):
    vectors = tf.constant([[0.0, 0.0], [1.0, 2.0]])
    with tf.GradientTape() as tape:
        tape.watch(vectors)
        value = loss(TrainSettings())([vectors], [vectors], targets([2, 2], [1, 1]), Exchange())
    assert np.isfinite(tape.gradient(value, vectors)).all()
