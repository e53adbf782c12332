"""BM25 over stemmed words, with an index for each field."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import Stemmer
from farmhash import Fingerprint64

from amzn_match.artifacts.arrays import Arrays
from amzn_match.errors import UserError
from amzn_match.kernels import kernel
from amzn_match.retrieval.stores.selection import top_places
from amzn_match.text.hash_table import MISSING, HashTable

OTHER_FIELD_WEIGHT = 0.15
# How far a product is what a term names, as `build/words/mentions.py` decides it.
PASSING, ASIDE, FITTING = range(3)
_NO_FILTER = np.zeros(0, bool)


def stem(words: Sequence[str], language: str) -> list[str]:
    if language == "none":
        return list(words)
    try:
        return list(Stemmer.Stemmer(language, 0).stemWords(words))
    except KeyError:
        known = ", ".join(Stemmer.algorithms())
        raise UserError(f"--language={language} is unknown. Choose none, {known}.") from None


@dataclasses.dataclass(frozen=True)
class LexicalIndex(Arrays):
    """Term t is in `products[offsets[t]:offsets[t + 1]]`, and adds those `weights` to their scores.

    A weight is the term's BM25 in the title, plus OTHER_FIELD_WEIGHT of that in each other field.
    Methods take a query as an array of terms, in which a word that no product has is MISSING.
    """

    stems: HashTable
    offsets: np.ndarray
    products: np.ndarray
    weights: np.ndarray
    fields: np.ndarray
    """The places in OTHER_FIELDS of those that some product has."""
    field_weights: np.ndarray
    """[postings, fields]: the term's BM25 in each of those."""
    mentions: np.ndarray
    """PASSING, ASIDE or FITTING, for each posting."""

    def frequency(self, term: int) -> int:
        """How many products have the term."""
        return 0 if term == MISSING else int(self.offsets[term + 1] - self.offsets[term])

    def terms(self, words: Sequence[str], language: str) -> np.ndarray:
        keys = map(Fingerprint64, stem(words, language))
        return np.array(list(map(self.stems.find, keys)), np.int64)

    def best(self, terms: np.ndarray, k: int, allowed: np.ndarray | None) -> np.ndarray:
        """The k allowed products with the highest scores, in no order."""
        mask = _NO_FILTER if allowed is None else allowed
        products, scores = _score_all(self.offsets, self.products, self.weights, terms, mask)
        return products[top_places(products, scores, k)]

    def products_with_any(self, terms: np.ndarray) -> np.ndarray:
        return np.sort(_score_all(self.offsets, self.products, self.weights, terms, _NO_FILTER)[0])

    def products_that_mention(
        self, terms: np.ndarray, owners: np.ndarray, least: np.ndarray
    ) -> np.ndarray:
        """Those that have a term of each word, in a mention of that word's `least` level or more.

        `owners` holds each term's word. The products ascend, and one may repeat.
        """
        return _mentioning(self.offsets, self.products, self.mentions, terms, owners, least)

    def term_weights(self, terms: np.ndarray, products: np.ndarray) -> np.ndarray:
        """[terms, products]: what each term adds to each score, which is 0 where it is absent."""
        postings = find_postings(self.offsets, self.products, terms, products)
        weights, is_present = np.zeros(postings.shape, np.float32), postings != MISSING
        weights[is_present] = self.weights[postings[is_present]]
        return weights

    def scores(self, terms: np.ndarray, products: np.ndarray) -> np.ndarray:
        return self.term_weights(terms, products).sum(axis=0)

    def products_with_all(self, terms: np.ndarray) -> np.ndarray:
        if MISSING in terms:
            return np.zeros(0, np.int64)
        rarest = terms[np.argmin(self.offsets[terms + 1] - self.offsets[terms])]
        products = self.products[self.offsets[rarest] : self.offsets[rarest + 1]].astype(np.int64)
        if len(terms) == 1:
            return products
        return products[(find_postings(self.offsets, self.products, terms, products) >= 0).all(0)]


@kernel
def _score_all(
    offsets: np.ndarray,
    products: np.ndarray,
    weights: np.ndarray,
    terms: np.ndarray,
    allowed: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The allowed products that have a term, and their scores. An empty mask allows all."""
    postings = size = 0
    for term in terms:
        if term != MISSING:
            postings += offsets[term + 1] - offsets[term]
            size = max(size, products[offsets[term + 1] - 1] + 1)
    sums, found, count = np.zeros(size, np.float32), np.empty(postings + 1, np.int64), 0
    for term in terms:
        if term != MISSING:
            for at in range(offsets[term], offsets[term + 1]):
                product = products[at]
                found[count] = product
                count += (sums[product] == 0) & (len(allowed) == 0 or allowed[product])
                sums[product] += weights[at]
    scores = np.empty(count, np.float32)
    for at in range(count):
        scores[at] = sums[found[at]]
    return found[:count], scores


@kernel
def _mentioning(
    offsets: np.ndarray,
    products: np.ndarray,
    mentions: np.ndarray,
    terms: np.ndarray,
    owners: np.ndarray,
    least: np.ndarray,
) -> np.ndarray:
    """Starts with the rarest word's products, which each further word thins out."""
    sizes = np.zeros(len(least), np.int64)
    for row, term in enumerate(terms):
        if term != MISSING:
            sizes[owners[row]] += offsets[term + 1] - offsets[term]
    rarest = sizes.argmin()
    found, count, lists = np.empty(sizes[rarest], np.int64), 0, 0
    for row, term in enumerate(terms):
        if term != MISSING and owners[row] == rarest:
            lists += 1
            for at in range(offsets[term], offsets[term + 1]):
                if mentions[at] >= least[rarest]:
                    found[count] = products[at]
                    count += 1
    found = np.sort(found[:count]) if lists > 1 else found[:count]
    for word in sizes.argsort():
        if word != rarest and len(found):
            postings = find_postings(offsets, products, terms[owners == word], found)
            has = np.zeros(len(found), np.bool_)
            for row in range(len(postings)):
                for column in range(len(found)):
                    if postings[row, column] != MISSING:
                        has[column] |= mentions[postings[row, column]] >= least[word]
            found = found[has]
    return found


@kernel
def find_postings(
    offsets: np.ndarray, products: np.ndarray, terms: np.ndarray, wanted: np.ndarray
) -> np.ndarray:
    """[terms, wanted]: each pair's place in `products`, or MISSING."""
    result = np.full((len(terms), len(wanted)), MISSING, np.int64)
    places = np.empty(len(wanted), np.int64)
    for row in range(len(terms)):
        if terms[row] != MISSING:
            # Binary searches in step, so that none waits for its own last look-up.
            places[:], length = offsets[terms[row]], offsets[terms[row] + 1] - offsets[terms[row]]
            while length > 1:
                half = length // 2
                for column in range(len(wanted)):
                    places[column] += half * (products[places[column] + half] <= wanted[column])
                length -= half
            for column in range(len(wanted)):
                if products[places[column]] == wanted[column]:
                    result[row, column] = places[column]
    return result
