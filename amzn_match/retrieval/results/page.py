"""What a search returns."""

import dataclasses
import math
from typing import Any, NamedTuple

import numpy as np

from amzn_match.retrieval.offers.offers import Offers, Selection
from amzn_match.retrieval.results.search import Search
from amzn_match.retrieval.stores.products import Products
from amzn_match.schema import PRICE

Bounds = dict[str, float]
"""`min` and `max`."""


class Hit(NamedTuple):
    product_id: str
    title: str
    score: float
    variant_id: str | None
    """The variant that `fields` are of, if the product has variants with ids."""
    fields: dict[str, Any]
    """Such as `price`, `in_stock`, `image`, `url` and `brand`."""


@dataclasses.dataclass(frozen=True)
class Page:
    hits: list[Hit]
    total: int
    facets: dict[str, dict[str, int]]
    """How many results have each value, the commonest first."""
    bounds: dict[str, Bounds]
    """Of the results' prices, and of each facet that has numbers."""
    corrected_query: str | None
    inferred_filters: list[str]
    """Such as `price<50`, for `under 50`."""
    redirect: str | None
    rules: list[str]
    """Those that fired."""


def make_hits(
    catalog: Products, current: Offers, products: np.ndarray, scores: np.ndarray, offers: np.ndarray
) -> list[Hit]:
    ids, titles = catalog.ids.take(products), catalog.titles.take(products)
    variants = (name or None for name in current.store.ids.take(offers))
    return list(map(Hit, ids, titles, scores.tolist(), variants, current.fields_of(offers)))


def summarize(search: Search) -> tuple[dict[str, dict[str, int]], dict[str, Bounds]]:
    """The facets and the bounds."""
    offers, facets, bounds = search.offers, {}, {}
    asked = search.settings.facets
    for name in dict.fromkeys([*asked, *([PRICE] if PRICE in offers.public else [])]):
        field = offers.field(name)
        selection = (
            search.selection_without(field) if search.settings.multi_select else search.selection
        )
        if name in asked:
            facets[name] = field.count(selection.offers, selection.owners)
        if field.kind == "number" and (own := _bounds(field.numbers(selection.offers))):
            bounds[name] = own
    return facets, bounds


def describe_filters(offers: Offers, everything: Selection) -> dict[str, dict[str, Any]]:
    """Each field that a search can filter and count by: its kind, and its values or bounds."""
    described = {}
    for name, field in offers.public.items():
        counts = field.count(everything.offers, everything.owners)
        bounds = _bounds(field.numbers(everything.offers)) if field.has_numbers else None
        values = {} if field.kind == "number" else {"values": dict(list(counts.items())[:20])}
        described[name] = {"kind": field.kind, **values, **(bounds or {})}
    return described


def _bounds(numbers: np.ndarray) -> Bounds | None:
    lowest = float(np.fmin.reduce(numbers, initial=np.nan))
    return None if math.isnan(lowest) else {"min": lowest, "max": float(np.fmax.reduce(numbers))}
