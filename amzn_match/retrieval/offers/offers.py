"""The offers as they are at one moment: the stored ones, with the changes of price and stock."""

import collections
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import orjson

from amzn_match.errors import UserError
from amzn_match.filters import RANGES, parse_filters
from amzn_match.kernels import kernel, read_only
from amzn_match.retrieval.offers.fields import Field, LabelField, NumberField, StockField, Test
from amzn_match.retrieval.offers.patches import Patch
from amzn_match.retrieval.offers.selection import Selection
from amzn_match.retrieval.offers.store import CHANGEABLE, OfferStore, stated_at
from amzn_match.schema import HIDDEN_PREFIX, IN_STOCK, spelling_key

_FILTERS_KEPT = 64
_OFFERS_KEPT = 1 << 22  # In all remembered selections, at 32 bytes each.


class Offers:
    """It never changes, so a search that holds one sees one state."""

    def __init__(self, store: OfferStore, **changed: np.ndarray) -> None:
        self.store, numbers, labels = store, store.numbers, store.labels
        self._numbers = {
            name: numbers.reader(row, len(self), blank=np.nan)
            for row, name in enumerate(numbers.names.to_list())
        } | {name: read_only(column).view for name, column in changed.items()}
        fields: list[Field] = [
            (StockField if name == IN_STOCK else NumberField)(name, column)
            for name, column in self._numbers.items()
            if not name.startswith(":")
        ]
        names = labels.cells.names.to_list()
        fields += [LabelField(name, labels, row, len(self)) for row, name in enumerate(names)]
        self.public = {f.name: f for f in fields if not f.name.startswith(HIDDEN_PREFIX)}
        """The fields to filter, count and sort by."""
        hidden = [field for field in fields if field.name.startswith(HIDDEN_PREFIX)]
        self._by_key = {spelling_key(f.name): f for f in (*hidden, *self.public.values())}
        self._changeable = [
            field for field in map(self.public.get, CHANGEABLE) if isinstance(field, NumberField)
        ]
        self._tests: dict[tuple[str, ...], Test] = {}
        self._selections: dict[tuple[str, ...], Selection] = {}

    def __len__(self) -> int:
        return len(self.store.ids)

    def field(self, name: str, may_be_hidden: bool = False) -> Field:
        """By any spelling of its name."""
        field = self.public.get(name) or self._by_key.get(spelling_key(name))
        if field is None or not (may_be_hidden or field.name in self.public):
            known = ", ".join(self.public)[:300] or "none. Index a catalogue that has some"
            raise UserError(f"The index has no attribute {name[:80]!r}. It has: {known}.")
        return field

    def number_field(self, name: str) -> Field:
        if not (field := self.field(name)).has_numbers:
            known = ", ".join(n for n, f in self.public.items() if f.has_numbers)[:300] or "none"
            raise UserError(f"{field.name} holds no numbers to compare. These do: {known}.")
        return field

    def has_label(self, name: str, value: str) -> bool:
        field = self.public.get(name)
        return isinstance(field, LabelField) and len(field.find(value)) > 0

    def test(self, filters: tuple[str, ...]) -> Test:
        """An offer must meet all conditions, but only one of a field's several `=` values."""
        if (test := self._tests.get(filters)) is None:
            parts, equal = [], collections.defaultdict(list)
            for name, sign, value in parse_filters(filters):
                field = self.number_field(name) if sign in RANGES else self.field(name, sign == "=")
                if sign == "=":
                    equal[field].append(value)
                else:
                    parts.append(field.test(sign, [value]))
            parts += [field.test("=", values) for field, values in equal.items()]
            if len(self._tests) >= _FILTERS_KEPT:
                self._tests.clear()
            test = self._tests[filters] = functools.partial(_pass_all, parts)
        return test

    def select(self, products: np.ndarray | None, filters: tuple[str, ...]) -> Selection:
        """Of these ascending products, or of all."""
        if products is None:
            return self._select_from_all(filters)
        selection = Selection(*self.of_products(products))
        return selection.where(self.test(filters)(selection.offers)) if filters else selection

    def _select_from_all(self, filters: tuple[str, ...]) -> Selection:
        if not filters:
            return self._everything
        if (selection := self._selections.pop(filters, None)) is None:
            selection = self._everything.where(self.test(filters)(self._everything.offers))
            self._make_room_for(selection)
        self._selections[filters] = selection  # Last, as the most recently used.
        return selection

    def _make_room_for(self, selection: Selection) -> None:
        """Forgets the least recently used, so that a busy category outlasts one-off filters."""
        held = len(selection.offers)
        for count, (filters, other) in enumerate(reversed(self._selections.copy().items()), 2):
            held += len(other.offers)
            if held > _OFFERS_KEPT or count > _FILTERS_KEPT:
                self._selections.pop(filters, None)

    @functools.cached_property
    def _everything(self) -> Selection:
        return self.select(np.arange(len(self.store.offsets) - 1), ())

    def of_products(self, products: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Their offers, and each offer's product."""
        if len(self) == len(self.store.offsets) - 1:
            return (own := products.astype(np.int64)), own
        return _expand(self.store.offsets, products)

    def products_of(self, name: str) -> np.ndarray:
        """The products that have this id, or a variant with it."""
        return np.unique(self.store.offsets.searchsorted(self.store.by_id.find(name), "right") - 1)

    def variant_ids(self, offers: np.ndarray) -> list[str | None]:
        if not len(self.store.ids.content):
            return [None] * len(offers)
        return [name or None for name in self.store.ids.take(offers)]

    def fields_of(self, offers: np.ndarray) -> list[dict[str, Any]]:
        """What a hit shows of each."""
        rows = ",".join(f"{{{members}}}" for members in self.store.shown.take(offers))
        shown: list[dict[str, Any]] = orjson.loads(f"[{rows}]")
        for field in self._changeable:
            for own, value in zip(shown, field.numbers(offers).tolist(), strict=True):
                if not math.isnan(value):
                    own[field.name] = field.shown(value)
        return shown

    def patched(self, patches: Sequence[Patch]) -> Offers:
        """With these changes, in order. One that is older than the catalogue's value is ignored."""
        changed = {field.name: field.column() for field in self._changeable}
        for name in CHANGEABLE:
            if not (own := [patch for patch in patches if patch.field == name]):
                continue
            ids, _, values, times = zip(*own, strict=True)
            offers, patch = self.store.by_id.find_all(ids)
            if (stated := self._numbers.get(stated_at(name))) is not None:
                is_later = ~(np.array(times)[patch] < stated()[offers])
                offers, patch = offers[is_later], patch[is_later]
            if len(offers):
                column = changed[name].copy() if name in changed else np.full(len(self), np.nan)
                column[offers], changed[name] = np.array(values)[patch], column
        return Offers(self.store, **changed)


def _pass_all(tests: list[Test], offers: np.ndarray) -> np.ndarray:
    return functools.reduce(np.logical_and, (test(offers) for test in tests))


@kernel
def _expand(offsets: np.ndarray, products: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    count = 0
    for product in products:
        count += offsets[product + 1] - offsets[product]
    offers, owners, count = np.empty(count, np.int64), np.empty(count, np.int64), 0
    for product in products:
        for offer in range(offsets[product], offsets[product + 1]):
            offers[count], owners[count] = offer, product
            count += 1
    return offers, owners
