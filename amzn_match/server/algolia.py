"""Translates what InstantSearch sends to Algolia into our own searches, and the answers back."""

import html
import json
import math
import time
import urllib.parse
from typing import Annotated, Any

from pydantic import AliasGenerator, BaseModel, Field, ValidationError, model_validator
from pydantic.alias_generators import to_camel

from amzn_match.errors import UserError
from amzn_match.filters import Condition, parse_filters
from amzn_match.retrieval.index import Index
from amzn_match.retrieval.results.highlighting import highlight
from amzn_match.retrieval.results.page import Hit
from amzn_match.server import answers
from amzn_match.server.messages import MAX_FILTERS, MAX_K, SearchRequest, describe_problem
from amzn_match.server.storefront import Storefront

_MAX_REQUESTS = 50
# With these tags, InstantSearch escapes the text itself, and would show our `&amp;` as it is.
_PLACEHOLDER_TAGS = ("__ais-highlight__", "__/ais-highlight__")
# They only feed Algolia's statistics.
_IGNORED = {"analyticsTags", "clickAnalytics"}
_LISTS = {
    "facets",
    "facetFilters",
    "numericFilters",
    "attributesToRetrieve",
    "attributesToHighlight",
}
_Tag = Annotated[str, Field(max_length=100)]
_Filters = Annotated[list[str | list[str]], Field(max_length=MAX_FILTERS)]


class _Query(BaseModel, extra="forbid", alias_generator=AliasGenerator(to_camel)):
    index_name: str = Field(max_length=200)
    query: str = ""
    page: int = Field(0, ge=0)
    hits_per_page: int = Field(20, ge=0, le=MAX_K)
    facets: list[str] = []
    max_values_per_facet: int = Field(100, ge=0)
    facet_filters: _Filters = []
    numeric_filters: _Filters = []
    attributes_to_retrieve: list[str] = ["*"]
    attributes_to_highlight: list[str] = ["*"]
    user_token: str | None = None
    analytics: bool = True
    highlight_pre_tag: _Tag = "<em>"
    highlight_post_tag: _Tag = "</em>"

    @model_validator(mode="before")
    @classmethod
    def _flatten(cls, request: Any) -> Any:
        """Older clients put the parameters into one text, with each list in JSON."""
        if not isinstance(request, dict):
            return request
        given = dict(urllib.parse.parse_qsl(str(request.get("params", "")))) | request
        for name in _LISTS & given.keys():
            if isinstance(text := given[name], str):
                given[name] = json.loads(text) if text.startswith("[") else [text] if text else []
        unset = {name for name, value in given.items() if value in ("", "[]", [], None, "default")}
        return {
            n: given[n] for n in given.keys() - _IGNORED - (unset - _LISTS - {"query"}) - {"params"}
        }


class _Queries(BaseModel):
    requests: list[_Query] = Field(max_length=_MAX_REQUESTS)


def answer_queries(storefront: Storefront, body: bytes, is_storefront: bool) -> dict[str, Any]:
    try:
        queries = _Queries.model_validate_json(body).requests
        return {"results": [_answer(storefront, query, is_storefront) for query in queries]}
    except ValidationError as error:
        raise UserError(describe_problem(error.errors(), "This is not supported")) from None
    except RecursionError:
        raise UserError("A list is nested too deeply.") from None


