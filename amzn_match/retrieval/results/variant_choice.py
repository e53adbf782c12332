"""Which of its variants a hit shows."""

import collections
import functools
import itertools

import numpy as np

from amzn_match.retrieval.offers.fields import LabelField, Test
from amzn_match.retrieval.offers.offers import Offers
from amzn_match.retrieval.results.search import Search
from amzn_match.schema import IN_STOCK
from amzn_match.text.normalizer import Normalizer

_MAX_OPTION_VALUES = 2000


class VariantChooser:
    def __init__(self, offers: Offers, normalizer: Normalizer) -> None:
        self._offers, self._normalizer = offers, normalizer

    def choose(self, search: Search, products: np.ndarray) -> np.ndarray:
        """An offer of each product, out of those that pass the filters.

        It is the first in the sort order, then the one that the query names, then one in stock.
        """
        if len(search.offers) == len(search.products) or not len(products):
            return products
        selection = search.select(np.sort(products))
        offers, merit = selection.offers, np.zeros(len(selection.offers))
        if stock := search.offers.public.get(IN_STOCK):
            merit += stock.numbers(offers) == 1
        if search.match:
            words, raw = search.match.query.text.split(), search.match.query.raw.strip()
            for phrase in {*words, *map(" ".join, itertools.pairwise(words))}:
                for test in self._options.get(phrase, ()):
                    merit += 2 * test(offers)
            if len(search.match.part_numbers):
                named = search.offers.store.by_id.find_all([raw, raw.upper(), raw.lower()])[0]
                merit[np.isin(offers, named)] = np.inf
        keys = (-merit, search.sort_keys(offers)) if search.settings.sort else (-merit,)
        best_first = offers[np.lexsort((*keys, selection.owners))]
        return best_first[selection.starts[selection.products.searchsorted(products)]]

    @functools.cached_property
    def _options(self) -> dict[str, list[Test]]:
        """By their normalised text, the values of the fields in which variants differ."""
        everything, options = self._offers.select(None, ()), collections.defaultdict(list)
        is_sibling = everything.owners[1:] == everything.owners[:-1]
        for field in self._offers.public.values():
            if not (isinstance(field, LabelField) and len(field) <= _MAX_OPTION_VALUES):
                continue
            if np.diff(field.column())[is_sibling].any():
                values = field.spellings()
                for text, value in zip(self._normalizer.normalize(values), values, strict=True):
                    options[text].append(field.test("=", [value]))
        return dict(options)
