"""Works out the API's answers, as the content of `messages`' responses."""

import base64
import functools
from typing import Any

import orjson
from starlette.exceptions import HTTPException

from amzn_match.config import SearchSettings
from amzn_match.errors import UserError
from amzn_match.retrieval.index import Index
from amzn_match.retrieval.ranking.explanation import explain
from amzn_match.server.messages import EmbeddingRequest, SearchRequest

_MAX_EXPLAINED = 100
# Work is done in small steps, between which searches get Python's lock.
_TEXTS_AT_ONCE = 16


@functools.lru_cache(256)
def _settings(mode: str, k: int, cutoff: bool, filters: tuple[str, ...]) -> SearchSettings:
    return SearchSettings(mode, k, cutoff, filter=filters)


def search(index: Index, request: SearchRequest) -> dict[str, Any]:
    settings = _settings(
        request.mode, request.k, request.cutoff, tuple(filter(None, request.filter))
    )
    (match,) = index.match([request.q], settings)
    products, scores = match.ranked(settings)
    hits = [
        {"product_id": product_id, "title": title, "score": score}
        for product_id, title, score in index.hits(products, scores)
    ]
    answer: dict[str, Any] = {"hits": hits, "index": index.fingerprint}
    if request.explain:
        passes = match.passes_cutoff(request.mode, products, None).tolist()
        reasons = explain(match, request.mode, products[:_MAX_EXPLAINED])
        for hit, passed, tokens in zip(hits, passes, reasons, strict=False):
            hit |= {"passes_cutoff": passed, "tokens": [token._asdict() for token in tokens]}
        answer["cutoff"] = None if request.mode == "lexical" else match.cutoff(request.mode, None)
    return answer


def embeddings(index: Index, request: EmbeddingRequest) -> dict[str, Any]:
    tower, _, wanted = request.model.partition("@")
    if wanted not in ("", index.model_fingerprint):
        raise HTTPException(409, f"The model served is {index.model_fingerprint}, not {wanted}.")
    if request.dimensions not in (None, width := index.stores.encoder.width):
        raise UserError(f"This model has {width} dimensions. Leave `dimensions` out.")
    texts = [request.input] if isinstance(request.input, str) else request.input
    vectors: list[str | orjson.Fragment] = []
    for start in range(0, len(texts), _TEXTS_AT_ONCE):
        for vector in index.encode(texts[start : start + _TEXTS_AT_ONCE], tower):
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
        "model": f"{tower}@{index.model_fingerprint}",
        "usage": {"prompt_tokens": words, "total_tokens": words},
    }
