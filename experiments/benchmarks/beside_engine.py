"""How much of hybrid search's gain is left when a real OpenSearch takes our ranked ids.

Run it through tests/services.sh, which starts OpenSearch.
"""

import json
import os
import uuid
from pathlib import Path
from typing import Any

import httpx
import numpy as np
from absl import app, flags, logging

from amzn_match import Index
from amzn_match.artifacts.index_versions import live_version
from amzn_match.engines.ranked_ids import ranked_query
from amzn_match.evaluation import metrics
from amzn_match.readers.judgments.trec import read_qrels, read_queries
from amzn_match.retrieval.build.catalog import read_products
from amzn_match.schema import OTHER_FIELDS, trec_id
from experiments import markdown
from experiments.benchmarks.http_load import serving
from experiments.processes import ROOT

_SHOPS = flags.DEFINE_multi_string(
    "shop", None, "INDEX_DIR,FOLDER, whose folder has queries.tsv and qrels.txt.", required=True
)
_SHOWN = [metrics.MATCHING.index(name) for name in ("nDCG@10", "Recall@100")]
_FIELDS = ["title", *(f"{name}^0.15" for name in OTHER_FIELDS)]


def main(_: list[str]) -> None:
    logging.set_verbosity(logging.ERROR)
    sections = []
    for index_dir, folder in (map(Path, shop.split(",")) for shop in _SHOPS.value):
        scores, engine_ms = _compare(index_dir, folder)
        own, bm25, hybrid, both = (each[0] for each in scores.values())
        sections += [
            f"## {folder.name}",
            markdown.table(
                ["", "nDCG@10", "Recall@100"],
                [(name, *(f"{v:.3f}" for v in values)) for name, values in scores.items()],
            ),
            f"{(both - bm25) / (hybrid - bm25):.0%} of the gain in nDCG@10 over the tuned BM25 is "
            f"left, and {(both - own) / (hybrid - own):.0%} of that over OpenSearch's own query. "
            f"The engine's median time is {engine_ms[0]:.1f} ms for its own query, and "
            f"{engine_ms[1]:.1f} ms with our ids.",
        ]
    markdown.publish(
        ROOT / "experiments/results/beside_engine.md",
        "# Beside OpenSearch",
        "OpenSearch gets `ranked_query` of the ids from `/search?k=100`, with its own query behind "
        "them. That is BM25 over the same fields, with the language's analyser. Our own two rows "
        "are before the cut-off, as in the quality pages.",
        *sections,
        markdown.machine() + " OpenSearch 3.5.0.",
    )


def _compare(index_dir: Path, folder: Path) -> tuple[dict[str, np.ndarray], np.ndarray]:
    index, address = Index.load(index_dir), os.environ["AMZN_MATCH_TEST_OPENSEARCH"]
    queries, qrels = read_queries(f"{folder}/queries.tsv"), read_qrels(f"{folder}/qrels.txt")
    scores, times = [], []
    with (
        httpx.Client(
            base_url=f"{address}/{uuid.uuid4().hex}", trust_env=False, timeout=300
        ) as engine,
        serving("amzn_match.serve", f"--index_dir={index_dir}", "--port=0") as server,
        httpx.Client(base_url=f"http://127.0.0.1:{server.port}", trust_env=False) as ours,
    ):
        _load(engine, index_dir, index.stores.language)

        def ask_engine(query: Any) -> list[str]:
            answer = engine.post("/_search", json={"size": 100, "_source": False, "query": query})
            times.append(1e3 * answer.elapsed.total_seconds())
            return [hit["_id"] for hit in answer.raise_for_status().json()["hits"]["hits"]]

        for name, text in queries.items():
            own = {"multi_match": {"query": text, "fields": _FIELDS, "type": "most_fields"}}
            hits = ours.get("/search", params={"q": text, "k": 100}).json()["hits"]
            alone = (index.search(text, mode=m, k=100, cutoff=False) for m in ("lexical", "hybrid"))
            rankings = [
                ask_engine(own),
                *([hit.product_id for hit in each] for each in alone),
                ask_engine(ranked_query([hit["product_id"] for hit in hits], own)),
            ]
            scores.append(
                [metrics.matching_metrics([*map(trec_id, r)], qrels[name]) for r in rankings]
            )
    names = ("OpenSearch alone", "Tuned BM25", "Hybrid", "**OpenSearch with our ids**")
    means = np.mean(scores, axis=0)[:, _SHOWN]
    return dict(zip(names, means, strict=True)), np.median(np.reshape(times, (-1, 2)), axis=0)


def _load(engine: httpx.Client, index_dir: Path, language: str) -> None:
    settings = {"analysis": {"analyzer": {"default": {"type": language}}}}
    engine.put(str(engine.base_url).rstrip("/"), json={"settings": settings}).raise_for_status()
    products = read_products(live_version(index_dir), ["product_id", "title", *OTHER_FIELDS])
    lines = (
        f"{json.dumps({'index': {'_id': row.pop('product_id')}})}\n{json.dumps(row)}\n"
        for row in products.to_pylist()
    )
    headers = {"Content-Type": "application/x-ndjson"}
    assert not engine.post("/_bulk?refresh", content="".join(lines), headers=headers).json()[
        "errors"
    ]


if __name__ == "__main__":
    app.run(main)
