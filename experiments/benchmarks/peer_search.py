"""One system's speed of encoding and search: `python -m ... NAME CATALOG QUERIES ARGUMENT...`.

Each prints its figures as JSON.
"""

import json
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.csv

K = 100
_PROMISED_RECALL, _MAX_EF_SEARCH, _QUERIES = 0.95, 2000, 500
_ENCODED_TITLES = 200_000
_MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def ours(titles: list[str], queries: list[str], index_dir: str) -> dict[str, float]:
    from amzn_match import Index

    index = Index.load(index_dir)
    options: dict[str, Any] = {"mode": "semantic", "k": K, "cutoff": False}
    # Against exact search over the vectors as floats, and not as the index stores them.
    vectors = index.encode(index.products.titles.to_list(), "product")
    row_of = {product: row for row, product in enumerate(index.products.ids.to_list())}
    results = zip(index.encode(queries), index.search_all(queries, **options), strict=True)
    found = [vectors[[row_of[hit.product_id] for hit in hits]] @ query for query, hits in results]
    return {
        "recall": _recall(found, _floors(index.encode(queries), vectors)),
        "encode": _encoding_rate(lambda texts: index.encode(texts, "product"), titles),
        "single": _rate(lambda: [index.search(query, **options) for query in queries]),
        "batch": _rate(lambda: list(index.search_all(queries, **options))),
    }


def model2vec_hnsw(
    titles: list[str], queries: list[str], recall: str, folder: str
) -> dict[str, Any]:
    """At the efSearch that reaches 0.95, and then our recall. It looks up no id or title."""
    import faiss
    from model2vec import StaticModel

    distill_model2vec(folder)
    model = StaticModel.from_pretrained(folder)
    model.normalize, start = True, time.perf_counter()
    vectors = model.encode(titles)
    graph = faiss.IndexHNSWFlat(vectors.shape[1], 32, faiss.METRIC_INNER_PRODUCT)
    graph.add(vectors)
    build = time.perf_counter() - start

    floors, settings = _floors(model.encode(queries), vectors), []
    for wanted in (_PROMISED_RECALL, float(recall)):
        while True:
            reached = _recall(graph.search(model.encode(queries), K)[0].tolist(), floors)
            if reached >= wanted or graph.hnsw.efSearch >= _MAX_EF_SEARCH:
                break
            graph.hnsw.efSearch = round(max(graph.hnsw.efSearch * 1.25, K))
        settings.append(
            {
                "recall": reached,
                "ef_search": graph.hnsw.efSearch,
                "single": _rate(lambda: [graph.search(model.encode([q]), K) for q in queries]),
                "batch": _rate(lambda: graph.search(model.encode(queries), K)[1]),
            }
        )
    return {"settings": settings, "build": build, "encode": _encoding_rate(model.encode, titles)}


def distill_model2vec(folder: str) -> None:
    """It needs PyTorch, unless the folder is already there."""
    if not Path(folder).exists():
        from model2vec.distill import distill

        distill(_MINILM, pca_dims=256, quantize_to="float32").save_pretrained(folder)


def read_titles(catalog: str) -> tuple[list[str], list[str]]:
    """The ids and the titles."""
    kinds = dict.fromkeys(["product_id", "title"], "string")
    columns = pyarrow.csv.ConvertOptions(column_types=kinds, include_columns=list(kinds))
    ids, titles = pyarrow.csv.read_csv(catalog, convert_options=columns).to_pydict().values()
    return ids, titles


def _floors(queries: np.ndarray, vectors: np.ndarray) -> list[float]:
    """Each query's K-th best score in exact search, or NaN if it has no vector."""
    parts = np.array_split(queries, len(queries) // 50 + 1)
    floors = np.concatenate([np.partition(part @ vectors.T, -K)[:, -K] for part in parts])
    return np.where(queries.any(axis=1), floors, np.nan).tolist()


def _recall(found: Sequence[Sequence[float]], floors: Sequence[float]) -> float:
    """By score, since equal titles tie."""
    pairs = ((np.array(s), floor) for s, floor in zip(found, floors, strict=True) if floor == floor)
    return float(np.mean([(scores >= floor - 1e-5).sum() for scores, floor in pairs]) / K)


def _encoding_rate(encode: Callable[[list[str]], Any], titles: list[str]) -> float:
    chosen = np.random.default_rng(0).permutation(len(titles))[:_ENCODED_TITLES]
    texts = [titles[row] for row in chosen]
    return _rate(lambda: encode(texts))


def _rate(work: Callable[[], Any]) -> float:
    """Results a second, in the best of three runs."""
    rates = []
    for _ in range(3):
        start = time.perf_counter()
        rates.append(len(work()) / (time.perf_counter() - start))
    return max(rates)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["distill_model2vec", folder]:
            distill_model2vec(folder)
        case [name, catalog, queries_file, *arguments]:
            all_queries = json.loads(Path(queries_file).read_bytes())[:_QUERIES]
            print(json.dumps(globals()[name](read_titles(catalog)[1], all_queries, *arguments)))
