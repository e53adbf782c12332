import functools
import hashlib
import http.server
import shutil
import socket
import threading

import numpy as np
import onnx
import pyarrow as pa
import pytest
import scipy.sparse as sp
import tensorflow as tf
import tokenizers

from amzn_match import Index, UserError
from amzn_match.artifacts import read_manifest
from amzn_match.config import DataSettings, ModelSettings, TrainSettings
from amzn_match.shop.stock import SYNONYMS
from amzn_match.stages.export import export
from amzn_match.stages.index import build_index
from amzn_match.stages.preprocess import preprocess
from amzn_match.stages.train import train
from amzn_match.training.language import detect_language
from amzn_match.training.teacher.distillation import _ridge
from amzn_match.training.teacher.sentence_model import SentenceModel
from amzn_match.training.teacher.source import find_teacher

# The generated teacher gives these words, which the shop lacks, the meaning of a word that it has.
MEANINGS = {"divan": "sofa", "knapsack": "backpack", "cans": "headphones"}


@pytest.fixture(scope="module")
def teacher(tmp_path_factory, small_shop):
    """A folder with a model whose token states are fixed random vectors."""
    folder = tmp_path_factory.mktemp("teacher")
    words = sorted(
        {w for w in small_shop[1].read_text().lower().replace(",", " ").split() if w.isalpha()}
    )
    ids = {word: number for number, word in enumerate(["[UNK]", *words, *MEANINGS])}
    states = np.random.default_rng(0).normal(size=(len(ids), 200)).astype(np.float32)
    states[0] = 0
    for word, meaning in MEANINGS.items():
        states[ids[word]] = states[ids[meaning]]
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(ids, "[UNK]"))
    tokenizer.normalizer = tokenizers.normalizers.Lowercase()
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    model = onnx.parser.parse_model(
        """<ir_version: 9, opset_import: ["": 17]>
        lookup (int64[n, m] input_ids) => (float[n, m, 200] out)
        { out = Gather(states, input_ids) }"""
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(states, "states"))
    onnx.save(model, folder / "model.onnx")
    return folder


@pytest.fixture(scope="module")
def data(tmp_path_factory, small_shop):
    folder = tmp_path_factory.mktemp("no_log") / "data"
    preprocess([], small_shop[1], folder, DataSettings(holdout=0))
    return folder


def teach(data, folder, teacher, model=ModelSettings(), **more):
    train(data, folder / "model", model, TrainSettings(steps=40, teacher=str(teacher)), **more)
    return read_manifest(folder / "model", "model").facts


def test_the_teachers_words_reach_the_saved_model_and_the_index(
    data, small_shop, teacher, tmp_path
):
    def found(query, mode):
        return [hit.title.lower() for hit in index.search(query, mode=mode, k=5)]

    for name in ("none", teacher):
        checkpoint = teach(data, tmp_path, name)["checkpoint"]
        build_index(
            version := export(tmp_path / "model", tmp_path / "export"),
            small_shop[1],
            tmp_path / "index",
        )
        index = Index.load(tmp_path / "index")
        for word, meaning in MEANINGS.items():
            for mode in ("semantic", "hybrid"):
                right = sum(meaning in title for title in found(word, mode))
                assert right == 5 if name == teacher else right < 5, (word, mode)
    assert checkpoint.startswith("checkpoints/step-00000040")
    texts = ["divan", "oak sofa", "xqzvk"]
    model = tf.saved_model.load(str(version))
    vectors = model.signatures["encode_query"](text=tf.constant(texts))["embedding"].numpy()
    assert vectors.shape == (3, 512)
    np.testing.assert_allclose(index.encode(texts), vectors, atol=0.005)


def test_a_width_that_is_given_holds_with_a_teacher(data, teacher, tmp_path):
    teach(data, tmp_path, teacher, ModelSettings(64))
    model = tf.saved_model.load(str(export(tmp_path / "model", tmp_path / "export")))
    assert model.signatures["encode_query"](text=tf.constant(["sofa"]))["embedding"].shape == (
        1,
        64,
    )


def test_a_retrain_reuses_the_teachers_work(data, teacher, tmp_path, caplog):
    caplog.set_level("INFO", "amzn_match")
    teach(data, tmp_path / "a", teacher)
    assert "reads 0 of" not in caplog.text
    teach(data, tmp_path / "a", teacher, seed=1)
    teach(data, tmp_path / "b", teacher, warm_start=tmp_path / "a/model")
    assert caplog.text.count("reads 0 of") == 2
    (tmp_path / "a/model/teacher-cache.npz").write_bytes(b"PK\3\4 damaged")
    assert "makes up" in teach(data, tmp_path / "a", teacher, seed=2)["teacher"]


