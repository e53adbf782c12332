"""The products nearest to a query: exactly in a small catalogue, and with Faiss in a large one.

Faiss scans a 4-bit code for every few dimensions, and the best of those are then scored exactly.
Short queries lie far from any cluster of products, so an inverted file or a graph would need to
visit most of the catalogue to reach the same recall.
"""

import dataclasses
import json
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import faiss
import numpy as np

from amzn_match.artifacts import write_json
from amzn_match.retrieval.faiss_threads import faiss_threads
from amzn_match.retrieval.neighbors import nearest, top_rows

MAX_EXACT_PRODUCTS = 100_000
RECALL_DEPTH = 100
# Above the promised 0.95, since real queries may be harder than the ones that it is tuned on.
_WANTED_RECALL = 0.98
_DIMENSIONS_PER_CODE, _OVERSAMPLINGS = (4, 2), (2, 4, 6, 8, 11, 16, 24, 32)
_TRAINING_VECTORS = 1 << 16
_VECTORS_AT_ONCE = 1 << 16
_QUERIES_PER_THREAD = 16
_MAX_UNMEASURED_SHARE = 0.05
# So few allowed products are quicker to score than the codes are to scan.
_MAX_GATHERED = 4096
_VECTORS_FILE, _CODES_FILE, _TUNING_FILE = "vectors.npy", "codes.faiss", "codes.json"


def read_vectors(folder: Path, mapped: bool = True) -> np.ndarray:
    """Mapping is quicker, but only for a process that ends before the file could change."""
    return np.asarray(np.load(folder / _VECTORS_FILE, "r" if mapped else None))


def fill_vectors(
    count: int, make: Callable[[slice], np.ndarray], folder: Path | None
) -> np.ndarray:
    """With a folder they go straight to its file, which spares a second copy in memory."""
    if folder is None:
        return make(slice(None))
    with open(folder / _VECTORS_FILE, "wb") as file, ThreadPoolExecutor(1) as beside:
        header = np.lib.format.header_data_from_array_1_0(empty := make(slice(0)))
        np.lib.format.write_array_header_1_0(file, header | {"shape": (count, empty.shape[1])})
        written = beside.submit(file.write, b"")
        for start in range(0, count, _VECTORS_AT_ONCE):
            part = make(slice(start, start + _VECTORS_AT_ONCE))
            written.result()
            written = beside.submit(file.write, part.data)
        written.result()
    return read_vectors(folder)


