"""One training step's input."""

from typing import NamedTuple

import tensorflow as tf

from amzn_match.model.pooling import Bags, Transposed


class Targets(NamedTuple):
    """What the losses know of each pair. Equal keys mean equal texts."""

    labels: tf.Tensor
    weights: tf.Tensor
    query_keys: tf.Tensor
    product_keys: tf.Tensor


class Batch(NamedTuple):
    rows: tf.Tensor
    """The distinct table rows that the batch touches. `bags` indexes these, not the table."""
    bags: Bags
    """All of the queries, and then all of the products."""
    transposed: Transposed
    targets: Targets