def test_a_log_outweighs_the_teacher(data, small_data, teacher, tmp_path):
    assert "makes up 40%" in teach(data, tmp_path / "a", teacher)["teacher"]
    train(small_data, tmp_path / "b", settings=TrainSettings(teacher=str(teacher)))
    note = read_manifest(tmp_path / "b", "model").facts["teacher"]
    assert "makes up" in note and "40%" not in note


def test_a_teacher_that_cannot_work_is_refused_before_training(data, teacher, tmp_path):
    broken = shutil.copytree(teacher, tmp_path / "broken")
    (broken / "model.onnx").write_bytes(b"no model")
    faults = [
        (tmp_path, ModelSettings(), "needs tokenizer.json"),
        ("no such thing", ModelSettings(), "is no folder"),
        (broken, ModelSettings(), "does not run"),
        (teacher, ModelSettings(normalization="batch"), "--normalization=batch"),
    ]
    for name, model, message in faults:
        with pytest.raises(UserError, match=message):
            teach(data, tmp_path, name, model)
    assert not (tmp_path / "model/checkpoints").exists()


class Hub(http.server.SimpleHTTPRequestHandler):
    def end_headers(self):
        self.send_header("X-Repo-Commit", "a" * 40)
        self.send_header("ETag", f'"{hashlib.sha256(self.path.encode()).hexdigest()}"')
        super().end_headers()


def test_fit_goes_on_without_a_network_and_downloads_once_it_has_one(
    run, small_shop, teacher, tmp_path
):
    shutil.copytree(teacher, tmp_path / "hub/acme/mini/resolve/main")
    handler = functools.partial(Hub, directory=tmp_path / "hub")

    def fit(port):
        env = {"HF_ENDPOINT": f"http://127.0.0.1:{port}", "HF_HUB_OFFLINE": "0", "no_proxy": "*"}
        env |= {"HF_HUB_CACHE": str(tmp_path / "cache"), "HF_HUB_DISABLE_TELEMETRY": "1"}
        env["HF_HUB_ETAG_TIMEOUT"] = "10"  # The default. A user's own may be too long for httpx.
        flags = {"logs": small_shop[0], "catalog": small_shop[1], "teacher": "acme/mini"}
        result = run("fit", "--steps=200", env=env, output_dir=tmp_path / "out", **flags)
        assert result.returncode == 0, result.stderr
        return result.stdout + result.stderr, (tmp_path / "out/report.html").read_text()

    with socket.create_server(("127.0.0.1", 0)) as silent:  # It never answers.
        assert all(
            "acme/mini could not be downloaded" in text for text in fit(silent.getsockname()[1])
        )
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            texts = fit(server.server_port)
        finally:
            server.shutdown()
    assert all("The teacher acme/mini makes up" in text for text in texts)
    assert "Resuming from step 200" in texts[0]


def test_the_default_teacher_knows_synonyms_on_a_shops_first_day(run, small_shop, online, tmp_path):
    result = run("fit", env=online, catalog=small_shop[1], output_dir=tmp_path)
    assert result.returncode == 0, result.stderr
    if "could not be downloaded" in result.stdout + result.stderr:
        pytest.skip("huggingface.co cannot be reached")
    index = Index.load(tmp_path / "index")
    for query, kind in {"couch": "Sofa", "sneakers": "Running Shoes"}.items():
        assert query in SYNONYMS[kind]
        assert [kind in hit.title for hit in index.search(query, k=3)] == [True] * 3


def test_batches_give_what_single_texts_do(teacher):
    model = SentenceModel(find_teacher(str(teacher)))
    texts = ["oak sofa", "", "divan", "sofa", "navy oak sofa"] * 300
    singly = np.concatenate([model.encode([text]) for text in texts[:5]])
    np.testing.assert_allclose(model.encode(texts), np.tile(singly, (300, 1)), atol=1e-6)


def test_the_fit_equals_the_normal_equations():
    rng = np.random.default_rng(0)
    bags = (rng.random((30, 6)) < 0.4).astype(np.float32)
    targets, prior = (rng.normal(size=(rows, 3)).astype(np.float32) for rows in (30, 6))
    expected = np.linalg.solve(bags.T @ bags + 0.5 * np.eye(6), bags.T @ targets + 0.5 * prior)
    np.testing.assert_allclose(_ridge(sp.csr_array(bags), targets, prior), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("titles", "language"),
    [
        (["Oak dining table with drawer", "Waterproof hiking boots"], "english"),
        (["Acme Tee", "Norrvik"], "english"),
        (["Esstisch aus Eiche mit Schublade", "Wasserdichte Wanderschuhe für Damen"], "german"),
        (["Mesa de jantar com gaveta", "Lembrancinha de aniversário"], "portuguese"),
        (["ワイヤレスイヤホン 防水", "京都の抹茶チョコレート"], "none"),
    ],
)
def test_the_stemmer_is_chosen_by_the_titles(titles, language):
    assert detect_language(pa.chunked_array([titles])) == language
