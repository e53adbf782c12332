import keras
import numpy as np
import pytest
import tensorflow as tf

from amzn_match.model.towers import Part
from amzn_match.training.distribute.optimizers import Adagrad, Adam


@pytest.mark.parametrize(
    ("ours", "reference"),
    [
        (Adam, lambda: keras.optimizers.Adam(0.1, epsilon=1e-8)),
        (Adagrad, lambda: keras.optimizers.Adagrad(0.1, 0, epsilon=1e-18)),
    ],
)
def test_touched_rows_follow_keras_and_the_others_stay(ours, reference):
    rng = np.random.default_rng(0)
    start = rng.normal(size=(900, 1024)).astype(np.float32)
    rows = np.arange(1, 899, 3, dtype=np.int32)  # One whole chunk and a padded one.
    part, dense = Part("table", tf.Variable(start), 0, 1024), keras.Variable(start[rows])
    optimizer, reference = ours([part], 0.1), reference()
    for step in (1.0, 2.0, 3.0):
        gradient = tf.constant(rng.normal(size=(len(rows), 1024)), tf.float32)
        optimizer.update_rows(part, tf.constant(rows), gradient, tf.constant(step))
        reference.apply([gradient], [dense])
    result = part.variable.numpy()
    np.testing.assert_allclose(result[rows], dense.numpy(), atol=1e-4)
    np.testing.assert_array_equal(np.delete(result, rows, 0), np.delete(start, rows, 0))
