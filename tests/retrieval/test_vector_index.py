import numpy as np
import pytest

from amzn_match.retrieval import vector_index
from amzn_match.retrieval.vector_index import VectorIndex, fill_vectors


def unit(rng, count, width):
    vectors = rng.standard_normal((count, width), np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


@pytest.fixture(scope="module", params=[64, 30])
def built(request, tmp_path_factory):
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("vectors")
    products = unit(rng, vector_index.MAX_EXACT_PRODUCTS + 1, request.param)
    products = fill_vectors(len(products), products.__getitem__, folder)
    VectorIndex(products).tuned(lambda: unit(rng, 50, request.param)).save(folder)
    return VectorIndex.load(folder), unit(rng, 20, request.param)


@pytest.mark.parametrize("share", [None, 0.5, 0.05, 0.002, 0.0003, 0])
def test_recall_against_a_full_sort_with_any_filter(built, share):
    index, queries = built
    assert index.codes is not None and index.recall >= 0.95
    allowed = None if share is None else np.random.default_rng(1).random(len(index.array)) < share
    rows = np.arange(len(index.array)) if allowed is None else np.flatnonzero(allowed)
    missed = 0
    for query, (found, cosines) in zip(queries, index.search(queries, 100, allowed), strict=True):
        assert len(set(found) & set(rows)) == len(found) == min(100, len(rows))
        np.testing.assert_allclose(cosines, index.array[found] @ query, atol=1e-6)
        missed += len(set(rows[np.argsort(index.array[rows] @ -query)[:100]]) - set(found))
    assert missed <= 0.05 * 100 * len(queries)


def test_search_stays_exact_if_the_codes_cannot_reach_the_recall(monkeypatch):
    monkeypatch.setattr(vector_index, "MAX_EXACT_PRODUCTS", 1000)
    monkeypatch.setattr(vector_index, "_OVERSAMPLINGS", (1,))
    rng = np.random.default_rng(0)
    assert VectorIndex(unit(rng, 5000, 32)).tuned(lambda: unit(rng, 10, 32)).codes is None


def test_a_few_changes_keep_the_tuning_and_many_ask_for_a_new_one(built):
    index, queries = built
    rows = np.arange(len(queries), len(index.array) + len(queries))
    changed = index.merged(queries, rows)
    assert (changed.recall, changed.changes) == (index.recall, len(queries))
    assert [found[0] for found, _ in changed.search(queries, 1)] == list(rows[-20:] - 20)
    assert index.merged(queries[:0], rows[:-20:2]).codes is None


def test_vectors_written_in_parts_are_a_plain_numpy_file(tmp_path):
    vectors = unit(np.random.default_rng(0), 150_000, 4)
    assert np.array_equal(fill_vectors(len(vectors), vectors.__getitem__, tmp_path), vectors)
    assert np.array_equal(np.load(tmp_path / "vectors.npy"), vectors)
