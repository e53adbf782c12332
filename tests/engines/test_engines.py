import json
import shutil
import subprocess
import uuid

import numpy as np
import pyarrow.parquet as pq
import pytest

from amzn_match import Index, UserError
from amzn_match.artifacts.index_versions import live_version
from amzn_match.config import VectorSettings
from amzn_match.retrieval.build.catalog import read_products
from amzn_match.stages.index import update_index
from amzn_match.stages.vectors import write_vectors

HOSTILE_ID = "a'); DROP TABLE x; --\t\\.\n\"é"


@pytest.fixture(scope="module")
def source(demo, tmp_path_factory):
    """An index with a hostile id and a product without words, and the vectors to expect."""
    folder = tmp_path_factory.mktemp("engines")
    added = [{"product_id": HOSTILE_ID, "title": "Red Sofa"}, {"product_id": "?", "title": "???"}]
    (folder / "added.jsonl").write_text("\n".join(map(json.dumps, added)))
    update_index(shutil.copytree(demo[0] / "index", folder / "index"), folder / "added.jsonl")
    index = Index.load(folder / "index")
    products = read_products(live_version(folder / "index")).to_pydict()
    vectors = dict(
        zip(products["product_id"], index.encode(products["text"], "product"), strict=True)
    )
    del vectors["?"]
    return folder / "index", index, vectors


def test_parquet(source, run, tmp_path):
    index_dir, index, expected = source
    assert run("vectors", index_dir=index_dir, output_dir=tmp_path).returncode == 0
    table = pq.read_table(tmp_path / "vectors.parquet")
    assert table["product_id"].to_pylist() == list(expected)
    np.testing.assert_array_equal(table["embedding"].to_pylist(), list(expected.values()))
    assert table.schema.metadata[b"model"].decode() == index.model_fingerprint


@pytest.mark.parametrize("engine", ["opensearch", "elasticsearch"])
def test_bulk_files_touch_only_the_vector_and_the_cutoff_is_translated(source, tmp_path, engine):
    index_dir, index, expected = source
    write_vectors(index_dir, tmp_path, VectorSettings(engine, "v"))
    lines = [
        json.loads(line)
        for p in sorted(tmp_path.glob("bulk-*"))
        for line in p.read_bytes().splitlines()
    ]
    assert lines[::2] == [{"update": {"_id": name}} for name in expected]
    assert {(*line, *line["doc"]) for line in lines[1::2]} == {("doc", "v")}
    found = np.array([line["doc"]["v"] for line in lines[1::2]], np.float32)
    np.testing.assert_array_equal(found, list(expected.values()))

    query = json.loads((tmp_path / "query.json").read_text())
    cosine = index.calibration.cutoff.score_for(None)
    if engine == "opensearch":
        score = query["query"]["bool"]["should"][1]["function_score"]["min_score"]
        assert 2 * score - 1 == pytest.approx(cosine)
    else:
        assert query["knn"]["similarity"] == pytest.approx(cosine)


def test_a_name_cannot_carry_sql():
    with pytest.raises(UserError, match="--name"):
        VectorSettings("pgvector", 'x"; DROP TABLE y')


@pytest.mark.services
def test_pgvectors_top_100_agrees_with_ours(source, service, tmp_path):
    (index_dir, index, vectors), name = source, f"test_{uuid.uuid4().hex}"

    def psql(*arguments):
        command = ["psql", "-XqAt", "-v", "ON_ERROR_STOP=1", service("POSTGRES"), *arguments]
        return subprocess.run(command, cwd=tmp_path, check=True, capture_output=True).stdout

    def search(text, *arguments):
        call = ", ".join([f"'{index.encode(text).tolist()}'", *arguments])
        rows = f"SELECT json_object_agg(product_id, score) FROM {name}_search({call})"
        # In so small a table, the planner would skip the HNSW index.
        return json.loads(psql("-c", f"SET enable_seqscan = off; {rows}").strip() or "{}")

    write_vectors(index_dir, tmp_path, VectorSettings("pgvector", name))
    psql("-f", "load.sql")
    lowest = index.calibration.cutoff.score_for(None)
    try:
        for text in ("red sofa", "wireles hedphones", "blue jumper"):
            hits = index.search(text, mode="semantic", k=100, cutoff=False)
            for cutoff, found in ((-1, search(text, "100", "-1")), (lowest, search(text))):
                expected = {hit.product_id: hit.score for hit in hits if hit.score >= cutoff}
                exact = {product: vectors[product] @ index.encode(text) for product in found}
                assert found == pytest.approx(exact, abs=1e-5)
                # Our own vectors have a byte a dimension, so the lists may differ at their edge.
                edge = max(cutoff, hits[-1].score)
                for product in found | expected:
                    ours, theirs = expected.get(product, edge), found.get(product, edge)
                    assert ours == pytest.approx(theirs, abs=3e-3)
        assert HOSTILE_ID in search("red sofa")
        assert search("") == {}
    finally:
        psql("-c", f"DROP FUNCTION {name}_search; DROP TABLE {name}")
