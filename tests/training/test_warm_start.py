import numpy as np
import pytest
import tensorflow as tf

from amzn_match.artifacts import read_manifest
from amzn_match.config import DataSettings, ModelSettings, RunSettings, TrainSettings
from amzn_match.errors import UserError
from amzn_match.stages.export import export
from amzn_match.stages.preprocess import preprocess
from amzn_match.stages.train import train


def test_rows_follow_their_tokens_into_a_new_vocabulary(write_csv, tmp_path):
    def fit(titles, *settings, **named):
        catalog = write_csv("catalog.csv", ("product_id", "title"), *enumerate(titles))
        preprocess([], catalog, tmp_path / "data", DataSettings(holdout=0))
        train(tmp_path / "data", tmp_path / "model", *settings, **named)
        model = tf.saved_model.load(str(export(tmp_path / "model", tmp_path / "export")))
        texts = tf.constant(["sofa", "oak table", "unheard"])
        return model.signatures["encode_query"](text=texts)["embedding"].numpy()

    before = fit(["oak sofa", "oak table", "red sofa"], ModelSettings(16), TrainSettings(steps=20))
    titles = ["apple apple apple", "blue table", "oak table", "sofa bed"]
    frozen, run = TrainSettings(steps=1, learning_rate=0), RunSettings(embedding_shards=3)
    again = {"run": run, "seed": 9, "warm_start": tmp_path / "model"}
    np.testing.assert_allclose(fit(titles, ModelSettings(), frozen, **again), before, atol=1e-6)

    trained = read_manifest(tmp_path / "model", "model")
    train(tmp_path / "data", tmp_path / "model", ModelSettings(), frozen, **again)
    assert read_manifest(tmp_path / "model", "model") == trained
    with pytest.raises(UserError, match="is 16 wide"):
        train(tmp_path / "data", tmp_path / "other", ModelSettings(8), frozen, **again)
