import numpy as np
import pytest

from amzn_match.retrieval.build import vector_search
from amzn_match.retrieval.build.vector_search import kth_best_scores, retune, tune
from amzn_match.retrieval.stores.quantized import QuantizedVectors
from amzn_match.retrieval.stores.vector_index import VectorIndex


def unit(rng, count, width):
    vectors = rng.standard_normal((count, width), np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def quantized(vectors):
    return QuantizedVectors.of(np.array_split(vectors, 3), *vectors.shape)


@pytest.fixture(scope="module", params=[64, 30])
def built(request, tmp_path_factory):
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("vectors")
    products = unit(rng, 40_000, request.param)
    tune(quantized(products), lambda: unit(rng, 50, request.param)).save(folder)
    return VectorIndex.load(folder), products, unit(rng, 40, request.param)


@pytest.mark.parametrize("share", [None, 0.5, 0.05, 0.002, 0.0003, 0])
def test_recall_against_a_full_sort_of_the_floats_with_any_filter(built, share):
    index, products, queries = built
    assert index.codes is not None and index.recall >= 0.98
    allowed = None if share is None else np.random.default_rng(1).random(len(products)) < share
    rows = np.arange(len(products)) if allowed is None else np.flatnonzero(allowed)
    missed = 0
    for query, (found, cosines) in zip(queries, index.search(queries, 100, allowed), strict=True):
        assert len(set(found) & set(rows)) == len(found) == min(100, len(rows))
        np.testing.assert_allclose(cosines, products[found] @ query, atol=0.006)
        missed += len(set(rows[np.argsort(products[rows] @ -query)[:100]]) - set(found))
    assert missed <= 0.025 * 100 * len(queries)


def test_the_kth_best_score_equals_a_full_sort(built):
    index, _, queries = built
    expected = np.sort(queries @ index.vectors.take(slice(None)).T)[:, -7]
    np.testing.assert_allclose(kth_best_scores(index.vectors, queries, 7), expected, atol=1e-6)


def test_search_stays_exact_if_the_codes_cannot_reach_the_recall(monkeypatch):
    monkeypatch.setattr(vector_search, "_EXTRA_CANDIDATES", (0,))
    rng = np.random.default_rng(0)
    assert tune(quantized(unit(rng, 5000, 32)), lambda: unit(rng, 10, 32)).codes is None


def test_a_few_changes_keep_the_tuning_and_many_ask_for_a_new_one(built):
    index, products, queries = built
    kept = np.delete(np.arange(len(products)), np.s_[7 : 7 + len(queries)])
    vectors = quantized(np.vstack([products[kept], queries]))
    rows = np.append(kept, np.full(len(queries), -1))
    changed = retune(index, vectors, rows, len(queries))
    assert (changed.recall, changed.changes) == (index.recall, len(queries))
    assert [found[0] for found, _ in changed.search(queries, 1)] == list(
        range(len(kept), len(rows))
    )

    afresh = retune(index, vectors, np.full(len(rows), -1), len(queries))
    for ours, expected in zip(
        *(each.codes.search(queries, 50) for each in (changed, afresh)), strict=True
    ):
        np.testing.assert_array_equal(ours, expected)
    assert retune(changed, vectors, rows, 1990) is None
