"""What a search returns."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from amzn_match.retrieval.offers.offers import Offers
from amzn_match.retrieval.offers.selection import Bounds, Selection
from amzn_match.retrieval.results.search import Search
from amzn_match.retrieval.stores.products import Products
from amzn_match.schema import PRICE

_VALUES_LISTED = 20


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
    columns = ids, titles, scores.tolist(), current.variant_ids(offers), current.fields_of(offers)
    # A batch makes so many that `Hit`'s own constructor, which is in Python, would show.
    return [tuple.__new__(Hit, row) for row in zip(*columns, strict=True)]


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
            facets[name] = selection.count(field)
        if field.kind == "number" and (own := selection.bounds(field)):
            bounds[name] = own
    return facets, bounds


def describe_filters(offers: Offers, everything: Selection) -> dict[str, dict[str, Any]]:
    """Each field that a search can filter and count by: its kind, and its values or bounds."""
    described: dict[str, dict[str, Any]] = {}
    for name, field in offers.public.items():
        described[name] = {"kind": field.kind}
        if field.kind != "number":
            described[name]["values"] = dict(list(everything.count(field).items())[:_VALUES_LISTED])
        if field.has_numbers:
            described[name] |= everything.bounds(field) or {}
    return described
