import json
import re
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

from amzn_match.artifacts import read_manifest
from amzn_match.config import DataSettings, ModelSettings, RunSettings, TrainSettings
from amzn_match.errors import UserError
from amzn_match.retrieval.ranking.calibration import Calibration
from amzn_match.retrieval.stores.encoder import Encoder
from amzn_match.schema import Tower
from amzn_match.stages.export import export
from amzn_match.stages.preprocess import preprocess
from amzn_match.stages.train import train
from amzn_match.text.columns import normalize_column
from amzn_match.training.distribute.trainer import Trainer
from amzn_match.training.encoders import convert_saved_model
from amzn_match.training.input.data import TrainingData

PAPER = ModelSettings(64, "batch", "xavier"), TrainSettings("hinge", "adam", 0.01, 512, 30)
TEXTS = ["Red sneakers", "", "東京 ½ 🙂", "sofa " * 3000, "?!"]

WITHOUT_THE_PACKAGE = """
import json, sys
sys.modules["amzn_match"] = None
import tensorflow as tf, tensorflow_text
folder, texts = sys.argv[1], json.loads(sys.argv[2])
model = tf.saved_model.load(folder)
eager = model.signatures["encode_query"](text=tf.constant(texts))["embedding"].numpy()
with tf.compat.v1.Session(graph=tf.Graph()) as session:
    signature = tf.compat.v1.saved_model.loader.load(session, ["serve"], folder).signature_def
    query = signature["encode_query"]
    graph = session.run(query.outputs["embedding"].name, {query.inputs["text"].name: texts})
print(json.dumps([eager.tolist(), graph.tolist()]))
"""


