"""A searchable catalogue."""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from amzn_match.artifacts import Manifest, PathLike, reading
from amzn_match.config import SearchSettings
from amzn_match.errors import UserError
from amzn_match.retrieval.migration import in_current_format
from amzn_match.retrieval.query.lexicon import Lexicon
from amzn_match.retrieval.query.parsing import parse_queries
from amzn_match.retrieval.ranking.calibration import Calibration
from amzn_match.retrieval.ranking.match import Match, Scope
from amzn_match.retrieval.stores.contents import ARRAY_STORES, Stores
from amzn_match.retrieval.stores.encoder import Encoder
from amzn_match.retrieval.stores.vector_index import VectorIndex
from amzn_match.schema import Tower

MODEL_FOLDER = "model"
# How many candidates each source gives at the least.
_MIN_DEPTHS = {"hybrid": 150, "lexical": 150, "semantic": 100}
_QUERIES_AT_ONCE = 1024


class Hit(NamedTuple):
    product_id: str
    title: str
    score: float


class Index:
    """Threads and forked processes may share it. Its files are mapped, so never overwrite them."""

    def __init__(
        self,
        stores: Stores,
        calibration: Calibration,
        fingerprint: str = "",
        model_fingerprint: str = "",
    ) -> None:
        self.stores, self.calibration, self.products = stores, calibration, stores.products
        self.fingerprint, self.model_fingerprint = fingerprint, model_fingerprint
        self._lexicon = Lexicon(stores)

    def save(self, folder: Path) -> None:
        """Writes all but the model."""
        for name in ARRAY_STORES:
            getattr(self.stores, name).save(folder / name)
        self.stores.vectors.save(folder)
        self.calibration.save(folder)

    @classmethod
    def load(cls, index_dir: PathLike) -> "Index":
        with in_current_format(index_dir) as folder, reading(folder, "index") as manifest:
            arrays: dict[str, Any] = {n: kind.load(folder / n) for n, kind in ARRAY_STORES.items()}
            encoder, vectors = Encoder.load(folder / MODEL_FOLDER), VectorIndex.load(folder)
            stores = Stores(encoder, stored_language(manifest), vectors, **arrays)
            model = manifest.facts["model_fingerprint"]
            return cls(stores, Calibration.load(folder), manifest.fingerprint, model)

    def search(
        self, query: str, settings: SearchSettings = SearchSettings(), **changes: Any
    ) -> list[Hit]:
        """The best products for a query, best first. Keywords such as `k=5` change settings."""
        return next(self.search_all([query], settings, **changes))

    def search_all(
        self, queries: Sequence[str], settings: SearchSettings = SearchSettings(), **changes: Any
    ) -> Iterator[list[Hit]]:
        """`search` for each query. In a large catalogue it is much faster than one at a time."""
        settings = dataclasses.replace(settings, **changes) if changes else settings
        return (self.hits(*match.ranked(settings)) for match in self.match(queries, settings))

    def search_vector(self, vector: np.ndarray, model_fingerprint: str, k: int = 10) -> list[Hit]:
        """The products nearest to a vector that this index's model made elsewhere."""
        if model_fingerprint != self.model_fingerprint:
            raise UserError(
                f"The vector is of model {model_fingerprint}, and the index of "
                f"{self.model_fingerprint}. Encode the text again with the index's model."
            )
        vectors, width = np.array([vector], np.float32), self.stores.vectors.width
        if vectors.shape != (1, width) or k < 1:
            raise UserError(f"Give one vector of {width} numbers, and a k of 1 or more.")
        ((products, scores),) = self.stores.vectors.search(vectors, max(k, _MIN_DEPTHS["semantic"]))
        best = self.products.order(products, scores)[:k]
        return self.hits(products[best], scores[best])

    def encode(self, texts: Sequence[str], tower: str = "query") -> np.ndarray:
        """Unit vectors of queries or of products. A text without words gets zeros."""
        if isinstance(texts, str):
            return self.encode([texts], tower)[0]
        return self.stores.encoder.encode(_as_texts(texts), Tower[tower.upper()])

    def match(
        self, queries: Sequence[str], settings: SearchSettings = SearchSettings()
    ) -> Iterator[Match]:
        allowed = self.stores.attributes.allowed(settings.filter, len(self.products))
        scope = Scope(max(settings.k, _MIN_DEPTHS[settings.mode]), allowed)
        queries = _as_texts(queries)
        for at in range(0, len(queries), _QUERIES_AT_ONCE):
            some = queries[at : at + _QUERIES_AT_ONCE]
            parsed = parse_queries(some, self._lexicon, rewrites=settings.mode == "hybrid")
            neighbors = [np.zeros(0, np.int64)] * len(parsed)
            if settings.mode != "lexical":
                vectors = np.array([query.rewrites[0].vector for query in parsed])
                neighbors = [each.products for each in self.stores.vectors.search(vectors, *scope)]
            for query, nearest in zip(parsed, neighbors, strict=True):
                yield Match(query, nearest, scope, self._lexicon, self.calibration)

    def hits(self, products: np.ndarray, scores: np.ndarray) -> list[Hit]:
        ids, titles = self.products.ids.take(products), self.products.titles.take(products)
        return list(map(Hit, ids, titles, scores.tolist()))

    def warm_up(self) -> None:
        """Does the work that the first searches would otherwise wait for."""
        title = self.products.titles.take([0])[0]
        self.search(f"{title} wrmup without it")
        self.search(f"{title} {title[:3]}")


def stored_language(manifest: Manifest) -> str:
    """The stemmer that `train` chose. In format 2 it is always the setting."""
    return manifest.facts.get("language", manifest.settings["language"])


def _as_texts(texts: Sequence[object]) -> list[str]:
    """A data frame's column may hold numbers and None."""
    if set(map(type, texts)) == {str}:
        return list(texts)  # type: ignore[arg-type]
    return [text if type(text) is str else "" if text is None else str(text) for text in texts]
