"""Works out the API's answers, as the content of `messages`' responses."""

import base64
import functools
import html
from typing import Any

import numpy as np
import orjson
from starlette.exceptions import HTTPException

from amzn_match.config import SearchSettings
from amzn_match.errors import UserError
from amzn_match.filters import parse_filters
from amzn_match.retrieval.index import Index
from amzn_match.retrieval.results.explanation import explain_hits
from amzn_match.retrieval.results.highlighting import highlight
from amzn_match.retrieval.results.page import Hit, make_hits
from amzn_match.retrieval.results.search import Search
from amzn_match.schema import Tower
from amzn_match.server.messages import EmbeddingRequest, RerankRequest, SearchRequest
from amzn_match.server.state.earlier_models import EarlierModels

_MAX_EXPLAINED = 100
# Work is done in small steps, between which searches get Python's lock.
_TEXTS_AT_ONCE = 16
_settings = functools.lru_cache(256)(SearchSettings)


def start_search(index: Index, request: SearchRequest, is_storefront: bool) -> Search:
    settings = _settings(
        mode=request.mode or "hybrid",
        k=request.k,
        cutoff=request.cutoff,
        filter=tuple(filter(None, request.filter)),
        offset=request.offset,
        sort=request.sort,
        facets=tuple(request.facets),
        multi_select=request.multi_select,
        as_typed=request.as_typed,
    )
    for condition in parse_filters(settings.filter) if is_storefront else ():
        index.offers.field(condition.name)  # Or anyone could guess at a hidden field's values.
    return next(index.searches([request.q], settings))


def search(index: Index, request: SearchRequest, is_storefront: bool) -> dict[str, Any]:
    if request.explain and is_storefront:
        raise HTTPException(403, "The search key only searches. `explain` needs the token.")
    found = start_search(index, request, is_storefront)
    products, scores = found.page()
    hits: list[dict[str, Any]] = [
        {
            "product_id": name,
            "title": title,
            "score": score,
            "variant_id": variant,
            "fields": fields,
        }
        for name, title, score, variant, fields in index.hits(found, products, scores)
    ]
    if request.highlight:
        for hit, title in zip(
            hits, highlight([h["title"] for h in hits], found.match), strict=True
        ):
            hit["highlighted_title"] = title
    answer = {"hits": hits, **index.overview(request.q, found), "index": index.fingerprint}
    if not request.explain:
        del answer["rules"]
        return answer
    answer["cutoff"] = None
    for hit, why in zip(hits, explain_hits(found, products[:_MAX_EXPLAINED]), strict=False):
        hit |= why._asdict() | {"tokens": [token._asdict() for token in why.tokens]}
    if found.match and found.settings.mode != "lexical":
        answer["cutoff"] = found.match.cutoff(found.settings.mode, None)
    return answer


def callers_ranking(index: Index, request: SearchRequest) -> dict[str, Any]:
    """The page of the ids that came with the request. One that we lack has no title or fields."""
    ids, offers = list(dict.fromkeys(filter(None, request.ranking or ()))), index.offers
    hits = []
    for name in ids[request.offset : request.offset + request.k]:
        hit = Hit(name, "", 0.0, None, {})
        if len(products := offers.products_of(name)[:1]):
            own = offers.store.by_id.find(name)[:1].astype(np.int64)
            (hit,) = make_hits(index.products, offers, products, np.zeros(1), own)
        hits.append(hit._asdict())
        if request.highlight:
            hits[-1]["highlighted_title"] = html.escape(hit.title)
    unknown: dict[str, Any] = {
        "facets": {},
        "bounds": {},
        "corrected_query": None,
        "inferred_filters": [],
    }
    return {
        "hits": hits,
        "total": len(ids),
        "redirect": None,
        "index": index.fingerprint,
        **unknown,
    }


def rerank(index: Index, request: RerankRequest) -> dict[str, Any]:
    texts = [_text_of(each, request.rank_fields, index) for each in request.documents]
    scores = index.rerank(request.query, texts)
    results: list[dict[str, Any]] = []
    for place in sorted(range(len(scores)), key=lambda place: -scores[place])[: request.top_n]:
        results.append({"index": place, "relevance_score": scores[place]})
        if request.return_documents:
            document = request.documents[place]
            results[-1]["document"] = {"text": texts[place]} | (
                document if isinstance(document, dict) else {}
            )
    return {"results": results}


def _text_of(document: str | dict[str, str], fields: list[str] | None, index: Index) -> str:
    if isinstance(document, str):
        return document
    for name in filter(None, map(document.get, ("product_id", "id", "_id"))):
        if len(index.offers.products_of(name)):
            return name
    names = [name for name in fields or ("text", "title") if name in document]
    if not names and document.keys().isdisjoint(("product_id", "id", "_id")):
        raise UserError("A document needs an id, a text, a title or one of `rank_fields`.")
    return " ".join(document[name] for name in names[: None if fields else 1])


def embeddings(index: Index, earlier: EarlierModels, request: EmbeddingRequest) -> dict[str, Any]:
    tower, _, model = request.model.partition("@")
    model = model or index.model_fingerprint
    encoder = index.stores.encoder if model == index.model_fingerprint else earlier.find(model)
    if not encoder:
        raise HTTPException(409, f"The model served is {index.model_fingerprint}, not {model}.")
    if request.dimensions not in (None, encoder.width):
        raise UserError(f"This model has {encoder.width} dimensions. Leave `dimensions` out.")
    texts = [request.input] if isinstance(request.input, str) else request.input
    vectors: list[str | orjson.Fragment] = []
    for start in range(0, len(texts), _TEXTS_AT_ONCE):
        for vector in encoder.encode(texts[start : start + _TEXTS_AT_ONCE], Tower[tower.upper()]):
            if request.encoding_format == "base64":
                vectors.append(base64.b64encode(vector.astype("<f4").data).decode())
            else:
                vectors.append(
                    orjson.Fragment(orjson.dumps(vector, option=orjson.OPT_SERIALIZE_NUMPY))
                )
    words = sum(len(text.split()) for text in texts)
    return {
        "object": "list",
        "data": [
            {"object": "embedding", "index": number, "embedding": vector}
            for number, vector in enumerate(vectors)
        ],
        "model": f"{tower}@{model}",
        "usage": {"prompt_tokens": words, "total_tokens": words},
    }
