"""One query against an index: its candidates, and their scores in each mode."""

import functools
from typing import NamedTuple

import numpy as np

from amzn_match.retrieval.query.lexicon import Lexicon
from amzn_match.retrieval.query.parsing import ParsedQuery
from amzn_match.retrieval.query.part_numbers import find_part_numbers
from amzn_match.retrieval.query.spelling import nearest_words
from amzn_match.retrieval.ranking.calibration import Calibration
from amzn_match.retrieval.ranking.features import Features
from amzn_match.retrieval.ranking.ranker import FEATURES, ROW, Evidence
from amzn_match.retrieval.stores.selection import top_rows, union

DEPTHS = {"hybrid": 150, "lexical": 150, "semantic": 100}
"""How many candidates each source gives."""
_SECOND_DEPTH = 1000
# Below this, being a best seller cannot lift a product that the text did not find.
_MIN_POPULARITY_WEIGHT = 0.05


class Judgment(NamedTuple):
    """What hybrid search makes of some products."""

    scores: np.ndarray
    logits: np.ndarray
    cosines: np.ndarray
    has_all: np.ndarray
    """Whether a product has every word of its wording, anywhere."""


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
        depth: int,
        lexicon: Lexicon,
        calibration: Calibration,
    ) -> None:
        """`neighbors` are the products nearest to the query's likeliest wording.

        The other wordings are in the catalogue's own words, so BM25 finds their products.
        """
        self.query, self.lexicon, self.stores = query, lexicon, lexicon.stores
        self.neighbors, self.depth, self._calibration = neighbors, depth, calibration
        past = self.stores.behavior
        rows = past.rows(query.text)
        self.history = History(past.products[rows], past.positives[rows], past.clicks[rows])
        self.part_numbers = find_part_numbers(query.raw, query.text.split(), lexicon)
        self._found: list[tuple[Features, np.ndarray]] | None = None
        self._candidates: np.ndarray | None = None

    @functools.cached_property
    def lexical_terms(self) -> np.ndarray:
        words = self.query.literal.words
        respelt = {} if self.query.is_as_typed else nearest_words(words, self.lexicon)
        return self.lexicon.terms([respelt.get(word.text, word.text) for word in words])

    def candidates(self, mode: str) -> np.ndarray:
        """In hybrid search, they ascend."""
        literal = self.query.literal
        if mode == "lexical":
            return self.stores.lexical.best(self.lexical_terms, self.depth, None)
        if mode == "semantic" and literal is not self.query.rewrites[0]:
            return self.stores.vectors.search(literal.vector[None], self.depth)[0].products
        if mode == "semantic" or not literal.words:
            return self.neighbors
        if self._candidates is None:
            chosen_before = self.history.products
            if len(chosen_before) > self.depth:
                strength = self.history.positives + self.history.clicks / 10
                chosen_before = chosen_before[top_rows(strength, self.depth)]
            sources = [chosen_before, self.part_numbers, *(own for _, own in self._from_text())]
            if self._calibration.ranker.weights["popularity"] > _MIN_POPULARITY_WEIGHT:
                sources.append(self.stores.products.best_sellers)
            self._candidates = union(*sources)
        return self._candidates

    def best_among(self, mode: str, products: np.ndarray) -> np.ndarray:
        """Candidates from among these products alone, about as many as can be ranked quickly."""
        if len(products) <= 2 * _SECOND_DEPTH:
            return products
        allowed, stores = np.zeros(len(self.stores.products), bool), self.stores
        allowed[products] = True
        if mode == "lexical":
            return stores.lexical.best(self.lexical_terms, _SECOND_DEPTH, allowed)
        vector = self.query.rewrites[0].vector
        found = [stores.vectors.search(vector[None], _SECOND_DEPTH, allowed)[0].products]
        for features, _ in self._from_text() if mode == "hybrid" else ():
            found += features.candidates(_SECOND_DEPTH, allowed)
        return union(*found)

    def scores(self, mode: str, products: np.ndarray) -> np.ndarray:
        """The cosine, BM25, or the ranker's probability plus 1 for a part number."""
        if mode == "semantic":
            return self.stores.vectors.vectors.dots(products, self.query.literal.vector)
        if mode == "lexical":
            return self.stores.lexical.scores(self.lexical_terms, products)
        return self.judge(products).scores

    def judge(self, products: np.ndarray) -> Judgment:
        """The probabilities are shared out among these products."""
        (features, has_all), ranker = self._features(products), self._calibration.ranker
        logits = ranker.logits(features)
        scores = ranker.probabilities(Evidence(features, *self.past(products)))
        for product in self.part_numbers:
            scores[products == product] += 1
        return Judgment(scores.astype(np.float32), logits, features[ROW["semantic"]], has_all)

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
        return Evidence(self._features(products)[0], *self.past(products))

    def past(self, products: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How often this query led to each product: its positive events, and its other clicks."""
        known, positives, clicks = self.history
        if not len(known):
            return np.zeros(len(products)), np.zeros(len(products))
        places = np.searchsorted(known[:-1], products)
        is_known = known[places] == products
        return positives[places] * is_known, clicks[places] * is_known

    def _from_text(self) -> list[tuple[Features, np.ndarray]]:
        """Each rewrite, with the products that it leads to."""
        if self._found is None:
            self._found = []
            for wording in self.query.rewrites:
                if wording.words:
                    features = Features(wording, self.query.exclusion, self.stores)
                    found = union(self.neighbors, *features.candidates(self.depth))
                    self._found.append((features, found))
        return self._found

    def _features(self, products: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As `Features.of`, by the rewrite that suits each product best."""
        if products is self._candidates:
            return self._features_with_found(products)
        everything = union(products, *(found for _, found in self._from_text()))
        features, has_all = self._features_with_found(everything)
        places = everything.searchsorted(products)
        return features[:, places], has_all[places]

    def _features_with_found(self, products: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The products must ascend, and include all that `_from_text` found."""
        each = [own.of(products, products.searchsorted(found)) for own, found in self._from_text()]
        if len(each) == 1:
            return each[0]
        if not each:
            return np.zeros((len(FEATURES), len(products))), np.zeros(len(products), bool)
        features, has_all = map(np.array, zip(*each, strict=True))
        best, columns = self._calibration.ranker.logits(features).argmax(0), range(len(products))
        return features[best, :, columns].T, has_all[best, columns]
