"""Why each hit is where it is."""

import dataclasses
from typing import NamedTuple

import numpy as np

from amzn_match.retrieval.query.lexicon import Word
from amzn_match.retrieval.ranking.match import Match
from amzn_match.retrieval.results.result_set import ResultSet
from amzn_match.retrieval.results.search import Search
from amzn_match.retrieval.rules.syntax import PIN
from amzn_match.schema import Tower

_MAX_TOKENS = 8
_MIN_COSINE = 0.2


class Token(NamedTuple):
    token: str
    weight: float
    """Its BM25 score in lexical search, and otherwise its own cosine with the product."""
    matches: str | None
    """The title's word that the model finds nearest to it."""


class Explanation(NamedTuple):
    passes_cutoff: bool
    reasons: list[str]
    """What moved it beside its text: a rule, a part number, or the query's history."""
    tokens: list[Token]


def explain_hits(search: Search, products: np.ndarray) -> list[Explanation]:
    match, settings = search.match, search.settings
    reasons: list[list[str]] = [[] for _ in range(len(products))]
    selection = search.select(np.sort(products))
    for each in (*search.fired.of(PIN), *search.fired.boosting):
        covered = selection.owners[each.covers(selection.offers, search.offers)]
        for place in np.flatnonzero(np.isin(products, np.append(covered, each.products))):
            reasons[place].append(f"Rule on {each.rule.name}")
    if not match or not len(products):
        return [Explanation(True, own, []) for own in reasons]
    if settings.mode == "hybrid":
        for own, product, positives, clicks in zip(
            reasons, products, *match.past(products), strict=True
        ):
            own += ["The query is its part number"] if product in match.part_numbers else []
            if positives or clicks:
                own.append(f"For this query: chosen {positives:,.0f}×, only clicked {clicks:,.0f}×")
    passes = [True] * len(products)
    if settings.cutoff is False:
        results = ResultSet(match, dataclasses.replace(settings, cutoff=True)).products
        passes = np.isin(products, () if results is None else results).tolist()
    return list(
        map(Explanation, passes, reasons, _tokens(match, settings.mode, products), strict=True)
    )


def _tokens(match: Match, mode: str, products: np.ndarray) -> list[list[Token]]:
    """Each product's strongest words."""
    stores = match.stores
    wording = match.query.rewrites[0] if mode == "hybrid" else match.query.literal
    words: dict[str, Word] = {word.text: word for word in wording.words}
    if mode == "lexical":
        term_of = dict(zip((w.text for w in wording.words), match.lexical_terms, strict=True))
        terms = np.array(list(term_of.values()), np.int64)
        return [
            _strongest([Token(w, s, None) for w, s in zip(words, own, strict=True) if s > 0])
            for own in stores.lexical.term_weights(terms, products).T.tolist()
        ]
    encoder = stores.encoder
    vectors = np.reshape([word.vector for word in words.values()], (-1, encoder.width))
    titles = encoder.normalizer.split(stores.products.titles.take(products))
    titles = encoder.normalizer.with_pairs(titles)
    spellings, explained = titles.spellings(), []
    cosines = vectors @ encoder.encode(spellings, Tower.QUERY).T
    for row, weights in enumerate((stores.vectors.vectors.take(products) @ vectors.T).tolist()):
        own = titles.ids[titles.offsets[row] : titles.offsets[row + 1]]
        nearest = [
            spellings[own[near.argmax()]] if near.max(initial=0) >= _MIN_COSINE else None
            for near in cosines[:, own]
        ]
        explained.append(_strongest(list(map(Token, words, weights, nearest, strict=True))))
    return explained


def _strongest(tokens: list[Token]) -> list[Token]:
    return sorted(tokens, key=lambda token: -token.weight)[:_MAX_TOKENS]