def _answer(storefront: Storefront, query: _Query, is_storefront: bool) -> dict[str, Any]:
    start, size = time.perf_counter(), query.hits_per_page
    index = storefront.live.current
    request = SearchRequest(
        q=query.query,
        k=max(size, 1),
        offset=query.page * size,
        filter=_filters(query),
        sort=_sort_order(query.index_name, index),
        facets=list(index.offers.public) if "*" in query.facets else query.facets,
        visitor_id=query.user_token,
        log=query.analytics and size > 0,  # The others only count a facet.
    )
    index, request, noted = storefront.choose(request)
    search = answers.start_search(index, request, is_storefront)
    hits, page = index.hits(search, *search.page())[:size], index.overview(query.query, search)
    tags = query.highlight_pre_tag, query.highlight_post_tag

    def marked(texts: list[str]) -> list[dict[str, Any]]:
        escape = str if tags == _PLACEHOLDER_TAGS else html.escape
        values = highlight(texts, search.match, tags, escape)
        levels = ("none" if v == escape(t) else "full" for v, t in zip(values, texts, strict=True))
        return [
            {"value": value, "matchLevel": level, "matchedWords": []}
            for value, level in zip(values, levels, strict=True)
        ]

    records = [_record(hit, query.attributes_to_retrieve) for hit in hits]
    wanted = [(own, name) for own in records for name in _to_highlight(own, query)]
    for (own, name), result in zip(wanted, marked([own[n] for own, n in wanted]), strict=True):
        own.setdefault("_highlightResult", {})[name] = result
    limit = query.max_values_per_facet
    return {
        "index": query.index_name,
        "query": query.query,
        "queryID": storefront.record(request, [h.product_id for h in hits], page["total"], noted),
        "params": "",
        "hits": records,
        "nbHits": page["total"],
        "page": query.page,
        "nbPages": math.ceil(page["total"] / size) if size else 0,
        "hitsPerPage": size,
        "facets": {name: dict(list(each.items())[:limit]) for name, each in page["facets"].items()},
        "facets_stats": {n: own for n, own in page["bounds"].items() if n in page["facets"]},
        "exhaustiveNbHits": True,
        "exhaustiveFacetsCount": True,
        "renderingContent": {"redirect": {"url": page["redirect"]}} if page["redirect"] else {},
        "corrected_query": page["corrected_query"],
        "inferred_filters": page["inferred_filters"],
        "processingTimeMS": round(1000 * (time.perf_counter() - start)),
    }


def _record(hit: Hit, names: list[str]) -> dict[str, Any]:
    record = hit.fields | {"title": hit.title, "variant_id": hit.variant_id}
    kept = {name: value for name, value in record.items() if name in names or "*" in names}
    return kept | {"objectID": hit.product_id}


def _to_highlight(record: dict[str, Any], query: _Query) -> list[str]:
    names = query.attributes_to_highlight
    names = ["title", "brand", "category"] if "*" in names else names
    return [name for name in names if isinstance(record.get(name), str)]


def _sort_order(index_name: str, index: Index) -> str | None:
    """Algolia has an index for each order, with a name such as `products_price_asc`."""
    rest, _, direction = index_name.rpartition("_")
    if direction not in ("asc", "desc"):
        return None
    names = (name for name in index.offers.public if f"_{rest}".endswith(f"_{name}"))
    return f"{max(names, key=len, default=rest.rpartition('_')[2])}:{direction}"


def _filters(query: _Query) -> list[str]:
    """Algolia needs each entry, and any part of a nested one. We need any `=` of each name."""
    groups = [list(map(_facet_condition, _as_list(each))) for each in query.facet_filters]
    groups += [list(parse_filters(tuple(_as_list(each)))) for each in query.numeric_filters]
    equal = [group[0].name for group in groups if group and group[0].operator == "="]
    is_mixed = any(
        len(group) > 1 and {(each.name, each.operator) for each in group} != {(group[0].name, "=")}
        for group in groups
    )
    if is_mixed or len(set(equal)) < len(equal):
        raise UserError(
            "Filters support OR only among a facet's values, and AND only across facets."
        )
    return [str(condition) for group in groups for condition in group]


def _facet_condition(text: str) -> Condition:
    name, _, value = text.partition(":")
    if value.startswith("-"):
        return Condition(name, "!=", value[1:])
    return Condition(name, "=", value.removeprefix("\\") if value.startswith("\\-") else value)


def _as_list(entry: str | list[str]) -> list[str]:
    return [entry] if isinstance(entry, str) else entry
