"""format_2.tar.xz is what version 0.2.0 made of a generated shop, with its search results."""

import json
import tarfile
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from amzn_match import Index
from amzn_match.artifacts import read_manifest
from amzn_match.config import ModelSettings, TrainSettings
from amzn_match.stages.evaluate import evaluate, held_out_files
from amzn_match.stages.export import export
from amzn_match.stages.index import build_index, update_index
from amzn_match.stages.train import train
from amzn_match.stages.vectors import write_vectors


@pytest.fixture
def old(tmp_path):
    with tarfile.open(Path(__file__).with_name("format_2.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def assert_same_results(old, index_dir):
    index = Index.load(index_dir)
    for query, mode, filters, expected in json.loads((old / "results.json").read_text()):
        found = index.search(query, mode=mode, k=4, filter=filters)
        assert [hit.product_id for hit in found] == [hit[0] for hit in expected]
        assert [hit.score for hit in found] == pytest.approx([h[2] for h in expected], abs=1e-4)


def test_an_index_answers_as_it_did(old):
    assert_same_results(old, old / "index")
    assert evaluate(old / "index", *held_out_files(old / "data"), old)["queries"]
    stored = pq.read_table(old / "vectors/vectors.parquet")
    assert read_manifest(old / "vectors", "vectors", verify=True)
    write_vectors(old / "index", old / "vectors")
    assert pq.read_table(old / "vectors/vectors.parquet").equals(stored, check_metadata=True)


def test_an_export_and_a_model_give_the_same_index(old):
    build_index(old / "export", old / "catalog.csv", old / "index")
    assert_same_results(old, old / "index")
    update_index(old / "index", old / "catalog.csv")
    build_index(export(old / "model", old / "again"), old / "catalog.csv", old / "new")
    assert_same_results(old, old / "new")


def test_data_trains_and_a_checkpoint_resumes(old, caplog):
    caplog.set_level("INFO", "amzn_match")
    train(old / "data", old / "model", ModelSettings(8), TrainSettings(steps=40))
    assert "up to date" in caplog.text
    train(old / "data", old / "model", ModelSettings(8), TrainSettings(steps=45))
    assert "Resuming from step" in caplog.text
