"""One search: a query's results under filters and rules, in the order that was asked for."""

import functools
from collections.abc import Iterator

import numpy as np

from amzn_match.config import SearchSettings
from amzn_match.filters import parse_filters, parse_sort
from amzn_match.retrieval.offers.fields import Field
from amzn_match.retrieval.offers.offers import Offers
from amzn_match.retrieval.offers.selection import Selection
from amzn_match.retrieval.ranking.match import Match
from amzn_match.retrieval.results.result_set import ResultSet
from amzn_match.retrieval.rules.rulebook import Fired
from amzn_match.retrieval.stores.products import Products
from amzn_match.retrieval.stores.selection import is_in, union

Scored = tuple[np.ndarray, np.ndarray]
"""Products and their scores."""

# If a filter leaves fewer of the candidates than this, the other results compete with them.
_MIN_FIRST_BLOCK = 50
_JUST_BELOW = 0.999
_QUICK_TO_SORT = 256


class Search:
    """Without a match it browses, and every product is a result."""

    def __init__(
        self,
        match: Match | None,
        settings: SearchSettings,
        inferred_filters: tuple[str, ...],
        fired: Fired,
        products: Products,
        offers: Offers,
    ) -> None:
        self.match, self.settings, self.inferred_filters = match, settings, inferred_filters
        self.fired, self.products, self.offers = fired, products, offers
        self.filters = settings.filter + inferred_filters
        offers.test(self.filters)  # A wrong filter is refused even where nothing matches.
        self._is_narrowed = bool(self.filters or fired.hiding)
        self._result_set = ResultSet(match, settings) if match else None

    @functools.cached_property
    def unfiltered(self) -> np.ndarray | None:
        """As `ResultSet.products`, with the pinned ones."""
        products = self._result_set.products if self._result_set else None
        if products is None or not len(self.fired.pinned):
            return products
        return union(products, self.fired.pinned)

    @functools.cached_property
    def selection(self) -> Selection:
        return self.select(self.unfiltered)

    @property
    def results(self) -> np.ndarray:
        """Ascending."""
        if self._is_narrowed or self.unfiltered is None:
            return self.selection.products
        return self.unfiltered

    @property
    def rule_names(self) -> list[str]:
        """Of those that fired."""
        synonyms = self.match.query.synonym_rules if self.match else []
        return synonyms + [each.rule.name for each in self.fired.rules]

    def selection_without(self, field: Field) -> Selection:
        """As if the settings had no filter on this field."""
        conditions = parse_filters(self.settings.filter)
        others = [
            str(each) for each in conditions if self.offers.field(each.name, True) is not field
        ]
        if len(others) == len(conditions):
            return self.selection
        return self.select(self.unfiltered, (*others, *self.inferred_filters))

    def select(
        self, products: np.ndarray | None, filters: tuple[str, ...] | None = None
    ) -> Selection:
        """Their offers that pass the search's filters, or these, and that no rule hides."""
        selection = self.offers.select(products, self.filters if filters is None else filters)
        for rule in self.fired.hiding:
            selection = selection.where(~rule.covers(selection.offers, self.offers))
        return selection

    def sort_keys(self, offers: np.ndarray) -> np.ndarray:
        """The lowest comes first, and NaN last."""
        name, is_descending = parse_sort(self.settings.sort or "")
        numbers = self.offers.number_field(name).numbers(offers)
        return -numbers if is_descending else numbers

    def page(self) -> Scored:
        """The products from `offset` to `offset + k`."""
        start, stop = self.settings.offset, self.settings.offset + self.settings.k
        sort, count = self.settings.sort, stop + len(self.fired.pinned)
        if not (self.match and self._result_set):
            products = self._browsed(count)
            scores = np.zeros(len(products), np.float32)
        elif sort:
            products, scores = self._sorted(count)
        else:
            products, scores = self._ranked(self.match, self._result_set, count)
        if not sort:
            products, scores = self._pinned_first(products, scores)
        return products[start:stop], scores[start:stop]

    def _browsed(self, count: int) -> np.ndarray:
        results, ranks = self.results, self.products.browsing_ranks
        if sort := self.settings.sort:
            name, is_descending = parse_sort(sort)
            order = self.offers.number_field(name), is_descending
            return self.selection.first(order, count, lambda n: self._sorted(n)[0])
        if self.fired.boosting:
            return results[_first(count, -self._boosts(results), ranks[results])]
        return self.selection.first(None, count, lambda n: results[_first(n, ranks[results])])

    def _ranked(self, match: Match, result_set: ResultSet, count: int) -> Scored:
        blocks = self._blocks(match, result_set)
        products, scores = next(blocks)
        while len(products) < count and (block := next(blocks, None)):
            products, scores = np.append(products, block[0]), np.append(scores, block[1])
        return products, scores

    def _blocks(self, match: Match, result_set: ResultSet) -> Iterator[Scored]:
        """The match's candidates, the best of the other results, and the rest, each best first.

        No block depends on the page, so no product can be on two pages, or on none.
        """
        mode, products, scores = self.settings.mode, result_set.best, result_set.scores
        if self._is_narrowed:
            passes = is_in(products, self.results)
            products, scores = products[passes], scores[passes]
        is_too_narrow = len(products) < _MIN_FIRST_BLOCK or self.fired.boosting
        if is_too_narrow and len(self.results) > len(products):
            products = union(products, match.best_among(mode, self._results_but(products)))
            scores = match.scores(mode, products)
        first = self._best_first(products, scores)
        yield first
        if len(others := match.best_among(mode, self._results_but(products))):
            second, scores = self._best_first(others, match.scores(mode, others))
            if mode == "hybrid" and 0 < first[1][-1] <= scores[0]:
                scores = scores * (_JUST_BELOW * first[1][-1] / scores[0])
            yield second, scores
        if len(rest := self._results_but(union(products, others))):
            is_hybrid = mode == "hybrid"
            rest, scores = self._best_first(
                rest, match.scores("semantic" if is_hybrid else mode, rest)
            )
            yield rest, np.zeros_like(scores) if is_hybrid else scores

    def _results_but(self, products: np.ndarray) -> np.ndarray:
        return self.results[~is_in(self.results, np.sort(products))]

    def _best_first(self, products: np.ndarray, scores: np.ndarray) -> Scored:
        if self.fired.boosting:
            ascending = products.argsort()
            products = products[ascending]
            scores = scores[ascending] * self._boosts(products)
        order = self.products.order(products, scores)
        return products[order], scores[order]

    def _boosts(self, products: np.ndarray) -> np.ndarray:
        """For ascending results. A product has the factor of its most favoured variant."""
        selection = self.select(products)
        factors = np.ones(len(selection.offers))
        for each in self.fired.boosting:
            factors[each.covers(selection.offers, self.offers)] *= each.rule.factor
        return -selection.lowest(-factors).astype(np.float32)

    def _pinned_first(self, products: np.ndarray, scores: np.ndarray) -> Scored:
        if not len(pinned := self.fired.pinned):
            return products, scores
        pinned, is_other = pinned[is_in(pinned, self.results)], ~np.isin(products, pinned)
        above = scores.max(initial=0) + np.arange(len(pinned), 0, -1, dtype=np.float32)
        return np.append(pinned, products[is_other]), np.append(above, scores[is_other])

    def _sorted(self, count: int) -> Scored:
        """By each product's first variant in this order. Of equal ones, the more relevant leads."""
        selection = self.selection
        keys, products = self.sort_keys(selection.offers), selection.products
        scores = np.zeros(len(products), np.float32)
        if self._result_set:
            scored, known = self._result_set.best, self._result_set.scores
            passes = is_in(scored, products)
            scores[products.searchsorted(scored[passes])] = known[passes]
        keys = selection.lowest(keys)
        near = _lowest_with_ties(count, keys)
        products, scores = products[near], scores[near]
        best = _first(count, keys[near], -scores, self.products.browsing_ranks[products])
        return products[best], scores[best]


def _first(count: int, *keys: np.ndarray) -> np.ndarray:
    """The places of the `count` lowest, in order. Each key settles the ties of the one before."""
    near = _lowest_with_ties(count, keys[0])
    if len(near) > _QUICK_TO_SORT and len(keys) > 1:
        is_tied = keys[0][near] == keys[0][near].max()
        below, tied = near[~is_tied], near[is_tied]
        near = np.append(below, tied[_first(count - len(below), *(key[tied] for key in keys[1:]))])
    return near[np.lexsort([key[near] for key in reversed(keys)])[:count]]


def _lowest_with_ties(count: int, keys: np.ndarray) -> np.ndarray:
    """Their places, and perhaps a few more."""
    if len(keys) <= max(count, _QUICK_TO_SORT):
        return np.arange(len(keys))
    return (keys <= np.partition(keys, count - 1)[count - 1]).nonzero()[0]
