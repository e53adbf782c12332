"""A usual hybrid stack behind our own HTTP server: `python -m ... CATALOG MODEL_DIR WORKERS`.

Tantivy's BM25, model2vec and Faiss, fused by reciprocal rank. It skips FastAPI, as our searches do.
"""

import os
import socket
import sys
import time
import urllib.parse
from typing import Any

import faiss
import numpy as np
import orjson
import tantivy
import uvicorn
from model2vec import StaticModel

from amzn_match.server.listening import bind
from experiments.benchmarks.peer_search import read_titles

_DEPTH, _RRF_OFFSET, _RECALL = 100, 60, 0.98
_ANALYZER = (
    tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.simple())
    .filter(tantivy.Filter.lowercase())
    .filter(tantivy.Filter.stemmer("english"))
    .build()
)


class Hybrid:
    def __init__(self, catalog: str, model_dir: str) -> None:
        self._ids, self._titles = read_titles(catalog)
        self._model = StaticModel.from_pretrained(model_dir, normalize=True)
        vectors = self._model.encode(self._titles).astype(np.float32)
        faiss.omp_set_num_threads(1)
        self._vectors = _fastest_index(vectors, self._model.encode(_sample(self._titles)))

        builder = tantivy.SchemaBuilder()
        builder.add_text_field("title", tokenizer_name="en_stem", index_option="freq")
        self._schema = builder.build()
        index = tantivy.Index(self._schema)
        writer = index.writer(1 << 30, num_threads=1)  # One segment, whose numbers are our rows.
        for title in self._titles:
            writer.add_document(tantivy.Document(title=title))
        writer.commit()
        writer.wait_merging_threads()
        index.reload()
        self._searcher = index.searcher()

    def search(self, text: str, k: int) -> list[dict[str, Any]]:
        terms = (
            tantivy.Query.term_query(self._schema, "title", w, "freq")
            for w in _ANALYZER.analyze(text)
        )
        query = tantivy.Query.boolean_query([(tantivy.Occur.Should, term) for term in terms])
        lexical = [address.doc for _, address in self._searcher.search(query, _DEPTH, False).hits]
        vector = self._model.encode([text]).astype(np.float32)
        scores: dict[int, float] = {}
        for ranking in (lexical, self._vectors.search(vector, _DEPTH)[1][0].tolist()):
            for rank, row in enumerate(ranking, _RRF_OFFSET):
                scores[row] = scores.get(row, 0) + 1 / rank
        return [
            {"product_id": self._ids[row], "title": self._titles[row], "score": scores[row]}
            for row in sorted(scores, key=scores.__getitem__, reverse=True)[:k]
        ]

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        parameters = dict(urllib.parse.parse_qsl(scope["query_string"].decode()))
        body = orjson.dumps({"hits": self.search(parameters["q"], int(parameters["k"]))})
        headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": body})


def _sample(titles: list[str]) -> list[str]:
    return [" ".join(title.split()[1:4]) or title for title in titles[:: len(titles) // 200]]


def _fastest_index(vectors: np.ndarray, queries: np.ndarray) -> faiss.Index:
    """The quickest of a graph and two scans of codes, each at the lowest setting for our recall."""
    queries, width, timed = queries.astype(np.float32), vectors.shape[1], []
    floors = np.sort(queries @ vectors.T)[:, -_DEPTH, None] - 1e-4
    recipes = {"HNSW32": "efSearch", **{f"PQ{width // n}x4fs,RFlat": "k_factor_rf" for n in (2, 4)}}
    for recipe, knob in recipes.items():
        index = faiss.index_factory(width, recipe, faiss.METRIC_INNER_PRODUCT)
        index.train(vectors[::4].copy())
        index.add(vectors)
        for level in (1, 1.5, 2, 3, 4, 6, 8, 12, 16):
            value = level * _DEPTH if knob == "efSearch" else level
            faiss.ParameterSpace().set_index_parameter(index, knob, value)
            start = time.perf_counter()
            scores = np.vstack([index.search(query[None], _DEPTH)[0] for query in queries])
            if (scores >= floors).mean() >= _RECALL:
                timed.append((time.perf_counter() - start, f"{recipe}, {knob} {value:g}", index))
                break
    _, name, index = min(timed, key=lambda each: each[0])
    print(name, flush=True)
    return index


def _serve(app: Hybrid, listeners: list[socket.socket]) -> None:
    for listener in listeners:
        listener.listen(2048)
    print(f"Serving at http://127.0.0.1:{listeners[0].getsockname()[1]}", flush=True)
    own = next((listener for listener in listeners[1:] if not os.fork()), listeners[0])
    options: dict[str, Any] = {"access_log": False, "log_level": "error", "proxy_headers": False}
    uvicorn.Server(uvicorn.Config(app, lifespan="off", interface="asgi3", **options)).run([own])


if __name__ == "__main__":
    _serve(Hybrid(sys.argv[1], sys.argv[2]), bind("127.0.0.1", 0, int(sys.argv[3])))
