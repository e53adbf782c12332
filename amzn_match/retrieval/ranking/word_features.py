"""Compares a query with each candidate word by word, which one pooled vector cannot do."""

import numpy as np

from amzn_match.kernels import kernel
from amzn_match.retrieval.query.lexicon import Word
from amzn_match.retrieval.stores.contents import Stores
from amzn_match.retrieval.stores.product_words import (
    COMPANION,
    HEAD,
    IN_TITLE,
    NEGATED,
    PURPOSE,
    ProductWords,
    gather_words,
)
from amzn_match.retrieval.stores.quantized import dots

NAMES = (
    *("coverage", "weighted_coverage", "title_coverage", "noun_coverage", "needed", "unasked"),
    *("title_share", "exact_title", "phrase", "order"),
    *("first_word", "head", "modifier", "accessory"),
)
_COVERAGE, _WEIGHTED_COVERAGE, _TITLE_COVERAGE, _NOUN_COVERAGE, _NEEDED, _UNASKED = range(6)
_TITLE_SHARE, _EXACT_TITLE, _PHRASE, _ORDER = range(6, 10)
_FIRST_WORD, _HEAD, _MODIFIER, _ACCESSORY = range(10, 14)
# Forms, typos and synonyms of one word come about this close, and count as the word itself.
_SAME_WORD_COSINE = 0.5


def word_features(
    stores: Stores,
    products: np.ndarray,
    words: list[Word],
    matches: tuple[np.ndarray, np.ndarray, np.ndarray],
    presence: np.ndarray,
) -> np.ndarray:
    """[NAMES, products], for a query's words.

    `matches` are parallel arrays: a term, the query word that it matches, and how much it counts.
    `presence`, [words, products], is the most that a term of the whole product counts.
    """
    stored, vectors = stores.words, np.array([word.vector for word in words])
    distinct, places = gather_words(stored.offsets, stored.words, products)
    cosines, terms = (
        dots(stored.vectors.codes, stored.vectors.scales, distinct, vectors),
        stored.terms[distinct],
    )
    of_theirs = (
        *_similarities(cosines, terms, *matches),
        stored.head_shares[terms],
        stores.importance.unasked[terms],
    )
    of_own = np.array([(word.idf, word.need, word.head_share) for word in words], np.float32)
    return _compare(stored.offsets, stored.roles, products, places, *of_theirs, of_own, presence)


