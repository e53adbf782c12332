"""One query against an index: its candidates, and their scores in each mode."""

import dataclasses
import functools
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from amzn_match.config import SearchSettings
from amzn_match.retrieval.lexical import Scores
from amzn_match.retrieval.neighbors import top_rows
from amzn_match.retrieval.part_numbers import find_part_numbers
from amzn_match.retrieval.ranker import DEFAULT_WEIGHTS, Evidence

if TYPE_CHECKING:
    from amzn_match.retrieval.index import Index

_CONSENSUS_PRODUCTS = 5
_CONSENSUS_LEXICAL_WEIGHT = 0.3


class Reading(NamedTuple):
    words: list[str]
    vector: np.ndarray
    neighbors: np.ndarray
    cosines: np.ndarray


@dataclasses.dataclass(frozen=True)
class Match:
    """Products are catalogue rows. Each kind of evidence is worked out when first needed."""

    index: "Index"
    text: str
    """The query, normalised."""
    literal: Reading
    respelt: Reading
    """For hybrid search. It is `literal` itself unless a word was replaced."""
    word_vectors: dict[str, np.ndarray]
    is_strange: bool
    """Whether neither the catalogue nor the model knows any of its words."""
    depth: int
    """How many candidates each source gives."""
    allowed: np.ndarray | None
    """For each product, whether it passes the filters."""

    def ranked(self, settings: SearchSettings) -> tuple[np.ndarray, np.ndarray]:
        """The results and their scores, best first."""
        mode = settings.mode
        products = self.candidates(mode)
        scores = self.scores(mode, products)
        if settings.cutoff is not False:
            passes = self.passes_cutoff(mode, products, settings.precision)
            products, scores = products[passes], scores[passes]
        best = self.index.order(products, scores)[: settings.k]
        return products[best], scores[best]

    def candidates(self, mode: str) -> np.ndarray:
        if mode == "semantic":
            return self.literal.neighbors
        if mode == "lexical":
            return self._bm25.best(self.depth, self.allowed)
        return self._all_candidates

    def scores(self, mode: str, products: np.ndarray) -> np.ndarray:
        """The cosine, BM25, or the ranker's chance plus 1 for an exact part number."""
        if mode == "semantic":
            return self._cosines(self.literal, products)
        if mode == "lexical":
            return self._bm25.of(products)
        if not len(products):
            return np.zeros(0, np.float32)
        chances = self.index.calibration.ranker.chances(self.evidence(products))
        return (chances + np.isin(products, self._part_numbers)).astype(np.float32)

    def passes_cutoff(self, mode: str, products: np.ndarray, precision: float | None) -> np.ndarray:
        """Hybrid search also trusts a product that has every word, or that shoppers chose."""
        if mode == "lexical":
            return np.ones(len(products), bool)
        reading = self.literal if mode == "semantic" else self.respelt
        passes = self._cosines(reading, products) >= self.cutoff(precision)
        if mode == "hybrid" and len(products):
            passes |= self._has_terms(self.terms, products).all(axis=0)
            passes |= np.isin(products, np.append(self.history["product"], self._part_numbers))
        return passes

    def cutoff(self, precision: float | None) -> float:
        has_known_word = not self.is_strange or len(self.history["product"]) > 0
        return self.index.calibration.cutoff.score_for(precision, has_known_word)

    def evidence(self, products: np.ndarray) -> Evidence:
        vectors = self.index.vectors.array.take(products, axis=0)
        has_terms = self._has_terms(self._respelt_terms, products)
        words = np.array([self.word_vectors[word] for word in self.respelt.words], np.float32)
        closeness = self.index.word_vectors.closeness(words.reshape(-1, vectors.shape[1]), products)
        numbers = [word[0].isdigit() for word in self.respelt.words]
        features = {
            "semantic": vectors @ self.respelt.vector,
            "lexical": self._relative_bm25.of(products),
            "coverage": np.maximum(has_terms, closeness).sum(axis=0) / max(len(has_terms), 1),
            "numbers": has_terms[numbers].sum(axis=0) / max(sum(numbers), 1),
            "consensus": vectors @ self._consensus,
            "popularity": np.log1p(self.index.sales[products]),
        }
        columns = np.column_stack([features[name] for name in DEFAULT_WEIGHTS])
        return Evidence(columns, self.past("positive", products), self.past("clicked", products))

    def past(self, count: str, products: np.ndarray) -> np.ndarray:
        """How often this query led to each product, in the `positive` or the `clicked` count."""
        known = self.history["product"]
        places = np.where(np.isin(products, known), np.searchsorted(known, products), -1)
        return np.append(self.history[count], 0)[places]

    @functools.cached_property
    def history(self) -> dict[str, np.ndarray]:
        return self.index.behavior.find(self.text)

    @functools.cached_property
    def terms(self) -> list[int | None]:
        return self.index.lexical.terms(self.literal.words)

    @functools.cached_property
    def _respelt_terms(self) -> list[int | None]:
        return self.index.lexical.terms(self.respelt.words)

    @functools.cached_property
    def _bm25(self) -> Scores:
        return self.index.lexical.scores(self.terms)

    @functools.cached_property
    def _relative_bm25(self) -> Scores:
        unchanged = self.respelt is self.literal
        scores = self._bm25 if unchanged else self.index.lexical.scores(self._respelt_terms)
        return scores._replace(values=scores.values / (scores.values.max(initial=0) or 1))

    @functools.cached_property
    def _part_numbers(self) -> np.ndarray:
        return find_part_numbers(self.text, self.index.part_numbers, self.index.lexical)

    @functools.cached_property
    def _text_candidates(self) -> np.ndarray:
        return np.union1d(
            self.respelt.neighbors, self._relative_bm25.best(self.depth, self.allowed)
        )

    @functools.cached_property
    def _all_candidates(self) -> np.ndarray:
        if not self.literal.words:
            return self.respelt.neighbors
        strength = self.history["positive"] + self.history["clicked"] / 10
        chosen_before = self.history["product"][top_rows(strength, self.depth)]
        sources = [
            self._text_candidates,
            chosen_before,
            self._part_numbers,
            self.index.best_sellers,
        ]
        products = np.unique(np.concatenate(sources))
        return products if self.allowed is None else products[self.allowed[products]]

    @functools.cached_property
    def _consensus(self) -> np.ndarray:
        """The mean of the best candidates' vectors. A product near it is of the kind they share."""
        vectors = self.index.vectors.array.take(self._text_candidates, axis=0)
        lexical = self._relative_bm25.of(self._text_candidates)
        best = top_rows(
            vectors @ self.respelt.vector + _CONSENSUS_LEXICAL_WEIGHT * lexical, _CONSENSUS_PRODUCTS
        )
        return vectors[best].sum(axis=0) / max(len(best), 1)

    def _has_terms(self, terms: list[int | None], products: np.ndarray) -> np.ndarray:
        rows = [self.index.lexical.contains(term, products) for term in terms]
        return np.array(rows, bool).reshape(len(terms), len(products))

    def _cosines(self, reading: Reading, products: np.ndarray) -> np.ndarray:
        if products is reading.neighbors:
            return reading.cosines
        return self.index.vectors.array.take(products, axis=0) @ reading.vector
