"""Rules in the terms of one index, and what they do to one query."""

import collections
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from amzn_match.errors import UserError
from amzn_match.retrieval.offers.offers import Offers
from amzn_match.retrieval.query.lexicon import Lexicon
from amzn_match.retrieval.query.thesaurus import Entry, Thesaurus
from amzn_match.retrieval.rules.syntax import BOOST, HIDE, PIN, REDIRECT, SYNONYMS, Rule
from amzn_match.retrieval.stores.lexical import stem
from amzn_match.retrieval.stores.selection import is_in

_NOTHING = np.zeros(0, np.int64)


class BoundRule(NamedTuple):
    rule: Rule
    products: np.ndarray
    """Those that it names by id, in its order."""
    offers: np.ndarray

    def covers(self, offers: np.ndarray, current: Offers) -> np.ndarray:
        """A filter is asked anew each time, so that it follows changes of price and stock."""
        if self.rule.filter:
            return current.test(self.rule.filter)(offers)
        return is_in(offers, self.offers)


class Fired:
    """The rules that apply to a query."""

    def __init__(self, rules: Sequence[BoundRule] = ()) -> None:
        self.rules, self.pinned = rules, _NOTHING
        self.hiding, self.boosting = self.of(HIDE), self.of(BOOST)
        if pins := self.of(PIN):
            self.pinned = np.array(
                [*dict.fromkeys(p for pin in pins for p in pin.products)], np.int64
            )
        self.redirect = next((each.rule.targets[0] for each in self.of(REDIRECT)), None)

    def of(self, action: str) -> list[BoundRule]:
        return [each for each in self.rules if each.rule.action == action]


NO_RULES = Fired()


class Rulebook:
    def __init__(self, rules: Sequence[Rule], lexicon: Lexicon, offers: Offers) -> None:
        self.rules, self._stores = rules, lexicon.stores
        self.hides = any(rule.action == HIDE for rule in rules)
        self.faults: list[str] = []
        """Why some rules are left out."""
        self.unknown_ids: list[str] = []
        synonyms = (Entry(r.name, r.queries, r.targets) for r in rules if r.action == SYNONYMS)
        self.thesaurus = Thesaurus(synonyms, lexicon)
        self._bound: list[BoundRule] = []
        self._whole: dict[str, list[int]] = collections.defaultdict(list)
        self._within: dict[str, list[int]] = collections.defaultdict(list)
        for rule in (rule for rule in rules if rule.action != SYNONYMS):
            try:
                self._add(rule, offers)
            except UserError as error:
                self.faults.append(f"{rule.name.partition(',')[0]}: {error}")
        self._longest = max((len(key.split()) for key in self._within), default=0)

    def fire(self, texts: Sequence[str]) -> Fired:
        """For a query's normalised spellings: as it was typed, and as it was corrected."""
        numbers = set(self._within.get("", ()))
        for text in texts if self._bound else ():
            stems = stem(text.split(), self._stores.language)
            numbers.update(self._whole.get(" ".join(stems), ()))
            for length in range(1, self._longest + 1):
                for start in range(len(stems) - length + 1):
                    numbers.update(self._within.get(" ".join(stems[start : start + length]), ()))
        return Fired([self._bound[number] for number in sorted(numbers)]) if numbers else NO_RULES

    def _add(self, rule: Rule, offers: Offers) -> None:
        offers.test(rule.filter)
        places = []
        normalized = self._stores.encoder.normalizer.normalize(rule.queries)
        for query, text in zip(rule.queries, normalized, strict=True):
            key = " ".join(stem(text.split(), self._stores.language))
            is_within = query.startswith("*") and query.endswith("*")
            if "*" in (query.strip("*") if is_within else query) or not (key or is_within):
                raise UserError(f"A rule is for `words`, `*words*` or `*`, not {query[:80]!r}.")
            places.append((self._within if is_within else self._whole)[key])
        for place in places:
            place.append(len(self._bound))
        found = [self._find(name, offers) for name in rule.targets if rule.action != REDIRECT]
        products, own = map(np.concatenate, zip((_NOTHING, _NOTHING), *found, strict=True))
        self._bound.append(BoundRule(rule, products, np.sort(own)))

    def _find(self, name: str, offers: Offers) -> tuple[np.ndarray, np.ndarray]:
        """An id's products and offers. A product that has left the catalogue is no fault."""
        products = offers.products_of(name)
        if not len(products):
            self.unknown_ids.append(name)
        if name in self._stores.products.ids.take(products):
            return products, offers.of_products(products)[0]
        return products, offers.store.by_id.find(name)
