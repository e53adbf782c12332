"""One query against an index: its candidates, and their scores in each mode."""

from typing import NamedTuple

import numpy as np

from amzn_match.config import SearchSettings
from amzn_match.retrieval.query.lexicon import Lexicon
from amzn_match.retrieval.query.parsing import ParsedQuery
from amzn_match.retrieval.query.part_numbers import find_part_numbers
from amzn_match.retrieval.ranking.calibration import Calibration
from amzn_match.retrieval.ranking.ranker import Evidence
from amzn_match.retrieval.stores.selection import top_places, top_rows

_CONSENSUS_PRODUCTS = 5
_CONSENSUS_LEXICAL_WEIGHT = 0.3


class Scope(NamedTuple):
    depth: int
    """How many candidates each source gives."""
    allowed: np.ndarray | None
    """For each product, whether it passes the filters."""


class History(NamedTuple):
    """What a query led to before, by ascending product."""

    products: np.ndarray
    positives: np.ndarray
    clicks: np.ndarray


class _TextCandidates(NamedTuple):
    products: np.ndarray
    best_bm25: float
    consensus: np.ndarray
    """The mean of the best candidates' vectors. A product near it is of the kind they share."""


class Match:
    """Products are catalogue rows, as int64 arrays."""

    def __init__(
        self,
        query: ParsedQuery,
        neighbors: np.ndarray,
        scope: Scope,
        lexicon: Lexicon,
        calibration: Calibration,
    ) -> None:
        """`neighbors` are the products nearest to the respelt query."""
        self.query, self.lexicon, self.stores = query, lexicon, lexicon.stores
        self._neighbors, self._scope, self._calibration = neighbors, scope, calibration
        past = self.stores.behavior
        rows = past.rows(query.text)
        self.history = History(past.products[rows], past.positives[rows], past.clicks[rows])
        self._part_numbers = find_part_numbers(query.text, lexicon)
        self._text: _TextCandidates | None = None

    def ranked(self, settings: SearchSettings) -> tuple[np.ndarray, np.ndarray]:
        """The results and their scores, best first."""
        products = self.candidates(settings.mode)
        if settings.mode == "hybrid":  # The scores and the cut-off need the same evidence.
            evidence = self.evidence(products)
            scores, cosines = self._fused(evidence, products), evidence.features[0]
        else:
            scores = cosines = self.scores(settings.mode, products)
        if settings.cutoff is not False:
            passes = self._passes(settings.mode, products, cosines, settings.precision)
            products, scores = products[passes], scores[passes]
        best = self.stores.products.order(products, scores)[: settings.k]
        return products[best], scores[best]

    def candidates(self, mode: str) -> np.ndarray:
        literal, (depth, allowed) = self.query.literal, self._scope
        if mode == "lexical":
            return self.stores.lexical.best(literal.terms, depth, allowed)
        if mode == "semantic" and literal is not self.query.respelt:
            return self.stores.vectors.search(literal.vector[None], depth, allowed)[0].products
        if mode == "semantic" or not literal.words:
            return self._neighbors
        chosen_before = self.history.products
        if len(chosen_before) > depth:
            strength = self.history.positives + self.history.clicks / 10
            chosen_before = chosen_before[top_rows(strength, depth)]
        others = np.concatenate(
            [chosen_before, self._part_numbers, self.stores.products.best_sellers]
        )
        return _union(
            self._from_text().products, others if allowed is None else others[allowed[others]]
        )

    def scores(self, mode: str, products: np.ndarray) -> np.ndarray:
        """The cosine, BM25, or the ranker's probability plus 1 for an exact part number."""
        if mode == "semantic":
            return self.stores.vectors.vectors.dots(products, self.query.literal.vector)
        if mode == "lexical":
            return self.stores.lexical.scores(self.query.literal.terms, products)
        return self._fused(self.evidence(products), products)

    def passes_cutoff(self, mode: str, products: np.ndarray, precision: float | None) -> np.ndarray:
        spelling = self.query.respelt if mode == "hybrid" else self.query.literal
        cosines = self.stores.vectors.vectors.dots(products, spelling.vector)
        return self._passes(mode, products, cosines, precision)

    def cutoff(self, precision: float | None) -> float:
        is_unknown = all(word.is_out_of_vocabulary for word in self.query.literal.words)
        has_known_word = not is_unknown or len(self.history.products) > 0
        return self._calibration.cutoff.score_for(precision, has_known_word)

    def evidence(self, products: np.ndarray) -> Evidence:
        stores, (words, terms, vector) = self.stores, self.query.respelt
        vectors, text = stores.vectors.vectors, self._from_text()
        weights = stores.lexical.term_weights(terms, products)
        has_terms = weights > 0
        word_vectors = np.array([word.vector for word in words], np.float32).reshape(
            -1, len(vector)
        )
        numbers = [row for row, word in enumerate(words) if word.text[0].isdigit()]
        semantic, consensus = vectors.dots(products, np.array([vector, text.consensus]))
        features = [  # In the order of DEFAULT_WEIGHTS.
            semantic,
            weights.sum(axis=0) / text.best_bm25,
            stores.word_vectors.coverage(word_vectors, has_terms, products),
            has_terms[numbers].sum(axis=0) / len(numbers) if numbers else np.zeros(len(products)),
            consensus,
            np.log1p(stores.products.sales[products]),
        ]
        return Evidence(np.array(features), *self.past(products))

    def past(self, products: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How often this query led to each product: its positive events, and its other clicks."""
        known, positives, clicks = self.history
        if not len(known):
            return np.zeros(len(products)), np.zeros(len(products))
        places = np.searchsorted(known[:-1], products)
        is_known = known[places] == products
        return positives[places] * is_known, clicks[places] * is_known

    def _fused(self, evidence: Evidence, products: np.ndarray) -> np.ndarray:
        scores = self._calibration.ranker.probabilities(evidence)
        for product in self._part_numbers:
            scores[products == product] += 1
        return scores.astype(np.float32)

    def _passes(
        self, mode: str, products: np.ndarray, cosines: np.ndarray, precision: float | None
    ) -> np.ndarray:
        """Hybrid search also trusts a product that has every word, or that shoppers chose."""
        if mode == "lexical":
            return np.ones(len(products), bool)
        passes = cosines >= self.cutoff(precision)
        if mode == "hybrid" and len(low := products[~passes]):
            is_trusted = self.stores.lexical.term_weights(self.query.literal.terms, low).all(axis=0)
            for trusted in (self.history.products, self._part_numbers):
                if len(trusted):
                    is_trusted |= trusted[np.searchsorted(trusted[:-1], low)] == low
            passes[~passes] = is_trusted
        return passes

    def _from_text(self) -> _TextCandidates:
        if self._text is None:
            lexical, vectors = self.stores.lexical, self.stores.vectors.vectors
            _, terms, vector = self.query.respelt
            products = _union(self._neighbors, lexical.best(terms, *self._scope))
            bm25 = lexical.scores(terms, products)
            best_bm25 = float(bm25.max(initial=0)) or 1
            fused = vectors.dots(products, vector) + bm25 * (_CONSENSUS_LEXICAL_WEIGHT / best_bm25)
            best = products[top_places(products, fused, _CONSENSUS_PRODUCTS)]
            consensus = vectors.take(best).sum(axis=0) / max(len(best), 1)
            self._text = _TextCandidates(products, best_bm25, consensus)
        return self._text


def _union(products: np.ndarray, others: np.ndarray) -> np.ndarray:
    """As np.union1d, which takes several times as long on so few."""
    both = np.concatenate([products, others])
    both.sort()
    is_first = np.ones(len(both), bool)
    is_first[1:] = both[1:] != both[:-1]
    return both[is_first]
