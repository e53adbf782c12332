"""The products nearest to a query.

Faiss scans a 4-bit code for every few dimensions, and the best of those are then scored with their
vectors. Short queries lie far from any cluster of products, so an inverted file or a graph would
need to visit most of the catalogue to reach the same recall.
"""

import dataclasses
import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import faiss
import numpy as np

from amzn_match.artifacts import write_json
from amzn_match.retrieval.stores.quantized import QuantizedVectors
from amzn_match.retrieval.stores.selection import top_places

RECALL_DEPTH = 100
# So few products are quicker to score than the codes are to scan.
MAX_EXACT_PRODUCTS = 4096
_EXACT_PER_WANTED = 8
_QUERIES_PER_THREAD = 32
_VECTORS, _CODES_FILE, _TUNING_FILE = "vectors", "codes.faiss", "codes.json"


class Neighbors(NamedTuple):
    """In no order."""

    products: np.ndarray
    cosines: np.ndarray


@dataclasses.dataclass(frozen=True)
class VectorIndex:
    vectors: QuantizedVectors
    codes: faiss.Index | None = None
    extra_candidates: int = 0
    """How many more than the wanted products the codes give, for the top 100."""
    recall: float = 1.0
    changes: int = 0
    """How many products were added, changed or deleted since the recall was measured."""

    def save(self, folder: Path) -> None:
        self.vectors.save(folder / _VECTORS)
        if self.codes is not None:
            (folder / _CODES_FILE).write_bytes(faiss.serialize_index(self.codes).data)
            tuning = {
                name: getattr(self, name) for name in ("extra_candidates", "recall", "changes")
            }
            write_json(folder / _TUNING_FILE, tuning)

    @classmethod
    def load(cls, folder: Path) -> VectorIndex:
        vectors = QuantizedVectors.load(folder / _VECTORS)
        if not (folder / _CODES_FILE).exists():
            return cls(vectors)
        codes = faiss.read_index(str(folder / _CODES_FILE))
        return cls(vectors, codes, **json.loads((folder / _TUNING_FILE).read_bytes()))

    @property
    def width(self) -> int:
        return self.vectors.width

    def describe(self) -> str:
        if self.codes is None:
            return "Vector search is exact."
        return f"Vector search finds {self.recall:.1%} of the exact top {RECALL_DEPTH}."

    def search(
        self, queries: np.ndarray, k: int, allowed: np.ndarray | None = None
    ) -> list[Neighbors]:
        """Each query's k nearest allowed products. A zero vector is near to nothing."""
        if len(queries) > _QUERIES_PER_THREAD:
            parts = np.array_split(queries, -(-len(queries) // _QUERIES_PER_THREAD))
            with ThreadPoolExecutor(os.cpu_count()) as executor:
                found = executor.map(lambda part: self.search(part, k, allowed), parts)
                return [neighbors for part in found for neighbors in part]
        results = []
        for query, rows in zip(queries, self._candidates(queries, k, allowed), strict=True):
            scores = self.vectors.dots(rows, query)
            best = top_places(rows, scores, k)
            best = best[scores[best] != 0]
            results.append(Neighbors(rows[best], scores[best]))
        return results

    def _candidates(
        self, queries: np.ndarray, k: int, allowed: np.ndarray | None
    ) -> list[np.ndarray]:
        count = len(self.vectors) if allowed is None else np.count_nonzero(allowed)
        if self.codes is None or count <= max(MAX_EXACT_PRODUCTS, _EXACT_PER_WANTED * k):
            return [np.arange(count) if allowed is None else np.flatnonzero(allowed)] * len(queries)
        options = None
        if allowed is not None:
            bitmap = np.packbits(allowed, bitorder="little")
            selector = faiss.IDSelectorBitmap(len(bitmap), faiss.swig_ptr(bitmap))
            options = faiss.SearchParameters()
            options.sel = selector
        wanted = k + round(self.extra_candidates * max(k / RECALL_DEPTH, 1) ** 0.5)
        # OpenMP's threads would not survive a fork. The setting is this thread's own.
        usual = faiss.omp_get_max_threads()
        faiss.omp_set_num_threads(1)
        try:
            _, found = self.codes.search(queries, wanted, params=options)
        finally:
            faiss.omp_set_num_threads(usual)
        return [rows[rows >= 0] for rows in found]
