"""One wording of a query: its candidates, and what the ranker knows of each."""

import numpy as np

from amzn_match.kernels import kernel
from amzn_match.retrieval.query.parsing import Wording
from amzn_match.retrieval.query.rewriting import Exclusion
from amzn_match.retrieval.ranking.ranker import FEATURES, ROW
from amzn_match.retrieval.ranking.word_features import Matches, add_word_features
from amzn_match.retrieval.stores.contents import Stores
from amzn_match.retrieval.stores.lexical import OTHER_FIELD_WEIGHT, find_postings
from amzn_match.retrieval.stores.selection import top_places
from amzn_match.schema import OTHER_FIELDS
from amzn_match.text.grammar import HEAD_FIRST_LANGUAGES
from amzn_match.text.hash_table import MISSING

_CONSENSUS_PRODUCTS, _TEACHER_CONSENSUS_PRODUCTS = 5, 50
_CONSENSUS_LEXICAL_WEIGHT = 0.3
_SHORT_QUERY_WORDS, _MAX_HEADED = 2, 512
_BM25_ROWS = slice(ROW["lexical"], ROW[OTHER_FIELDS[-1]] + 1)


class Features:
    def __init__(self, wording: Wording, exclusion: Exclusion | None, stores: Stores) -> None:
        self._wording, self._exclusion, self._stores = wording, exclusion, stores
        matches = [
            (term, row, weight)
            for row, word in enumerate(wording.words)
            for term, weight in word.matches.items()
        ]
        terms, owners, weights = zip(*matches, strict=True)
        self._matches = Matches(np.array(terms), np.array(owners), np.array(weights, np.float32))

    def candidates(self, depth: int, allowed: np.ndarray | None = None) -> list[np.ndarray]:
        """The best products by BM25, and for a short query, those that it is the head of."""
        stores, words, terms = self._stores, self._wording.words, self._matches.terms
        if self._exclusion:
            terms = np.append(terms, self._exclusion.negated_terms)
        found = [stores.lexical.best(terms, depth, allowed)]
        head = words[0 if stores.language in HEAD_FIRST_LANGUAGES else -1]
        # A laptop's title is long, so BM25 and the cosine would give only bags and sleeves.
        if len(words) <= _SHORT_QUERY_WORDS and head.frequency > depth:
            products = stores.words.headed_by(head.term)
            products = products if allowed is None else products[allowed[products]]
            products = products[:: len(products) // _MAX_HEADED + 1].astype(np.int64)
            cosines = stores.vectors.vectors.dots(products, self._wording.vector)
            found.append(products[top_places(products, cosines, depth // 2)])
        return found

    def of(self, products: np.ndarray, found: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """[FEATURES, products], and whether each product has every word.

        `found` are the places of the products that the text itself led to. They set the scale of
        BM25 and the consensus.
        """
        stores, words, lexical = self._stores, self._wording.words, self._stores.lexical
        features = np.zeros((len(FEATURES), len(products)), np.float32)
        postings = find_postings(lexical.offsets, lexical.products, self._matches.terms, products)
        stored = lexical.weights, lexical.fields, lexical.field_weights
        total, by_field, presence = _bm25(*stored, postings, *self._matches[1:], len(words))
        best = float(total[found].max(initial=0)) or 1
        features[_BM25_ROWS] = by_field / best
        add_word_features(
            features, stores, products, words, self._matches, presence, self._exclusion
        )
        if numbers := [row for row, word in enumerate(words) if word.text[0].isdigit()]:
            features[ROW["numbers"]] = presence[numbers].sum(axis=0) / len(numbers)
        self._add_cosines(features, products, found, total / best)
        features[ROW["popularity"]] = np.log1p(stores.products.sales[products])
        features[ROW["catalog_popularity"]] = stores.products.popularity[products]
        features[ROW["wording"]] = self._wording.log_prior
        return features, presence.min(axis=0) > 0

    def _add_cosines(
        self, features: np.ndarray, products: np.ndarray, found: np.ndarray, bm25: np.ndarray
    ) -> None:
        """A consensus is the mean of the best candidates. A product near it is of their kind."""
        vectors, vector, own = self._stores.vectors.vectors, self._wording.vector, products[found]
        cosines = features[ROW["semantic"]] = vectors.dots(products, vector)
        fused = cosines + _CONSENSUS_LEXICAL_WEIGHT * bm25
        best = own[top_places(own, fused[found], _CONSENSUS_PRODUCTS)]
        consensus = vectors.take(best).sum(axis=0) / max(len(best), 1)
        features[ROW["consensus"]] = vectors.dots(products, consensus)
        if width := self._stores.encoder.teacher_width:
            cosines = features[ROW["teacher"]] = vectors.last_cosines(products, vector[-width:])
            best = own[top_places(own, cosines[found], _TEACHER_CONSENSUS_PRODUCTS)]
            consensus = vectors.scales[best] @ vectors.codes[best, -width:].astype(np.float32)
            likeness = vectors.last_cosines(products, consensus)
            features[ROW["teacher_consensus"]] = likeness / len(self._wording.words)


@kernel
def _bm25(
    weights: np.ndarray,
    fields: np.ndarray,
    field_weights: np.ndarray,
    postings: np.ndarray,
    owners: np.ndarray,
    shares: np.ndarray,
    words: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """BM25 in all, [products], and [title and OTHER_FIELDS, products], and each word's presence.

    Of a word's several terms, the one that counts most in a product stands for it there.
    """
    count = postings.shape[1]
    presence, chosen = np.zeros((words, count), np.float32), np.zeros((words, count), np.int64)
    for row in range(len(postings)):
        for column in range(count):
            if postings[row, column] != MISSING and shares[row] > presence[owners[row], column]:
                presence[owners[row], column] = shares[row]
                chosen[owners[row], column] = postings[row, column]
    total = np.zeros(count, np.float32)
    by_field = np.zeros((1 + len(OTHER_FIELDS), count), np.float32)
    for word in range(words):
        for column in range(count):
            share = presence[word, column]
            if share > 0:
                total[column] += share * weights[chosen[word, column]]
                by_field[0, column] += share * weights[chosen[word, column]]
                for place in range(len(fields)):
                    weight = share * field_weights[chosen[word, column], place]
                    by_field[1 + fields[place], column] += weight
                    by_field[0, column] -= OTHER_FIELD_WEIGHT * weight
    return total, by_field, presence
