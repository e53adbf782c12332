"""A searchable catalogue."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from amzn_match.artifacts import PathLike, read_manifest, reading
from amzn_match.config import SearchSettings
from amzn_match.readers.cells import text_array
from amzn_match.retrieval import behavior
from amzn_match.retrieval.calibration import Calibration
from amzn_match.retrieval.encoder import Encoder, SavedEncoder
from amzn_match.retrieval.lexical import LexicalIndex, analyze
from amzn_match.retrieval.lookup import Lookup
from amzn_match.retrieval.match import Match, Reading
from amzn_match.retrieval.neighbors import nearest, top_rows
from amzn_match.retrieval.part_numbers import index_part_numbers
from amzn_match.retrieval.spelling import respell, strange_words
from amzn_match.retrieval.word_vectors import WordVectors, embed_words
from amzn_match.schema import Tower, trec_id

MODEL_FOLDER = "model"
MIN_DEPTH = 150
_PRODUCTS_FILE, _VECTORS_FILE = "products.parquet", "vectors.npy"
_PART_NUMBERS_FILE = "part_numbers.parquet"
_QUERIES_AT_ONCE = 1024
_BEST_SELLERS = 100


class Hit(NamedTuple):
    product_id: str
    title: str
    score: float


@dataclasses.dataclass(frozen=True)
class Index:
    encoder: Encoder
    products: pa.Table
    """product_id and title. Everything else names a product by its row here."""
    vectors: np.ndarray
    word_vectors: WordVectors
    lexical: LexicalIndex
    part_numbers: Lookup
    behavior: Lookup
    calibration: Calibration

    @classmethod
    def build(
        cls,
        catalog: pa.Table,
        encoder: Encoder,
        history: pa.Table,
        calibration: Calibration,
        language: str,
    ) -> "Index":
        """`catalog` has product_id, title, text and its normalised `words`."""
        words = catalog["words"].combine_chunks()
        analysis = analyze(words)
        return cls(
            encoder,
            catalog.select(["product_id", "title"]).combine_chunks(),
            encoder.embed(words, Tower.PRODUCT),
            WordVectors.build(analysis, encoder),
            LexicalIndex.build(analysis, language),
            index_part_numbers(catalog, encoder),
            behavior.join_catalog(history, catalog["product_id"]),
            calibration,
        )

    def save(self, folder: Path) -> None:
        """Writes all but the model, which the caller copies to MODEL_FOLDER."""
        pq.write_table(self.products, folder / _PRODUCTS_FILE)
        np.save(folder / _VECTORS_FILE, self.vectors)
        self.word_vectors.save(folder)
        self.lexical.save(folder)
        self.part_numbers.save(folder / _PART_NUMBERS_FILE)
        self.behavior.save(folder / behavior.BEHAVIOR_FILE)
        self.calibration.save(folder)

    @classmethod
    def load(cls, index_dir: PathLike) -> "Index":
        folder, manifest = Path(index_dir), read_manifest(index_dir, "index")
        with reading(folder, "index"):
            return cls(
                SavedEncoder(folder / MODEL_FOLDER),
                pq.ParquetFile(folder / _PRODUCTS_FILE).read().combine_chunks(),
                np.asarray(np.load(folder / _VECTORS_FILE, mmap_mode="r")),
                WordVectors.load(folder),
                LexicalIndex.load(folder, manifest.settings["language"]),
                Lookup.load(folder / _PART_NUMBERS_FILE),
                Lookup.load(folder / behavior.BEHAVIOR_FILE),
                Calibration.load(folder),
            )

    def search(self, query: str, settings: SearchSettings = SearchSettings()) -> list[Hit]:
        """The best products for a query, best first."""
        return next(self.search_all([query], settings))

    def search_all(
        self, queries: Sequence[str], settings: SearchSettings = SearchSettings()
    ) -> Iterator[list[Hit]]:
        """`search` for each query, and much faster than one at a time."""
        mode = settings.mode
        for match in self.match(queries, max(settings.k, MIN_DEPTH), mode):
            products = match.candidates(mode)
            scores = match.scores(mode, products)
            if settings.cutoff is not False:
                passes = match.passes_cutoff(mode, products, settings.precision)
                products, scores = products[passes], scores[passes]
            best = self.order(products, scores)[: settings.k]
            rows = self.products.take(products[best]).to_pydict().values()
            yield list(map(Hit, *rows, scores[best].tolist()))

    def match(
        self, queries: Sequence[str], depth: int = MIN_DEPTH, mode: str = "hybrid"
    ) -> Iterator[Match]:
        for at in range(0, len(queries), _QUERIES_AT_ONCE):
            texts = self.encoder.normalize(text_array(list(queries[at : at + _QUERIES_AT_ONCE])))
            words = analyze(texts).by_text()
            vectors = np.zeros((len(texts), self.vectors.shape[1]), np.float32)
            strange: set[str] = set()
            if mode != "lexical":
                vectors = self.encoder.embed(texts, Tower.QUERY)
                strange = strange_words(words, self.lexical, self.encoder)
            literal = self._readings(words, vectors, depth)
            respelt, word_vectors = {}, {}
            if mode == "hybrid":
                respelt = self._respelt(literal, strange, depth)
                distinct = sorted({w for each in (*literal, *respelt.values()) for w in each.words})
                word_vectors = dict(zip(distinct, embed_words(distinct, self.encoder), strict=True))
            for row, text in enumerate(texts.to_pylist()):
                readings = literal[row], respelt.get(row, literal[row])
                is_strange = strange.issuperset(words[row])
                yield Match(self, text, *readings, word_vectors, is_strange, depth)

    def _readings(self, words: list[list[str]], vectors: np.ndarray, depth: int) -> list[Reading]:
        # A text without tokens has a zero vector, which is near to nothing.
        found = iter(nearest(vectors[vectors.any(axis=1)], self.vectors, depth))
        neighbors = [next(found) if vector.any() else np.zeros(0, np.int64) for vector in vectors]
        neighbors = [rows[self.vectors[rows, 0] != 0] for rows in neighbors]
        return list(map(Reading, words, vectors, neighbors))

    def _respelt(self, literal: list[Reading], strange: set[str], depth: int) -> dict[int, Reading]:
        """The queries that respelling changes. Each vector lies between the two spellings'."""
        words = respell([reading.words for reading in literal], strange, self.lexical, self.encoder)
        changed = {row: new for row, new in enumerate(words) if new != literal[row].words}
        if not changed:
            return {}
        vectors = self.encoder.embed(pa.array(map(" ".join, changed.values())), Tower.QUERY)
        vectors = vectors + [literal[row].vector for row in changed]
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)
        return dict(zip(changed, self._readings([*changed.values()], vectors, depth), strict=True))

    def order(self, products: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Best first, and equal scores by descending id, which is how trec_eval reads a run."""
        order = np.argsort(-scores, kind="stable")
        if (np.diff(scores[order]) == 0).any():
            ids = self.products["product_id"].take(products).to_pylist()
            order = np.lexsort((np.array(list(map(trec_id, ids))), scores))[::-1]
        return order

    @functools.cached_property
    def sales(self) -> np.ndarray:
        return behavior.sales(self.behavior, len(self.products))

    @functools.cached_property
    def best_sellers(self) -> np.ndarray:
        best = top_rows(self.sales, _BEST_SELLERS)
        return best[self.sales[best] > 0]
