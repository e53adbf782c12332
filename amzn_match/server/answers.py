"""Works out the API's answers, as the content of `messages`' responses."""

import base64
from typing import Any

from starlette.exceptions import HTTPException

from amzn_match.config import SearchSettings
from amzn_match.errors import UserError
from amzn_match.retrieval.explanation import explain
from amzn_match.retrieval.index import Index
from amzn_match.server.messages import EmbeddingRequest, SearchRequest

_MAX_EXPLAINED = 100


def search(index: Index, request: SearchRequest) -> dict[str, Any]:
    filters = tuple(filter(None, request.filter))
    settings = SearchSettings(request.mode, request.k, request.cutoff, filter=filters)
    (match,) = index.match([request.q], settings)
    products, scores = match.ranked(settings)
    hits = [hit._asdict() for hit in index.hits(products, scores)]
    answer: dict[str, Any] = {"hits": hits, "index": index.fingerprint}
    if request.explain:
        passes = match.passes_cutoff(request.mode, products, None).tolist()
        reasons = explain(match, request.mode, products[:_MAX_EXPLAINED])
        for hit, passed, tokens in zip(hits, passes, reasons, strict=False):
            hit |= {"passes_cutoff": passed, "tokens": [token._asdict() for token in tokens]}
        answer["cutoff"] = None if request.mode == "lexical" else match.cutoff(None)
    return answer


def embeddings(index: Index, request: EmbeddingRequest) -> dict[str, Any]:
    tower, _, wanted = request.model.partition("@")
    if wanted not in ("", index.model_fingerprint):
        raise HTTPException(409, f"The model served is {index.model_fingerprint}, not {wanted}.")
    if request.dimensions not in (None, width := index.vectors.width):
        raise UserError(f"This model has {width} dimensions. Leave `dimensions` out.")
    texts = [request.input] if isinstance(request.input, str) else request.input
    vectors: Any = index.encode(texts, tower)
    if request.encoding_format == "base64":
        vectors = [base64.b64encode(vector).decode() for vector in vectors.astype("<f4")]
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
