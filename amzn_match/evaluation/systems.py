"""The systems that are compared, each as a ranking of one query's products."""

import numpy as np

from amzn_match.evaluation.metrics import DEPTH
from amzn_match.retrieval.index import Index
from amzn_match.retrieval.ranking.match import Match

BM25, BEHAVIOR, MODEL, HYBRID, LIVE = "BM25", "Behaviour", "Model", "Hybrid", "Live"
RULES = "Rules"
"""Hybrid search with a merchandiser's rules."""
_MODES = {BM25: "lexical", MODEL: "semantic", HYBRID: "hybrid"}
BUILT_IN = (BM25, BEHAVIOR, MODEL, HYBRID)


class Systems:
    def __init__(self, index: Index) -> None:
        self._index = index

    def retrieve(self, system: str, match: Match) -> np.ndarray:
        """The top of the whole catalogue, before any cut-off."""
        if system in _MODES:
            return self.rank(system, match, match.candidates(_MODES[system]))[:DEPTH]
        sources = [
            match.history.products,
            match.candidates("lexical"),
            self._index.products.best_sellers,
        ]
        return self.rank(system, match, np.unique(np.concatenate(sources)))[:DEPTH]

    def rank(self, system: str, match: Match, products: np.ndarray) -> np.ndarray:
        if system in _MODES:
            return products[
                self._index.products.order(products, match.scores(_MODES[system], products))
            ]
        # Most chosen for this query, then BM25, then best sellers.
        keys = (
            self._index.products.sales[products],
            match.scores("lexical", products),
            *reversed(match.past(products)),
        )
        return products[np.lexsort(keys)[::-1]]
