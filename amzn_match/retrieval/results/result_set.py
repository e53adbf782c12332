"""Which products answer a query.

That depends on no filter, sort order or page. So totals, facets and pages agree, and a filter only
ever takes products away.
"""

import functools

import numpy as np

from amzn_match.config import SearchSettings
from amzn_match.retrieval.query.parsing import ParsedQuery, Wording
from amzn_match.retrieval.ranking.match import Judgment, Match
from amzn_match.retrieval.stores.contents import Stores
from amzn_match.retrieval.stores.lexical import ASIDE, FITTING
from amzn_match.retrieval.stores.selection import is_in, union
from amzn_match.text import grammar

# A product that is no full match must be nearly as good as the best few, by ranker and cosine.
_MAX_LOGIT_GAP, _MIN_COSINE_SHARE, _BEST_FEW = 4.0, 0.6, 3
# Among so many full matches, it must also be as good as the middling one.
_MANY_FULL_MATCHES = 20
# The first page needs only the cosine, since one exact title can leave all others far behind.
_FIRST_PAGE = 10
_MIN_LOG_PRIOR = -1.5
# If nearly all of a short query's neighbours pass without its words, more lie behind them.
_MIN_PASSING_SHARE, _MIN_COSINE_RATIO, _REFERENCE_RANK, _SHORT_QUERY_WORDS = 0.8, 0.8, 10, 2
_MAX_SIMILAR = {"hybrid": 2000, "semantic": 10_000}
_ASIDE_WORDS = grammar.PURPOSE_WORDS | grammar.COMPANION_WORDS


class ResultSet:
    def __init__(self, match: Match, settings: SearchSettings) -> None:
        self._match, self._settings, mode = match, settings, settings.mode
        candidates = match.candidates(mode)
        self._has_cutoff = settings.cutoff is not False and mode != "lexical"
        self._cutoff = match.cutoff(mode, settings.precision)
        self._full_matches = candidates[:0]
        if mode == "hybrid" and self._has_cutoff and len(candidates):
            self._full_matches = full_matches(match.query, match.stores)
            judgment = match.judge(candidates)
            scores, passes = judgment.scores, self._pass_in_hybrid(candidates, judgment)
        else:
            scores = match.scores(mode, candidates)
            passes = scores >= self._cutoff if self._has_cutoff else np.ones(len(scores), bool)
        self.best, self.scores = candidates[passes], scores[passes]
        """The results among the match's candidates, which are scored already."""

    @functools.cached_property
    def products(self) -> np.ndarray | None:
        """All results, ascending. None stands for the whole catalogue."""
        match = self._match
        if self._settings.mode == "lexical":
            return match.stores.lexical.products_with_any(match.lexical_terms)
        if not self._has_cutoff:
            return None if len(self.best) else self.best
        chosen_before = match.history.products[: None if self._settings.mode == "hybrid" else 0]
        return union(self.best, self._full_matches, chosen_before, self._more_of_the_kind())

    def _pass_in_hybrid(self, candidates: np.ndarray, judgment: Judgment) -> np.ndarray:
        _, logits, cosines, has_all = judgment
        is_full, order = is_in(candidates, self._full_matches), logits.argsort()
        least_logit, of_full = logits[order[-1]] - _MAX_LOGIT_GAP, order[is_full[order]]
        if len(of_full) >= _MANY_FULL_MATCHES:
            least_logit = max(least_logit, logits[of_full[len(of_full) // 2]])
        best = cosines[order[-_BEST_FEW:]]
        least_cosine = max(self._cutoff, _MIN_COSINE_SHARE * best.sum() / len(best))
        least_logit = min(least_logit, logits[order[-_FIRST_PAGE:][0]])
        passes = is_full | ((logits >= least_logit) & (has_all | (cosines >= least_cosine)))
        for trusted in (self._match.history.products, self._match.part_numbers):
            if len(trusted):
                passes |= is_in(candidates, trusted)
        return passes

    def _more_of_the_kind(self) -> np.ndarray:
        """The thousandth sofa for `couch`, which no word of the query finds."""
        match, mode = self._match, self._settings.mode
        neighbors, vectors = match.neighbors, match.stores.vectors
        by_likeness = min(len(self.best) - len(self._full_matches), len(neighbors))
        is_too_long = mode == "hybrid" and len(match.query.literal.words) > _SHORT_QUERY_WORDS
        needed = match.depth * (_MIN_PASSING_SHARE if mode == "hybrid" else 1)
        if is_too_long or by_likeness < needed:
            return neighbors[:0]
        vector, floor = match.query.rewrites[0].vector, self._cutoff
        if mode == "hybrid":
            cosines = np.sort(vectors.vectors.dots(neighbors, vector))
            floor = max(floor, _MIN_COSINE_RATIO * cosines[-_REFERENCE_RANK])
            share = is_in(neighbors, self.best).mean()
            if cosines[0] < floor or share < _MIN_PASSING_SHARE:
                return neighbors[:0]
        ((products, cosines),) = vectors.search(vector[None], _MAX_SIMILAR[mode])
        is_new = ~is_in(products, np.sort(neighbors))
        return products[is_new & (cosines >= floor)]


def full_matches(query: ParsedQuery, stores: Stores) -> np.ndarray:
    """All products that have every word of a likely wording, and are what it asks for."""
    lexical, wordings = stores.lexical, query.rewrites
    is_head_first = stores.language in grammar.HEAD_FIRST_LANGUAGES
    found = [
        lexical.products_that_mention(*_needs(wording, is_head_first))
        for wording in wordings
        if wording.words and wording.log_prior >= _MIN_LOG_PRIOR
    ]
    products = union(np.zeros(0, np.int64), *found)
    if query.exclusion:
        products = products[lexical.scores(np.array([query.exclusion.term]), products) == 0]
    return products


def _needs(wording: Wording, is_head_first: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The terms, each one's word, and the least mention that each word needs.

    In `leather case for iPad` a product must be a case, and may name the others as an aside.
    """
    words = wording.words[:1] + [w for w in wording.words[1:] if w.text not in _ASIDE_WORDS]
    joints = (at for at, word in enumerate(wording.words) if at and word.text in _ASIDE_WORDS)
    least = np.full(len(words), ASIDE)
    least[0 if is_head_first else next(joints, len(words)) - 1] = FITTING
    pairs = [(term, row) for row, word in enumerate(words) for term in word.matches]
    terms, owners = zip(*pairs, strict=True)
    return np.array(terms), np.array(owners), least
