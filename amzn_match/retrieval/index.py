"""A searchable catalogue."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from amzn_match.artifacts import PathLike, reading
from amzn_match.artifacts.index_versions import live_version
from amzn_match.config import SearchSettings
from amzn_match.errors import UserError
from amzn_match.readers.cells import text_array
from amzn_match.retrieval import behavior
from amzn_match.retrieval.calibration import Calibration
from amzn_match.retrieval.encoder import Encoder, SavedEncoder
from amzn_match.retrieval.filters import Attributes
from amzn_match.retrieval.lexical import LexicalIndex
from amzn_match.retrieval.lookup import Lookup
from amzn_match.retrieval.match import Match
from amzn_match.retrieval.neighbors import top_rows
from amzn_match.retrieval.products import read_products
from amzn_match.retrieval.readings import read_queries
from amzn_match.retrieval.vector_index import VectorIndex
from amzn_match.retrieval.word_vectors import WordVectors
from amzn_match.schema import Tower, trec_id

MODEL_FOLDER = "model"
# How many candidates each source gives at the least.
_MIN_DEPTHS = {"hybrid": 150, "lexical": 150, "semantic": 100}
_PART_NUMBERS_FILE = "part_numbers.parquet"
_QUERIES_AT_ONCE = 1024
_BEST_SELLERS = 100


class Hit(NamedTuple):
    product_id: str
    title: str
    score: float


@dataclasses.dataclass(frozen=True)
class Index:
    """It never changes, so threads may share it."""

    encoder: Encoder
    products: pa.Table
    """product_id, title and variants. Everything else names a product by its row here."""
    vectors: VectorIndex
    word_vectors: WordVectors
    lexical: LexicalIndex
    part_numbers: Lookup
    behavior: Lookup
    attributes: Attributes
    calibration: Calibration
    fingerprint: str = ""
    model_fingerprint: str = ""

    def save(self, folder: Path) -> None:
        """Writes all but the model, the catalogue and its vectors."""
        for part in (self.vectors, self.word_vectors, self.lexical, self.attributes):
            part.save(folder)
        self.part_numbers.save(folder / _PART_NUMBERS_FILE)
        self.behavior.save(folder / behavior.BEHAVIOR_FILE)
        self.calibration.save(folder)

    @classmethod
    def load(
        cls, index_dir: PathLike, loaded: "Index | None" = None, mapped: bool = False
    ) -> "Index":
        """Shares the model of an index that is already `loaded`, if it is the same one.

        `mapped` leaves the vectors in their file, which must then not be overwritten.
        """
        folder = live_version(index_dir)
        with reading(folder, "index") as manifest:
            model, products = manifest.facts["model_fingerprint"], read_products(folder)
            shared = loaded.encoder if loaded and loaded.model_fingerprint == model else None
            return cls(
                shared or SavedEncoder(folder / MODEL_FOLDER),
                products,
                VectorIndex.load(folder, mapped),
                WordVectors.load(folder),
                LexicalIndex.load(folder, manifest.settings["language"]),
                Lookup.load(folder / _PART_NUMBERS_FILE),
                Lookup.load(folder / behavior.BEHAVIOR_FILE),
                Attributes.load(folder, products),
                Calibration.load(folder),
                manifest.fingerprint,
                model,
            )

    def search(
        self, query: str, settings: SearchSettings = SearchSettings(), **changes: Any
    ) -> list[Hit]:
        """The best products for a query, best first. Keywords such as `k=5` change settings."""
        return next(self.search_all([query], settings, **changes))

    def search_all(
        self, queries: Sequence[str], settings: SearchSettings = SearchSettings(), **changes: Any
    ) -> Iterator[list[Hit]]:
        """`search` for each query, and much faster than one at a time."""
        settings = dataclasses.replace(settings, **changes) if changes else settings
        return (self.hits(*match.ranked(settings)) for match in self.match(queries, settings))

    def search_vector(self, vector: np.ndarray, model_fingerprint: str, k: int = 10) -> list[Hit]:
        """The products nearest to a vector that this index's model made elsewhere."""
        if model_fingerprint != self.model_fingerprint:
            raise UserError(
                f"The vector is of model {model_fingerprint}, and the index of "
                f"{self.model_fingerprint}. Encode the text again with the index's model."
            )
        ((products, scores),) = self.vectors.search(np.array([vector], np.float32), k)
        best = self.order(products, scores)
        return self.hits(products[best], scores[best])

    def encode(self, texts: Sequence[str], tower: str = "query") -> np.ndarray:
        """Unit vectors of queries or of products. A text without words gets zeros."""
        if isinstance(texts, str):
            return self.encode([texts], tower)[0]
        return self.encoder.encode(text_array(list(texts)), Tower[tower.upper()])

    def match(
        self, queries: Sequence[str], settings: SearchSettings = SearchSettings()
    ) -> Iterator[Match]:
        depth = max(settings.k, _MIN_DEPTHS[settings.mode])
        allowed = self.attributes.allowed(settings.filter)
        for at in range(0, len(queries), _QUERIES_AT_ONCE):
            some = queries[at : at + _QUERIES_AT_ONCE]
            yield from read_queries(self, some, settings.mode, depth, allowed)

    def hits(self, products: np.ndarray, scores: np.ndarray) -> list[Hit]:
        ids, titles = (self.products[name].take(products) for name in ("product_id", "title"))
        return list(
            map(Hit._make, zip(ids.to_pylist(), titles.to_pylist(), scores.tolist(), strict=True))
        )

    def order(self, products: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Best first, and equal scores by descending id, which is how trec_eval reads a run."""
        order = np.argsort(-scores, kind="stable")
        is_tied = np.diff(scores[order]) == 0
        if is_tied.any():
            places = np.flatnonzero(np.append(is_tied, False) | np.append(False, is_tied))
            tied = order[places]
            ids = self.products["product_id"].take(products[tied]).to_pylist()
            order[places] = tied[np.lexsort((np.array([*map(trec_id, ids)]), scores[tied]))[::-1]]
        return order

    def warm_up(self) -> None:
        """Does the work that the first searches would otherwise wait for."""
        self.search(f"{self.products['title'][0]} wrmup")
        self.encode(["product"], "product")

    @functools.cached_property
    def sales(self) -> np.ndarray:
        return behavior.sales(self.behavior, len(self.products))

    @functools.cached_property
    def best_sellers(self) -> np.ndarray:
        sold = np.flatnonzero(self.sales)
        return sold[top_rows(self.sales[sold], _BEST_SELLERS)]
