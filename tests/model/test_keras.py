"""The model and the reader in a user's own Keras code."""

import collections

import keras
import numpy as np
import pytest
import tensorflow as tf

from amzn_match.model.losses import HingeLoss
from amzn_match.model.towers import TwoTowerModel
from amzn_match.schema import Label, Tower
from amzn_match.training.input.data import TrainingData
from amzn_match.training.input.records import read_pairs
from tests.beam.records import read_records

TOKENS = {"query": np.array([[0, 1, -1], [2, 2, 3], [-1, -1, -1]]), "product": np.array([[4]] * 3)}


def test_the_score_is_the_cosine_of_stock_keras_layers():
    model = TwoTowerModel(rows=5, dimension=7, shards=2)
    embedding = keras.layers.Embedding(6, 7, mask_zero=True)
    embedding.build()
    embedding.set_weights([np.vstack([np.zeros(7), np.hstack(model.get_weights())])])
    towers = [keras.layers.GlobalAveragePooling1D()(embedding(t[:2] + 1)) for t in TOKENS.values()]
    expected = keras.layers.Dot(1, normalize=True)(towers)[:, 0]
    np.testing.assert_allclose(model(TOKENS), [*expected, 0], atol=1e-6)


def test_the_hinge_is_weighted_as_in_the_paper():
    loss = HingeLoss()([Label.PURCHASED, Label.IMPRESSED, Label.RANDOM], [0.6] * 3, [2, 1, 1])
    assert float(loss) == pytest.approx((2 * 0.09 + 0.0025 + 0.16) / 4)


@pytest.mark.parametrize("with_random", [True, False])
def test_the_reader_gives_each_record_once(small_data, with_random):
    found = collections.Counter()
    for inputs, labels, weights in read_pairs(small_data, 4096, with_random):
        assert len(inputs["query"]) == len(inputs["product"]) == len(labels)
        assert (inputs["product"][:, 0].numpy() >= 0).all()
        found.update(zip(labels.numpy().tolist(), weights.numpy().tolist(), strict=True))
    records = [r for r in read_records(small_data) if with_random or r["label"] != Label.RANDOM]
    assert found == collections.Counter((r["label"], r["weight"]) for r in records)


def test_it_fits_saves_and_loads(small_data, tmp_path):
    data, pairs = TrainingData(small_data), read_pairs(small_data, batch_size=256).cache()
    model = TwoTowerModel(data.vocabulary.rows, 16, shards=2, normalization="batch")
    model.compile(keras.optimizers.Adam(0.05), HingeLoss(hinge_power=1))
    losses = model.fit(pairs, epochs=3, shuffle=False, verbose=0).history["loss"]
    assert losses[-1] < 0.8 * losses[0]

    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert loaded.get_config() == model.get_config()
    assert loaded.evaluate(pairs, verbose=0) == pytest.approx(model.evaluate(pairs, verbose=0))
    tokens = data.tokenizer.padded(tf.constant(["red sneakers"]), Tower.QUERY)
    np.testing.assert_array_equal(*(each.encode(tokens, Tower.QUERY) for each in (model, loaded)))


def test_it_is_a_layer_of_a_users_own_model(tmp_path):
    inputs = {name: keras.Input((None,), dtype="int32", name=name) for name in TOKENS}
    towers = TwoTowerModel(rows=5, dimension=8)
    cosine = keras.layers.Reshape([1])(towers(inputs))
    model = keras.Model(inputs, keras.layers.Dense(1, "sigmoid")(cosine))
    model.compile(keras.optimizers.Adam(0.3), "binary_crossentropy")
    before = towers.get_weights()[0]
    model.fit(TOKENS, np.array([1, 0, 0]), epochs=25, verbose=0)
    assert not np.allclose(towers.get_weights()[0], before)
    model.save(tmp_path / "own.keras")
    predicted = keras.saving.load_model(tmp_path / "own.keras")(TOKENS)
    assert np.round(predicted).ravel().tolist() == [1, 0, 0]
