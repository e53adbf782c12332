"""One query against an index: its candidates, and their scores in each mode."""

import functools
from typing import NamedTuple

import numpy as np

from amzn_match.config import SearchSettings
from amzn_match.retrieval.query.lexicon import Lexicon
from amzn_match.retrieval.query.parsing import ParsedQuery
from amzn_match.retrieval.query.part_numbers import find_part_numbers
from amzn_match.retrieval.query.spelling import nearest_terms
from amzn_match.retrieval.ranking.calibration import Calibration
from amzn_match.retrieval.ranking.features import Features
from amzn_match.retrieval.ranking.ranker import FEATURES, ROW, Evidence
from amzn_match.retrieval.stores.selection import top_rows

# Below this, being a best seller cannot lift a product that the text did not find.
_MIN_POPULARITY_WEIGHT = 0.05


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
        """`neighbors` are the products nearest to the query's likeliest wording.

        The other wordings are in the catalogue's own words, so BM25 finds their products.
        """
        self.query, self.lexicon, self.stores = query, lexicon, lexicon.stores
        self._neighbors, self._scope, self._calibration = neighbors, scope, calibration
        past = self.stores.behavior
        rows = past.rows(query.text)
        self.history = History(past.products[rows], past.positives[rows], past.clicks[rows])
        self._part_numbers = find_part_numbers(query.raw, query.text.split(), lexicon)
        self._found: list[tuple[Features, np.ndarray]] | None = None

    @functools.cached_property
    def lexical_terms(self) -> np.ndarray:
        return nearest_terms(self.query.literal.words, self.lexicon)

    def ranked(self, settings: SearchSettings) -> tuple[np.ndarray, np.ndarray]:
        """The results and their scores, best first."""
        products = self.candidates(settings.mode)
        if settings.mode == "hybrid":  # The scores and the cut-off need the same features.
            features, has_all = self._features(products)
            scores = self._fused(features, products)
            passes = self._passes_in_hybrid(products, features, has_all, settings.precision)
        else:
            scores = self.scores(settings.mode, products)
            passes = self._passes_by_score(settings.mode, scores, settings.precision)
        if settings.cutoff is not False:
            products, scores = products[passes], scores[passes]
        best = self.stores.products.order(products, scores)[: settings.k]
        return products[best], scores[best]

    def candidates(self, mode: str) -> np.ndarray:
        literal, (depth, allowed) = self.query.literal, self._scope
        if mode == "lexical":
            return self.stores.lexical.best(self.lexical_terms, depth, allowed)
        if mode == "semantic" and literal is not self.query.rewrites[0]:
            return self.stores.vectors.search(literal.vector[None], depth, allowed)[0].products
        if mode == "semantic" or not literal.words:
            return self._neighbors
        chosen_before = self.history.products
        if len(chosen_before) > depth:
            strength = self.history.positives + self.history.clicks / 10
            chosen_before = chosen_before[top_rows(strength, depth)]
        sources = [chosen_before, self._part_numbers]
        if self._calibration.ranker.weights["popularity"] > _MIN_POPULARITY_WEIGHT:
            sources.append(self.stores.products.best_sellers)
        others = np.concatenate(sources)
        others = others if allowed is None else others[allowed[others]]
        return _union(others, *(found for _, found in self._from_text()))

    def scores(self, mode: str, products: np.ndarray) -> np.ndarray:
        """The cosine, BM25, or the ranker's probability plus 1 for a part number."""
        if mode == "semantic":
            return self.stores.vectors.vectors.dots(products, self.query.literal.vector)
        if mode == "lexical":
            return self.stores.lexical.scores(self.lexical_terms, products)
        return self._fused(self._features_of_any(products)[0], products)

    def passes_cutoff(self, mode: str, products: np.ndarray, precision: float | None) -> np.ndarray:
        if mode == "hybrid":
            return self._passes_in_hybrid(products, *self._features_of_any(products), precision)
        return self._passes_by_score(mode, self.scores(mode, products), precision)

    def cutoff(self, mode: str, precision: float | None) -> float:
        wording = self.query.rewrites[0] if mode == "hybrid" else self.query.literal
        is_unknown = all(word.is_out_of_vocabulary for word in wording.words)
        has_known_word = not is_unknown or len(self.history.products) > 0
        # Of a real word without a row the model sees only letters, and `couch` is like `touch`.
        is_blind = not any(word.has_row or word.may_be_misspelt for word in wording.words)
        if mode == "hybrid" and is_blind and not has_known_word:
            return 1.0
        return self._calibration.cutoff.score_for(precision, has_known_word)

    def evidence(self, products: np.ndarray) -> Evidence:
        return Evidence(self._features_of_any(products)[0], *self.past(products))

    def past(self, products: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How often this query led to each product: its positive events, and its other clicks."""
        known, positives, clicks = self.history
        if not len(known):
            return np.zeros(len(products)), np.zeros(len(products))
        places = np.searchsorted(known[:-1], products)
        is_known = known[places] == products
        return positives[places] * is_known, clicks[places] * is_known

    def _fused(self, features: np.ndarray, products: np.ndarray) -> np.ndarray:
        scores = self._calibration.ranker.probabilities(Evidence(features, *self.past(products)))
        for product in self._part_numbers:
            scores[products == product] += 1
        return scores.astype(np.float32)

    def _passes_by_score(
        self, mode: str, scores: np.ndarray, precision: float | None
    ) -> np.ndarray:
        """Lexical search has no cut-off."""
        if mode == "semantic":
            return scores >= self.cutoff(mode, precision)
        return np.ones(len(scores), bool)

    def _passes_in_hybrid(
        self,
        products: np.ndarray,
        features: np.ndarray,
        has_all: np.ndarray,
        precision: float | None,
    ) -> np.ndarray:
        """A product passes by its cosine, by having every word, or because shoppers chose it."""
        passes = has_all | (features[ROW["semantic"]] >= self.cutoff("hybrid", precision))
        for trusted in (self.history.products, self._part_numbers):
            if len(trusted):
                passes |= trusted[np.searchsorted(trusted[:-1], products)] == products
        return passes

    def _from_text(self) -> list[tuple[Features, np.ndarray]]:
        """Each rewrite, with the products that it leads to."""
        if self._found is None:
            self._found = []
            for wording in self.query.rewrites:
                if wording.words:
                    features = Features(wording, self.query.exclusion, self.stores)
                    found = _union(self._neighbors, *features.candidates(*self._scope))
                    self._found.append((features, found))
        return self._found

    def _features(self, products: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As `Features.of`, by the rewrite that suits each product best.

        The products must ascend, and include all that `_from_text` found.
        """
        each = [own.of(products, products.searchsorted(found)) for own, found in self._from_text()]
        if len(each) == 1:
            return each[0]
        if not each:
            return np.zeros((len(FEATURES), len(products))), np.zeros(len(products), bool)
        features, has_all = map(np.array, zip(*each, strict=True))
        best, columns = self._calibration.ranker.logits(features).argmax(0), range(len(products))
        return features[best, :, columns].T, has_all[best, columns]

    def _features_of_any(self, products: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        everything = _union(products, *(found for _, found in self._from_text()))
        features, has_all = self._features(everything)
        places = everything.searchsorted(products)
        return features[:, places], has_all[places]


def _union(*parts: np.ndarray) -> np.ndarray:
    """As np.unique of them all, which takes several times as long on so few."""
    products = np.concatenate(parts, dtype=np.int64)
    products.sort()
    is_first = np.ones(len(products), bool)
    is_first[1:] = products[1:] != products[:-1]
    return products[is_first]