@pytest.fixture(scope="module")
def exported(small_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("paper")
    train(small_data, folder / "model", *PAPER, RunSettings(embedding_shards=3))
    version = export(folder / "model", folder / "export")
    return version, tf.saved_model.load(str(version))


def encode(model, texts, tower="query"):
    signature = model.signatures[f"encode_{tower}"]
    return signature(text=tf.constant(texts, tf.string))["embedding"].numpy()


def test_it_loads_without_this_package_in_both_loaders(exported, tmp_path):
    version, model = exported
    command = [sys.executable, "-c", WITHOUT_THE_PACKAGE, version, json.dumps(TEXTS)]
    result = subprocess.run(command, capture_output=True, cwd=tmp_path, check=True)
    for vectors in json.loads(result.stdout):
        np.testing.assert_allclose(vectors, encode(model, TEXTS), atol=1e-6)


def test_a_vector_does_not_depend_on_its_batch(exported):
    alone = np.vstack([encode(exported[1], [text]) for text in TEXTS])
    np.testing.assert_allclose(encode(exported[1], TEXTS), alone, atol=1e-6)
    assert encode(exported[1], []).shape == (0, 64)


def test_empty_text_is_zeros_and_other_text_has_unit_length(exported):
    for tower in ("query", "product"):
        lengths = np.linalg.norm(encode(exported[1], TEXTS, tower), axis=1)
        np.testing.assert_allclose(lengths, [1, 0, 1, 1, 0], atol=1e-6)


def test_score_is_the_cosine(exported):
    model, others = exported[1], TEXTS[::-1]
    scores = model.signatures["score"](query=tf.constant(TEXTS), product=tf.constant(others))
    expected = (encode(model, TEXTS) * encode(model, others, "product")).sum(axis=1)
    np.testing.assert_allclose(scores["score"], expected, atol=1e-6)


def test_it_holds_one_copy_of_the_table(exported, small_data):
    table_bytes = TrainingData(small_data).vocabulary.rows * 64 * 4
    stored = sum(path.stat().st_size for path in (exported[0] / "variables").iterdir())
    assert table_bytes < stored < 1.1 * table_bytes


def test_normalisation_is_fitted_even_after_a_short_run(exported, small_data):
    titles = TrainingData(small_data).catalog["text"].to_pylist()
    vectors = encode(exported[1], titles, "product")
    assert np.linalg.norm(vectors.mean(axis=0)) < 0.4


def test_the_export_encodes_as_the_trainer_did(exported, small_data):
    from amzn_match.training.checkpoints import restore_parts
    from amzn_match.training.distribute.placement import make_strategy
    from amzn_match.training.recipe import Recipe

    recipe, run = Recipe(TrainingData(small_data), *PAPER, seed=5), RunSettings()
    trainer = recipe.trainer(recipe.placement(make_strategy(run), run))
    restore_parts(
        max((exported[0].parent.parent / "model/checkpoints").iterdir()),
        trainer.replicas[0].parts(),
    )
    expected = trainer.embed(normalize_column(pa.array(TEXTS)), Tower.PRODUCT)
    np.testing.assert_allclose(encode(exported[1], TEXTS, "product"), expected, atol=1e-6)


def test_training_stops_early_once_it_harms_the_latest_events(write_csv, tmp_path):
    # Lately, each query led to the product of that name. Before, it always led to the next one.
    rows = [
        (1000 + n, (n + (day < 10)) % 100, "purchase", f"2024-01-{day:02}")
        for n in range(100)
        for day in range(1, 11)
    ]
    log = write_csv("log.csv", ("query", "product_id", "event", "timestamp"), *rows)
    catalog = write_csv(
        "shop.csv", ("product_id", "title"), *((n, f"{1000 + n} tent") for n in range(100))
    )
    preprocess([log], catalog, tmp_path / "data", DataSettings(holdout=0))
    settings = TrainSettings(pseudo_queries=0, learning_rate=0.1)
    train(tmp_path / "data", tmp_path, ModelSettings(16), settings)
    facts = read_manifest(tmp_path, "model", verify=True).facts
    progress = read_manifest(tmp_path / facts["checkpoint"], "checkpoint").facts
    scores, planned = progress["scores"], progress["planned_steps"]
    assert min(scores[:-2]) < min(scores[-2:])
    assert facts["plan"]["steps"] == len(scores) * (planned // 8) + int(0.15 * planned) < planned
    assert Calibration.load(tmp_path / facts["calibration"]).validation_queries > 0


def test_a_diverged_model_is_never_finished(small_data, tmp_path):
    with pytest.raises(UserError, match="diverged"):
        train(small_data, tmp_path / "m", settings=TrainSettings(learning_rate=1e38, steps=20))
    with pytest.raises(UserError, match="not a finished model"):
        export(tmp_path / "m", tmp_path / "export")


def test_the_warm_up_requests_run_on_each_signature(exported):
    version, model = exported
    records = tf.data.TFRecordDataset(str(version / "assets.extra/tf_serving_warmup_requests"))
    requests = [PredictionLog.FromString(raw.numpy()).predict_log.request for raw in records]
    assert {request.model_spec.signature_name for request in requests} == set(model.signatures)
    for request in requests:
        inputs = {name: tf.constant(tf.make_ndarray(t)) for name, t in request.inputs.items()}
        (output,) = model.signatures[request.model_spec.signature_name](**inputs).values()
        assert np.isfinite(output).all()


def test_it_uses_only_ops_that_tensorflow_serving_links(exported):
    """Serving has TensorFlow's own ops, without Python callbacks, and tensorflow-text 2.20's."""
    script = (
        "import sys, tensorflow as tf;"
        "from tensorflow.python.framework.op_def_registry import get;"
        "from tensorflow.python.saved_model.loader_impl import parse_saved_model;"
        "graph = parse_saved_model(sys.argv[1]).meta_graphs[0].graph_def;"
        "own = {function.signature.name for function in graph.library.function};"
        "nodes = [*graph.node, *(n for f in graph.library.function for n in f.node_def)];"
        "print(*sorted({n.op for n in nodes if 'PyFunc' in n.op or not get(n.op)} - own))"
    )
    others = subprocess.check_output([sys.executable, "-c", script, exported[0]], text=True)
    assert others.split() == ["NormalizeUTF8"]
    graph = (exported[0] / "saved_model.pb").read_bytes()
    # Only the compatibility forms need ICU's data file.
    assert set(re.findall(rb"normalization_form\x12.\x12.(NFK?[CD])", graph)) == {b"NFC", b"NFD"}


def test_the_encoder_of_search_gives_the_saved_models_vectors(exported, tmp_path):
    version, model = exported
    convert_saved_model(version, read_manifest(version, "export"), tmp_path / "encoder")
    encoder = Encoder.load(tmp_path / "encoder")
    for tower in Tower:
        expected = encode(model, TEXTS, tower.name.lower())
        np.testing.assert_allclose(encoder.encode(TEXTS, tower), expected, atol=0.01)

    path = tmp_path / "encoder/encoder.json"
    path.write_text(path.read_text().replace("NFD", "NFC"))
    with pytest.raises(UserError, match="gives other vectors here"):
        Encoder.load(tmp_path / "encoder")


def test_another_stemmer_needs_no_training(small_data, tmp_path, monkeypatch):
    train(small_data, tmp_path, ModelSettings(16), TrainSettings(steps=40))
    before = read_manifest(tmp_path, "model").facts
    monkeypatch.setattr(Trainer, "train", None)
    train(small_data, tmp_path, ModelSettings(16), TrainSettings(steps=40, language="none"))
    after = read_manifest(tmp_path, "model", verify=True)
    assert (after.settings["language"], after.facts["checkpoint"]) == ("none", before["checkpoint"])
    assert Calibration.load(tmp_path / after.facts["calibration"]).validation_queries > 0
    assert not (tmp_path / before["calibration"]).exists()
