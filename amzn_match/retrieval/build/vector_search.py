"""Chooses the cheapest codes with which vector search reaches its recall."""

import dataclasses
import math
from collections.abc import Callable

import faiss
import numpy as np

from amzn_match.retrieval.stores import vector_index
from amzn_match.retrieval.stores.quantized import QuantizedVectors
from amzn_match.retrieval.stores.vector_index import RECALL_DEPTH, VectorIndex

# Above the promised 0.98, since real queries may be harder than the ones that it is tuned on.
_WANTED_RECALL = 0.99
_DIMENSIONS_PER_CODE = (4, 2)
_EXTRA_CANDIDATES = (100, 150, 200, 300, 400, 600, 800, 1100, 1500, 2300, 3100)
_TRAINING_VECTORS, _VECTORS_AT_ONCE = 1 << 14, 1 << 15
_MAX_UNMEASURED_SHARE = 0.05
_BLOCK = 32  # How many products' codes Faiss packs together.


def tune(vectors: QuantizedVectors, sample_queries: Callable[[], np.ndarray]) -> VectorIndex:
    """Search stays exact in a small catalogue, and if no codes reach the recall."""
    if len(vectors) <= vector_index.MAX_EXACT_PRODUCTS or not len(queries := sample_queries()):
        return VectorIndex(vectors)
    floors = kth_best_scores(vectors, queries, RECALL_DEPTH)
    for dimensions in _DIMENSIONS_PER_CODE:
        count = vectors.width // math.gcd(vectors.width, dimensions)
        codes = faiss.IndexPQFastScan(vectors.width, count, 4, faiss.METRIC_INNER_PRODUCT)
        codes.train(vectors.take(slice(None, None, max(len(vectors) // _TRAINING_VECTORS, 1))))
        _add(codes, vectors)
        for extra in _EXTRA_CANDIDATES:
            index = VectorIndex(vectors, codes, extra)
            # By score and not by row, since equal titles tie.
            found = zip(index.search(queries, RECALL_DEPTH), floors, strict=True)
            hits = [np.count_nonzero(scores >= floor - 1e-6) for (_, scores), floor in found]
            if (recall := float(np.mean(hits)) / RECALL_DEPTH) >= _WANTED_RECALL:
                return dataclasses.replace(index, recall=recall)
    return VectorIndex(vectors)


def retune(
    earlier: VectorIndex, vectors: QuantizedVectors, rows: np.ndarray, changed: int
) -> VectorIndex | None:
    """Keeps the earlier codebook and tuning, or gives None once too many products have changed.

    `rows` has each vector's earlier row, or -1.
    """
    changes = earlier.changes + changed
    if earlier.codes is None or changes > _MAX_UNMEASURED_SHARE * len(earlier.vectors):
        return None
    # Faiss can remove any code, but adds only at the end. An update puts its products there.
    in_order = int(np.append(np.diff(rows, prepend=-1) > 0, False).argmin())
    codes = faiss.clone_index(earlier.codes)
    in_order -= in_order % _BLOCK  # Faiss would mix new codes with those left in a last block.
    codes.remove_ids(faiss.IDSelectorBatch(np.delete(np.arange(codes.ntotal), rows[:in_order])))
    _add(codes, vectors, in_order)
    return dataclasses.replace(earlier, vectors=vectors, codes=codes, changes=changes)


def kth_best_scores(vectors: QuantizedVectors, queries: np.ndarray, k: int) -> np.ndarray:
    """Each query's k-th highest dot product, by exact search."""
    best = np.full((len(queries), k), -np.inf, np.float32)
    for start in range(0, len(vectors), _VECTORS_AT_ONCE):
        part = queries @ vectors.take(slice(start, start + _VECTORS_AT_ONCE)).T
        for own, scores in zip(best, part, strict=True):
            own[:] = np.partition(np.append(own, scores[scores > own[0]]), -k)[-k:]
    return best[:, 0]


def _add(codes: faiss.Index, vectors: QuantizedVectors, first: int = 0) -> None:
    step = 8 * _VECTORS_AT_ONCE
    for start in range(first, len(vectors), step):
        codes.add(vectors.take(slice(start, start + step)))