@dataclasses.dataclass(frozen=True)
class VectorIndex:
    array: np.ndarray
    codes: faiss.Index | None = None
    oversampling: int = 1
    """How many candidates the codes give for each result."""
    recall: float = 1.0
    changes: int = 0
    """How many products were added, changed or deleted since the recall was measured."""

    def tuned(self, sample_queries: Callable[[], np.ndarray]) -> "VectorIndex":
        """With the cheapest codes that reach the recall, or exact if none do."""
        array = self.array
        if len(array) <= MAX_EXACT_PRODUCTS or self.codes is not None:
            return self
        queries = sample_queries()
        floors = [scores.min() for _, scores in self.search(queries, RECALL_DEPTH)]
        for codes in (_encode(array, dimensions) for dimensions in _DIMENSIONS_PER_CODE):
            for oversampling in _OVERSAMPLINGS:
                index = VectorIndex(array, codes, oversampling)
                # By score and not by row, since equal titles tie.
                found = zip(index.search(queries, RECALL_DEPTH), floors, strict=True)
                hits = [np.count_nonzero(scores >= floor - 1e-6) for (_, scores), floor in found]
                if (recall := float(np.mean(hits)) / RECALL_DEPTH) >= _WANTED_RECALL:
                    return dataclasses.replace(index, recall=recall)
        return self

    def merged(
        self, later: np.ndarray, rows: np.ndarray, folder: Path | None = None
    ) -> "VectorIndex":
        """These rows of this one's vectors followed by the later ones, with the same codebook."""

        def take(part: slice) -> np.ndarray:
            vectors = self.array.take(rows[part], axis=0, mode="clip")
            places = rows[part] - len(self.array)
            vectors[places >= 0] = later[places[places >= 0]]
            return vectors

        array = fill_vectors(len(rows), take, folder)
        changes = self.changes + max(len(later), len(self.array) - len(rows) + len(later))
        if self.codes is None or changes > _MAX_UNMEASURED_SHARE * len(self.array):
            return VectorIndex(array)
        codes = faiss.clone_index(self.codes)
        codes.reset()
        codes.add(array)
        return VectorIndex(array, codes, self.oversampling, self.recall, changes)

    def save(self, folder: Path) -> None:
        """Writes the codes, beside the vectors that `fill_vectors` put there."""
        if self.codes is not None:
            (folder / _CODES_FILE).write_bytes(faiss.serialize_index(self.codes).data)
            tuning = {
                "oversampling": self.oversampling,
                "recall": self.recall,
                "changes": self.changes,
            }
            write_json(folder / _TUNING_FILE, tuning)

    @classmethod
    def load(cls, folder: Path, mapped: bool = False) -> "VectorIndex":
        if not (folder / _CODES_FILE).exists():
            return cls(read_vectors(folder, mapped))
        codes = faiss.deserialize_index(np.fromfile(folder / _CODES_FILE, np.uint8))
        return cls(
            read_vectors(folder, mapped), codes, **json.loads((folder / _TUNING_FILE).read_bytes())
        )

    @property
    def width(self) -> int:
        return self.array.shape[1]

    def describe(self) -> str:
        if self.codes is None:
            return "Vector search is exact."
        return f"Vector search finds {self.recall:.1%} of the exact top {RECALL_DEPTH}."

    def search(
        self, queries: np.ndarray, k: int, allowed: np.ndarray | None = None
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each query, the rows and cosines of its k nearest allowed products, in no order.

        A text without tokens has a zero vector, which is near to nothing.
        """
        has_tokens = np.asarray(queries.any(axis=1))
        candidates, results = iter(self._candidates(queries[has_tokens], k, allowed)), []
        for query, is_usable in zip(queries, has_tokens, strict=True):
            rows = next(candidates) if is_usable else np.zeros(0, np.int64)
            scores = self.array.take(rows, axis=0) @ query
            best = top_rows(scores, k)
            best = best[scores[best] != 0]
            results.append((rows[best], scores[best]))
        return results

    def _candidates(
        self, queries: np.ndarray, k: int, allowed: np.ndarray | None
    ) -> list[np.ndarray]:
        if not len(queries):
            return []
        if allowed is not None and np.count_nonzero(allowed) <= _MAX_GATHERED:
            return [np.flatnonzero(allowed)] * len(queries)
        if self.codes is None:
            return nearest(queries, self.array, k, allowed)
        options = None
        if allowed is not None:
            bitmap = np.packbits(allowed, bitorder="little")
            selector = faiss.IDSelectorBitmap(len(bitmap), faiss.swig_ptr(bitmap))
            options = faiss.SearchParameters()
            options.sel = selector
        wanted = max(k, RECALL_DEPTH) * self.oversampling
        with faiss_threads(math.ceil(len(queries) / _QUERIES_PER_THREAD)):
            _, found = self.codes.search(queries, wanted, params=options)
        return [np.sort(rows[rows >= 0]) for rows in found]


def _encode(array: np.ndarray, dimensions_per_code: int) -> faiss.Index:
    width = array.shape[1]
    count = width // math.gcd(width, dimensions_per_code)
    codes = faiss.IndexPQFastScan(width, count, 4, faiss.METRIC_INNER_PRODUCT)
    codes.train(np.ascontiguousarray(array[:: max(len(array) // _TRAINING_VECTORS, 1)]))
    codes.add(array)
    return codes