@kernel
def _similarities(
    cosines: np.ndarray,
    terms: np.ndarray,
    wanted: np.ndarray,
    owners: np.ndarray,
    weights: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """[candidates' words, query words] from 0 to 1, and whether each has a query word's stem."""
    similarities = np.zeros((len(terms), len(cosines)), np.float32)
    is_asked = np.zeros(len(terms), np.bool_)
    for word in range(len(terms)):
        for at in range(len(wanted)):
            if wanted[at] == terms[word]:
                similarities[word, owners[at]] = weights[at]
                is_asked[word] |= weights[at] == 1
        if not is_asked[word]:  # Or `vga` would also stand for `hdmi` in `vga to hdmi`.
            for own in range(len(cosines)):
                nearness = min(cosines[own, word] / _SAME_WORD_COSINE, 1)
                similarities[word, own] = max(similarities[word, own], nearness)
    return similarities, is_asked


@kernel
def _compare(
    offsets: np.ndarray,
    roles: np.ndarray,
    products: np.ndarray,
    places: np.ndarray,
    similarities: np.ndarray,
    is_asked: np.ndarray,
    head_shares: np.ndarray,
    unasked: np.ndarray,
    query_words: np.ndarray,
    presence: np.ndarray,
) -> np.ndarray:
    idfs, needs, nouns = query_words[:, 0], query_words[:, 1], query_words[:, 2]
    nouns = nouns / (nouns.sum() + np.float32(0.1))
    features, count = np.zeros((len(NAMES), len(products)), np.float32), len(idfs)
    shares, start = idfs / idfs.sum(), 0
    scratch = np.empty(count + 1, np.float32)
    for column in range(len(products)):
        own_roles = roles[offsets[products[column]] : offsets[products[column] + 1]]
        words, start = places[start : start + len(own_roles)], start + len(own_roles)
        length = asked = 0
        while length < len(words) and own_roles[length] & IN_TITLE:
            asked += is_asked[words[length]]
            features[_UNASKED, column] += 0 if is_asked[words[length]] else unasked[words[length]]
            length += 1

        title, own = words[:length], features[:, column]
        for row in range(count):
            in_title, elsewhere = np.float32(0), presence[row, column]
            for word in title:
                in_title = max(in_title, similarities[word, row])
            for word in words[length:]:
                elsewhere = max(elsewhere, similarities[word, row])
            own[_COVERAGE] += max(in_title, elsewhere) / count
            own[_WEIGHTED_COVERAGE] += max(in_title, elsewhere) * shares[row]
            own[_TITLE_COVERAGE] += in_title * shares[row]
            own[_NOUN_COVERAGE] += in_title * nouns[row]
            own[_NEEDED] += (in_title == 1) * needs[row]
            if in_title > 0:
                head, modifier, accessory = _role(
                    title, own_roles, similarities[:, row], in_title, is_asked, head_shares
                )
                # A longer query says itself what kind of product it wants.
                own[_HEAD] = max(own[_HEAD], head / count)
                own[_MODIFIER] = min(own[_MODIFIER], -modifier / count)
                own[_ACCESSORY] -= accessory * shares[row] / count
                if similarities[title[0], row] == in_title:
                    own[_FIRST_WORD] = max(own[_FIRST_WORD], in_title)
        own[_TITLE_SHARE] = asked / max(length, 1)
        own[_EXACT_TITLE] = asked == length == count and own[_TITLE_COVERAGE] > 0.999
        own[_PHRASE] = _phrase(title, similarities, idfs)
        own[_ORDER] = _order(title, similarities, shares, scratch) - own[_TITLE_COVERAGE]
    return features


@kernel
def _phrase(title: np.ndarray, similarities: np.ndarray, idfs: np.ndarray) -> float:
    """The share of neighbouring query words that are neighbours in the title too."""
    found = total = 0.0
    for row in range(len(idfs) - 1):
        best, weight = np.float32(0), min(idfs[row], idfs[row + 1])
        for at in range(len(title) - 1):
            best = max(best, similarities[title[at], row] * similarities[title[at + 1], row + 1])
        found, total = found + best * weight, total + weight
    return found / total if total else 0.0


@kernel
def _order(
    title: np.ndarray, similarities: np.ndarray, shares: np.ndarray, best: np.ndarray
) -> float:
    """The most of the query that the title has in the same order: a longest common subsequence."""
    best[:] = 0  # For each number of query words, with the title's words so far.
    for word in title:
        diagonal = best[0]
        for row in range(len(shares)):
            matched = diagonal + similarities[word, row] * shares[row]
            diagonal = best[row + 1]
            best[row + 1] = max(matched, diagonal, best[row])
    return float(best[-1])


@kernel
def _role(
    title: np.ndarray,
    roles: np.ndarray,
    similarities: np.ndarray,
    best: np.float32,
    is_asked: np.ndarray,
    head_shares: np.ndarray,
) -> tuple[float, float, float]:
    """How far the title's `best` match for a query word is a head, a modifier or a purpose.

    `laptop` is each in turn in `Gaming laptop, 15 inch`, `Laptop sleeve` and `Bag for laptops`.
    """
    head, modifier, purpose, is_open = 0.0, 0.0, float(best), False
    for at in range(len(title)):
        is_match = similarities[title[at]] == best
        if is_match and not roles[at] & PURPOSE:
            purpose = 0.0
        if roles[at] & (PURPOSE | COMPANION):
            is_open = False
            continue
        if is_open and not (is_match or is_asked[title[at]]):
            modifier = max(modifier, best * head_shares[title[at]])
        if is_match and roles[at] & HEAD:
            head = float(best)
        is_open = (is_open or is_match) and not roles[at] & HEAD
    return head, modifier, purpose


def absence(
    stored: ProductWords, products: np.ndarray, term: int, negated_terms: np.ndarray
) -> np.ndarray:
    """1 for a product that says it lacks the term, -1 for one that has it, and otherwise 0."""
    return _absence(
        stored.offsets, stored.words, stored.roles, stored.terms, products, term, negated_terms
    )


@kernel
def _absence(
    offsets: np.ndarray,
    words: np.ndarray,
    roles: np.ndarray,
    terms: np.ndarray,
    products: np.ndarray,
    term: int,
    negated_terms: np.ndarray,
) -> np.ndarray:
    result = np.zeros(len(products), np.float32)
    for column in range(len(products)):
        for at in range(offsets[products[column]], offsets[products[column] + 1]):
            own = terms[words[at]]
            if own == term or own in negated_terms:  # The first mention decides.
                result[column] = 1 if own != term or roles[at] & NEGATED else -1
                break
    return result
