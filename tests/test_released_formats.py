"""format_2.tar.xz is what version 0.2.0 made of a generated shop, with its search results."""

import csv
import json
import tarfile
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow.parquet as pq
import pytest

from amzn_match import Index, UserError
from amzn_match.artifacts import read_manifest
from amzn_match.config import DataSettings, ModelSettings, TrainSettings
from amzn_match.stages.evaluate import evaluate, held_out_files
from amzn_match.stages.export import export
from amzn_match.stages.index import build_index, update_index
from amzn_match.stages.rollback import rollback
from amzn_match.stages.train import train
from amzn_match.stages.vectors import write_vectors


@pytest.fixture
def old(tmp_path):
    with tarfile.open(Path(__file__).with_name("format_2.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def assert_same_results(old, index_dir, modes=("semantic", "lexical", "hybrid")):
    index = Index.load(index_dir)
    for query, mode, filters, expected in json.loads((old / "results.json").read_text()):
        # A respelt query now finds what that release did not.
        if mode not in modes or (mode != "semantic" and not expected):
            continue
        found = index.search(query, mode=mode, k=4, filter=filters)
        assert [hit.product_id for hit in found] == [hit[0] for hit in expected]
        if filters and mode == "hybrid":  # A filter no longer moves a product's probability.
            continue
        assert [hit.score for hit in found] == pytest.approx([h[2] for h in expected], abs=0.02)


def test_an_index_answers_as_it_did_before_and_after_migration(old, call):
    before = (old / "index/manifest.json").read_bytes()
    assert_same_results(old, old / "index")
    assert (old / "index/manifest.json").read_bytes() == before
    assert call("migrate", index_dir=old / "index").returncode == 0
    assert read_manifest(old / "index", "index").format_version == 3
    assert_same_results(old, old / "index")
    assert evaluate(old / "index", *held_out_files(old / "data"), old)["queries"]
    stored = pq.read_table(old / "vectors/vectors.parquet")
    assert read_manifest(old / "vectors", "vectors", verify=True)
    write_vectors(old / "index", old / "vectors")
    written = pq.read_table(old / "vectors/vectors.parquet")
    assert (written.schema.metadata, written[0]) == (stored.schema.metadata, stored[0])
    np.testing.assert_allclose(*(t["embedding"].to_pylist() for t in (written, stored)), atol=0.01)


def test_an_export_and_a_model_give_the_same_index(old):
    # That release searched and filtered by every column.
    columns = {"text_columns": ["department", "price", "supplier"]}
    with mock.patch.object(
        DataSettings, "pick", return_value=DataSettings(title_weight=1, **columns)
    ):
        build_index(old / "export", old / "catalog.csv", old / "new")
        build_index(export(old / "model", old / "again"), old / "catalog.csv", old / "newer")
    for folder in (old / "new", old / "newer"):  # A catalogue that is read anew has fields.
        assert_same_results(old, folder, ["semantic"])
        assert Index.load(folder).search("pr1000")[0].product_id == "00000"
    assert Index.load(old / "new").model_fingerprint == Index.load(old / "index").model_fingerprint


def test_an_index_becomes_the_first_version_of_its_folder(old, write_csv):
    update_index(old / "index", write_csv("new.csv", ("product_id", "title"), ("a", "Zither")))
    assert Index.load(old / "index").search("zither")[0].product_id == "a"
    assert {path.name for path in (old / "index").iterdir()} == {"manifest.json", "versions"}
    rollback(old / "index")
    assert_same_results(old, old / "index")
    build_index(old / "export", old / "catalog.csv", old / "index")
    assert set(Index.load(old / "index").filters()) == {"department", "price"}


def test_what_an_index_kept_private_is_still_a_filter_but_in_no_answer(old):
    index = Index.load(old / "index")
    supplier = next(csv.DictReader((old / "catalog.csv").read_text().splitlines()))["supplier"]
    page = index.page(filter=f"supplier={supplier}", sort="price:asc")
    assert set(page.hits[0].fields) == set(index.filters()) == {"department", "price"}
    with pytest.raises(UserError, match="no attribute 'supplier'"):
        index.page(facets="supplier")


def test_a_folder_from_before_the_first_release_names_the_upgrade(old):
    path = old / "index/manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 1}))
    with pytest.raises(UserError, match="Run `amzn-match fit` again"):
        Index.load(old / "index")


def test_data_trains_and_a_checkpoint_resumes(old, caplog):
    caplog.set_level("INFO", "amzn_match")
    train(old / "data", old / "model", ModelSettings(8), TrainSettings(steps=40))
    assert "up to date" in caplog.text
    train(old / "data", old / "model", ModelSettings(8), TrainSettings(steps=45))
    assert "Resuming from step" in caplog.text
