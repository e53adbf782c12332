"""Compares a query with each candidate word by word, which one pooled vector cannot do.

Each kernel fills a few rows of `out`, which is [features, candidates]. None takes a slice within
its loops, since that would cost more than the loop.
"""

from typing import NamedTuple

import numpy as np

from amzn_match.kernels import kernel
from amzn_match.retrieval.query.lexicon import Word
from amzn_match.retrieval.query.rewriting import Exclusion
from amzn_match.retrieval.ranking.ranker import ROW
from amzn_match.retrieval.stores.contents import Stores
from amzn_match.retrieval.stores.product_words import COMPANION, HEAD, NEGATED, PURPOSE
from amzn_match.retrieval.stores.quantized import dots

# Forms, typos and synonyms of one word come about this close, and count as the word itself.
_SAME_WORD_COSINE = 0.5
_MIN_SIMILARITY_FOR_A_ROLE = 0.5
_COMMON_WORD_PRODUCTS, _FULL_TITLE_WORDS = 20, 14


def _rows(first: str, last: str) -> slice:
    return slice(ROW[first], ROW[last] + 1)


_COVERAGES, _TITLE = _rows("coverage", "needed"), _rows("unasked", "exact_title")
_SEQUENCE, _ROLES = _rows("phrase", "order"), _rows("first_word", "accessory")


class Matches(NamedTuple):
    """The terms that stand for a query's words, as parallel arrays."""

    terms: np.ndarray
    words: np.ndarray
    weights: np.ndarray


def add_word_features(
    features: np.ndarray,
    stores: Stores,
    products: np.ndarray,
    words: list[Word],
    matches: Matches,
    presence: np.ndarray,
    exclusion: Exclusion | None,
) -> None:
    """`presence`, [words, products], is the weight of each word's best term in each product."""
    stored, vectors = stores.words, np.array([word.vector for word in words])
    distinct, places, roles, starts, title_stops = stored.gather(products)
    terms, titles = stored.terms[distinct], (places, starts, title_stops)
    cosines = dots(stored.vectors.codes, stored.vectors.scales, distinct, vectors)
    similarities, is_asked = _similarities(cosines, terms, *matches)
    of_words = np.array([(word.idf, word.head_share, word.need) for word in words], np.float32)
    idfs = of_words[:, 0].copy()

    best = _coverages(features[_COVERAGES], *titles, similarities, of_words, presence)
    _title(features[_TITLE], *titles, is_asked, stores.importance.unasked[terms], best)
    _sequence(features[_SEQUENCE], *titles, similarities, idfs, best)
    head_shares = stored.head_shares[terms] * ~is_asked
    _roles(features[_ROLES], *titles, roles, similarities, head_shares, idfs, best)
    if min(word.frequency for word in words) >= _COMMON_WORD_PRODUCTS:
        # The cosine and BM25 both prefer the album `Drums` to a drum kit with its specifications.
        lengths = np.minimum(title_stops - starts[:-1] + 1, _FULL_TITLE_WORDS)
        features[ROW["brevity"]] = np.log(lengths / _FULL_TITLE_WORDS) / len(words) ** 2
    if exclusion:
        is_named, is_negation = terms == exclusion.term, np.isin(terms, exclusion.negated_terms)
        _absence(features[ROW["without"]], places, starts, roles, is_named, is_negation)


