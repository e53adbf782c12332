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
from amzn_match.kernels import kernel
from amzn_match.retrieval.offers.fields import Field, LabelField, NumberField, StockField, Test
from amzn_match.retrieval.offers.patches import Patch
from amzn_match.retrieval.offers.selection import Selection
from amzn_match.retrieval.offers.store import OfferStore, stated_at
from amzn_match.schema import HIDDEN_PREFIX, IMAGE, IN_STOCK, PRICE, URL, spelling_key

_FILTERS_KEPT, _OFFERS_KEPT = 64, 1 << 20


class Offers:
    """It never changes, so a search that holds one sees one state."""

    def __init__(self, store: OfferStore, **changed: np.ndarray) -> None:
        self.store = store
        self._numbers = (
            dict(zip(store.number_names.to_list(), store.numbers, strict=True)) | changed
        )
        fields: list[Field] = [
            (StockField if name == IN_STOCK else NumberField)(name, values)
            for name, values in self._numbers.items()
            if not name.startswith(":")
        ]
        names = store.labels.names.to_list()
        fields += [LabelField(name, store.labels, row) for row, name in enumerate(names)]
        self.public = {
            field.name: field
            for field in fields
            if not field.name.startswith(HIDDEN_PREFIX) and field.name not in (IMAGE, URL)
        }
        """The fields to filter, count and sort by."""
        hidden = [field for field in fields if field.name.startswith(HIDDEN_PREFIX)]
        self._by_key = {spelling_key(f.name): f for f in (*hidden, *self.public.values())}
        self._shown_numbers = [f for f in self.public.values() if isinstance(f, NumberField)]
        shown = [row for row, name in enumerate(names) if not name.startswith(HIDDEN_PREFIX)]
        self._shown_labels = np.array(shown, np.int64)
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
            test = functools.partial(_pass_all, parts)
            _remember(self._tests, filters, test, _FILTERS_KEPT)
        return test

    def select(self, products: np.ndarray | None, filters: tuple[str, ...]) -> Selection:
        """Of these ascending products, or of all."""
        if products is None:
            return self._select_from_all(filters)
        offers, owners = self.of_products(products)
        if filters:
            passes = self.test(filters)(offers)
            offers, owners = offers[passes], owners[passes]
        return Selection(offers, owners)

    def _select_from_all(self, filters: tuple[str, ...]) -> Selection:
        if not filters:
            return self._everything
        if (selection := self._selections.get(filters)) is None:
            selection = self._everything.where(self.test(filters)(self._everything.offers))
            held = sum(len(each.offers) for each in list(self._selections.values()))
            _remember(
                self._selections, filters, selection, 0 if held > _OFFERS_KEPT else _FILTERS_KEPT
            )
        return selection

    @functools.cached_property
    def _everything(self) -> Selection:
        return self.select(np.arange(len(self.store.offsets) - 1), ())

    def of_products(self, products: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Their offers, and each offer's product."""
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
        labels, width = self.store.labels, len(self._shown_labels)
        shown: list[dict[str, Any]] = [{} for _ in range(len(offers))]
        if width:
            members = labels.cell_json.take(
                labels.cells[self._shown_labels, offers[:, None]].ravel()
            )
            rows = ("".join(members[at : at + width])[:-1] for at in range(0, len(members), width))
            shown = orjson.loads(f"[{','.join(f'{{{row}}}' for row in rows)}]")
        for field in self._shown_numbers:
            for own, value in zip(shown, field.values[offers].tolist(), strict=True):
                if not math.isnan(value):
                    own[field.name] = field.shown(value)
        return shown

    def patched(self, patches: Sequence[Patch]) -> "Offers":
        """With these changes, in order. One that is older than the catalogue's value is ignored."""
        changed = {name: self._numbers[name] for name in (PRICE, IN_STOCK) if name in self._numbers}
        for name in (PRICE, IN_STOCK):
            if not (own := [patch for patch in patches if patch.field == name]):
                continue
            ids, _, values, times = zip(*own, strict=True)
            offers, patch = self.store.by_id.find_all(ids)
            if (stated := self._numbers.get(stated_at(name))) is not None:
                is_later = ~(np.array(times)[patch] < stated[offers])
                offers, patch = offers[is_later], patch[is_later]
            if len(offers):
                column = changed[name].copy() if name in changed else np.full(len(self), np.nan)
                column[offers], changed[name] = np.array(values)[patch], column
        return Offers(self.store, **changed)


def _pass_all(tests: list[Test], offers: np.ndarray) -> np.ndarray:
    return functools.reduce(np.logical_and, (test(offers) for test in tests))


def _remember(known: dict[Any, Any], key: object, value: object, limit: int) -> None:
    if len(known) >= limit:
        known.clear()
    known[key] = value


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
