"""What a hit shows of a product, and how often it was chosen."""

import dataclasses

import numpy as np

from amzn_match.artifacts.arrays import Arrays, Strings
from amzn_match.retrieval.lookup import Lookup


@dataclasses.dataclass(frozen=True)
class Products(Arrays):
    """Every other store names a product by its row here."""

    ids: Strings
    titles: Strings
    id_ranks: np.ndarray
    """Each product's place in the order of TREC ids, by which equal scores are ranked."""
    sales: np.ndarray
    """Each product's positive events over all queries."""
    best_sellers: np.ndarray
    popularity: np.ndarray
    """The share of products that the catalogue itself calls less popular."""
    browsing_ranks: np.ndarray
    """Each product's place in a list without a query: by sales, then popularity, then its row."""
    by_title: Lookup

    def __len__(self) -> int:
        return len(self.ids)

    def order(self, products: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Best first, and equal scores by descending id, which is how trec_eval reads a run."""
        return np.lexsort((self.id_ranks[products], scores))[::-1]