@kernel
def _similarities(
    cosines: np.ndarray,
    terms: np.ndarray,
    wanted: np.ndarray,
    owners: np.ndarray,
    weights: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """[query words, candidates' words] from 0 to 1, and which have a query word's very stem."""
    similarities, is_asked = np.zeros_like(cosines), np.zeros(len(terms), np.bool_)
    for at in range(len(wanted)):
        for word in range(len(terms)):
            if wanted[at] == terms[word]:
                similarities[owners[at], word] = weights[at]
                is_asked[word] |= weights[at] == 1
    for row in range(len(cosines)):
        for word in range(len(terms)):
            if not is_asked[word]:  # Or `vga` would also stand for `hdmi` in `vga to hdmi`.
                nearness = min(cosines[row, word] / np.float32(_SAME_WORD_COSINE), np.float32(1))
                similarities[row, word] = max(similarities[row, word], nearness)
    return similarities, is_asked


@kernel
def _coverages(
    out: np.ndarray,
    places: np.ndarray,
    starts: np.ndarray,
    title_stops: np.ndarray,
    similarities: np.ndarray,
    of_words: np.ndarray,
    presence: np.ndarray,
) -> np.ndarray:
    """Fills `coverage` to `needed`. Returns each query word's best similarity in each title."""
    best, idf_sum, noun_sum = np.zeros_like(presence), of_words[:, 0].sum(), of_words[:, 1].sum()
    for row in range(len(of_words)):
        share, noun_share = of_words[row, 0] / idf_sum, of_words[row, 1] / (noun_sum + 0.1)
        for column in range(len(title_stops)):
            in_title = np.float32(0)
            for at in range(starts[column], title_stops[column]):
                in_title = max(in_title, similarities[row, places[at]])
            anywhere = max(in_title, presence[row, column])
            for at in range(title_stops[column], starts[column + 1]):
                anywhere = max(anywhere, similarities[row, places[at]])
            best[row, column] = in_title
            out[0, column] += anywhere / len(of_words)
            out[1, column] += anywhere * share
            out[2, column] += in_title * share
            out[3, column] += in_title * noun_share
            out[4, column] += (in_title == 1) * of_words[row, 2]
    return best


@kernel
def _title(
    out: np.ndarray,
    places: np.ndarray,
    starts: np.ndarray,
    title_stops: np.ndarray,
    is_asked: np.ndarray,
    unasked: np.ndarray,
    best: np.ndarray,
) -> None:
    """Fills `unasked`, `title_share` and `exact_title`."""
    for column in range(len(title_stops)):
        asked, cost, length = 0, 0.0, title_stops[column] - starts[column]
        for at in range(starts[column], title_stops[column]):
            asked += is_asked[places[at]]
            cost += unasked[places[at]] * (not is_asked[places[at]])
        out[0, column], out[1, column] = cost, asked / max(length, 1)
        if asked == length == len(best):
            out[2, column] = best[:, column].min() == 1


@kernel
def _sequence(
    out: np.ndarray,
    places: np.ndarray,
    starts: np.ndarray,
    title_stops: np.ndarray,
    similarities: np.ndarray,
    idfs: np.ndarray,
    best: np.ndarray,
) -> None:
    """Fills `phrase` and `order`.

    The first is the share of neighbouring query words that are neighbours in the title too. The
    second is minus the share of the query that the title has, but not in the same order: what is
    left out of their longest common subsequence.
    """
    if len(idfs) < 2:
        return
    shares, pair_shares = idfs / idfs.sum(), np.minimum(idfs[:-1], idfs[1:])
    pair_shares /= pair_shares.sum()
    longest = np.zeros(len(places) + 1, np.float32)  # Up to each title word, for the rows so far.
    for row in range(len(idfs)):
        for column in range(len(title_stops)):
            diagonal = so_far = pair = np.float32(0)
            for at in range(starts[column], title_stops[column]):
                similarity = similarities[row, places[at]]
                so_far = max(so_far, max(longest[at], diagonal + similarity * shares[row]))
                diagonal, longest[at] = longest[at], so_far
                if row and at > starts[column]:
                    pair = max(pair, similarities[row - 1, places[at - 1]] * similarity)
            out[0, column] += pair * pair_shares[max(row - 1, 0)]
            out[1, column] += so_far * (row == len(idfs) - 1) - best[row, column] * shares[row]


@kernel
def _roles(
    out: np.ndarray,
    places: np.ndarray,
    starts: np.ndarray,
    title_stops: np.ndarray,
    roles: np.ndarray,
    similarities: np.ndarray,
    head_shares: np.ndarray,
    idfs: np.ndarray,
    best: np.ndarray,
) -> None:
    """Fills `first_word`, `head`, `modifier` and `accessory`, by each query word's best match.

    `laptop` is the head of `Gaming laptop, 15 inch`, a modifier in `Laptop sleeve`, and names what
    `Bag for laptops` is an accessory of. These count less in a longer query, which says itself
    what kind of product it wants.
    """
    shares = idfs / idfs.sum()
    for row in range(len(idfs)):
        for column in range(len(title_stops)):
            if best[row, column] < _MIN_SIMILARITY_FOR_A_ROLE:
                continue
            strength, is_open, is_purpose = best[row, column] / len(idfs), False, False
            for at in range(starts[column], title_stops[column]):
                is_match = similarities[row, places[at]] == best[row, column]
                if not (is_match or is_open):
                    continue
                is_aside, is_head = roles[at] & (PURPOSE | COMPANION) > 0, roles[at] & HEAD > 0
                if is_match:
                    is_purpose |= roles[at] & PURPOSE > 0
                    out[0, column] = max(out[0, column], best[row, column] * (at == starts[column]))
                    out[1, column] = max(out[1, column], strength * is_head)
                elif not is_aside:
                    out[2, column] = min(out[2, column], -strength * head_shares[places[at]])
                is_open = not (is_aside or is_head)
            out[3, column] -= strength * shares[row] * is_purpose


@kernel
def _absence(
    out: np.ndarray,
    places: np.ndarray,
    starts: np.ndarray,
    roles: np.ndarray,
    is_named: np.ndarray,
    is_negation: np.ndarray,
) -> None:
    """1 for a product that says it lacks the named word, and -1 for one that has it."""
    for column in range(len(out)):
        for at in range(starts[column], starts[column + 1]):
            if is_named[places[at]] or is_negation[places[at]]:  # The first mention decides.
                out[column] = 1 if is_negation[places[at]] or roles[at] & NEGATED else -1
                break
