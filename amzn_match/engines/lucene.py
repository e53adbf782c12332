"""OpenSearch and Elasticsearch: a mapping, files for `_bulk`, and a hybrid query."""

from pathlib import Path
from typing import Any

import orjson

from amzn_match.artifacts import write_json
from amzn_match.config import VectorSettings
from amzn_match.engines.product_vectors import ProductVectors

_BULK_BYTES = 10 << 20
_QUERY_TEXT, _QUERY_VECTOR = "QUERY_TEXT", "QUERY_VECTOR"
_K = 100
# The scores add up, and BM25's run to about 20.
_LEXICAL = {"match": {"title": {"query": _QUERY_TEXT, "boost": 0.01}}}


def write_opensearch(source: ProductVectors, settings: VectorSettings, folder: Path) -> None:
    method = {"name": "hnsw", "engine": "lucene", "space_type": "cosinesimil"}
    field = {"type": "knn_vector", "dimension": source.width, "method": method}
    nearest = {"vector": _QUERY_VECTOR, "k": _K, "method_parameters": {"ef_search": 10 * _K}}
    # The cut-off is a score, (1 + cosine) / 2. As knn's own min_score, it loses most matches.
    semantic = {
        "query": {"knn": {settings.name: nearest}},
        "min_score": round((1 + source.cutoff) / 2, 4),
    }
    query = {"query": {"bool": {"should": [_LEXICAL, {"function_score": semantic}]}}}
    _write(source, settings, folder, field, query)


def write_elasticsearch(source: ProductVectors, settings: VectorSettings, folder: Path) -> None:
    field = {"type": "dense_vector", "dims": source.width, "index": True, "similarity": "cosine"}
    semantic = {
        "field": settings.name,
        "query_vector": _QUERY_VECTOR,
        "k": _K,
        "num_candidates": 10 * _K,
        "similarity": source.cutoff,  # The cosine itself, not the score.
    }
    query = {"query": _LEXICAL, "knn": semantic}
    _write(source, settings, folder, field, query)


def _write(
    source: ProductVectors,
    settings: VectorSettings,
    folder: Path,
    field: dict[str, Any],
    query: dict[str, Any],
) -> None:
    write_json(folder / "mapping.json", {"properties": {settings.name: field}})
    shape = {"size": _K, "_source": {"excludes": [settings.name]}}
    write_json(folder / "query.json", shape | query)
    pending, number = bytearray(), 0
    for products, vectors in source.chunks():
        for name, title, vector in zip(*products.to_pydict().values(), vectors, strict=True):
            if len(pending) > _BULK_BYTES:
                (folder / f"bulk-{number:05}.ndjson").write_bytes(pending)
                pending, number = bytearray(), number + 1
            # `update`, since `index` would replace the shop's whole document.
            change: dict[str, Any] = {"doc": {settings.name: vector}}
            if settings.upsert:
                change = {"doc": {"title": title, settings.name: vector}, "doc_as_upsert": True}
            pending += _line({"update": {"_id": name}}) + _line(change)
    (folder / f"bulk-{number:05}.ndjson").write_bytes(pending)


def _line(content: dict[str, Any]) -> bytes:
    return orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE)
