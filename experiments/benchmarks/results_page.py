"""Times all that a results page asks for, on a usual and a large shop, beside Meilisearch."""

import http.client
import json
import shutil
import time
import urllib.parse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from absl import app, flags

from amzn_match import Index
from amzn_match.readers.judgments.trec import read_queries
from experiments import markdown, options
from experiments.benchmarks.http_load import Request, Server, searches, serving
from experiments.benchmarks.peer_meilisearch import meilisearch, meilisearch_version
from experiments.benchmarks.peer_search import read_titles
from experiments.processes import run_module

_INDEX_DIR = flags.DEFINE_string(
    "index_dir", None, "Of a shop with brands, sizes and prices.", required=True
)
_LARGE = flags.DEFINE_string("large_catalog", None, "Ids and titles.", required=True)
_EXPORT_DIR = flags.DEFINE_string("large_export_dir", None, "A model of those.", required=True)
_QUERIES = flags.DEFINE_list("large_queries", None, "Files of id<TAB>text lines.", required=True)
_K, _COUNT, _CHANGES, _TOKEN = 24, 600, 20, "only for this benchmark"
_FACETS = ["brand", "size", "in_stock"]
_REFINED = {"filter": "in_stock=true,price<400", "sort": "price:asc", "facets": ",".join(_FACETS)}
_PEERS_REFINED = _REFINED | {"filter": "in_stock = true AND price < 400"}
_PEERS_SETTINGS = {
    "searchableAttributes": ["title", "brand", "category", "tags"],
    "filterableAttributes": [*_FACETS, "price"],
    "sortableAttributes": ["price"],
}
_BROWSE, _NEW_FILTER = "The same without a query", "Without a query, and with a new filter"
_PLAIN, _FULL = "A search", "With three facets, a filter and a sort"


def main(_: list[str]) -> None:
    work, rng = options.work_dir() / "results_page", np.random.default_rng(0)
    shutil.rmtree(work, ignore_errors=True)
    usual = Path(shutil.copytree(_INDEX_DIR.value, work / "usual"))
    titles = rng.permutation(Index.load(usual).products.titles.to_list())
    made_up = {" ".join(rng.permutation(t.lower().split())[:n]) for t in titles for n in (1, 2)}
    real = {text for path in _QUERIES.value for text in read_queries(path).values()}
    sections = []
    for index_dir, queries in ((usual, made_up), (_large_index(work, rng), real)):
        sections += _measure(index_dir, list(rng.permutation(sorted(queries))[:_COUNT]), work)
    markdown.publish(
        options.results_dir() / "results_page.md",
        "# A results page",
        f"One client asks for {_K} hits, for each of {_COUNT} queries, and the kinds of request "
        f"take turns. The first shop is {'/'.join(Path(options.CATALOG.value).parts[-2:])}, "
        "with one or two words of a title as a query. "
        f"The second is {Path(_LARGE.value).name} with generated "
        "brands, sizes, prices and stock, and real queries of other shops. Meilisearch is lexical, "
        "gets one variant of each product, and sorts only within equal matches. The generated "
        "words make `index` choose finer codes, so a search is slower than on the titles alone.",
        *sections,
        f"{markdown.machine('numba', 'faiss-cpu')} {meilisearch_version()}.",
    )


def _large_index(work: Path, rng: np.random.Generator) -> Path:
    ids, titles = read_titles(_LARGE.value)
    columns = {
        "product_id": ids,
        "title": titles,
        "brand": [f"Brand{number}" for number in rng.zipf(1.3, len(ids)) % 2000],
        "size": rng.choice(["XS", "S", "M", "L", "XL"], len(ids)),
        "price": rng.lognormal(5, 1, len(ids)).round(2),
        "in_stock": rng.random(len(ids)) < 0.8,
    }
    pq.write_table(pa.table(columns), catalog := work / "large.parquet")
    paths = f"--export_dir={_EXPORT_DIR.value}", f"--index_dir={work / 'large'}"
    run_module("amzn_match.index", f"--catalog={catalog}", *paths)
    return work / "large"


def _measure(index_dir: Path, queries: list[str], work: Path) -> list[str]:
    index = Index.load(index_dir)
    hits = index.page(k=len(index.products)).hits
    documents = [hit.fields | {"id": n, "title": hit.title} for n, hit in enumerate(hits)]
    ids = [hit.product_id for hit in hits[:100]]
    in_python = np.zeros((len(queries), 2))
    for row, query in enumerate(queries):
        index.page(query)  # So that neither kind pays for the first look at the query's words.
        for column, refined in enumerate(({}, _REFINED)):
            start = time.perf_counter()
            index.page(query, k=_K, **refined)  # type: ignore[arg-type]
            in_python[row, column] = 1e3 * (time.perf_counter() - start)
    with (
        meilisearch(documents, _PEERS_SETTINGS, work) as peer,
        serving("amzn_match.serve", f"--index_dir={index_dir}", "--port=0") as ours,
    ):
        our_times = _take_turns(ours, _our_requests(queries, ids))
        peer_times = _take_turns(peer, _peers_requests(queries))
    rows = [
        (name, *_median_and_p99(times), *_median_and_p99(peer_times.get(name)))
        for name, times in our_times.items()
    ]
    over_http = our_times[_FULL].mean() / our_times[_PLAIN].mean()
    acknowledged, shown = _change_prices(index_dir, ids)
    return [
        f"## {len(hits):,} products, {len(index.offers):,} variants",
        markdown.table(["Over HTTP", "Median ms", "p99 ms", "Meilisearch: median", "p99"], rows),
        f"Facets, a filter and a sort take {over_http:.2f} times as long as a search on average, "
        f"and {in_python[:, 1].sum() / in_python[:, 0].sum():.2f} times in Python. Of {_CHANGES} "
        "changes of price, the slowest was acknowledged after "
        f"{acknowledged:.0f} ms, and shown by both of two workers after {shown:.0f} ms.",
    ]


def _our_requests(queries: list[str], ids: list[str]) -> dict[str, list[Request]]:
    def posts(path: str, bodies: Sequence[object]) -> list[Request]:
        return [(path, json.dumps(body).encode()) for body in bodies]

    algolia = {
        "indexName": "shop_price_asc",
        "hitsPerPage": _K,
        "facets": _FACETS,
        "facetFilters": ["in_stock:true"],
        "numericFilters": ["price<400"],
    }
    return {
        _PLAIN: searches(queries, k=_K),
        _FULL: searches(queries, k=_K, **_REFINED),
        _BROWSE: searches([""] * len(queries), k=_K, **_REFINED),
        _NEW_FILTER: [
            searches([""], k=_K, **_REFINED | {"filter": f"price<{100 + n}"})[0]
            for n in range(_COUNT)
        ],
        "From InstantSearch, with all of those": posts(
            "/1/indexes/*/queries", [{"requests": [algolia | {"query": q}]} for q in queries]
        ),
        "Suggestions for five letters": [
            (f"/suggest?q={urllib.parse.quote(query[:5])}", None) for query in queries
        ],
        "Reranking 100 ids": posts("/v1/rerank", [{"query": q, "documents": ids} for q in queries]),
    }


def _peers_requests(queries: list[str]) -> dict[str, list[Request]]:
    def gets(texts: list[str], **others: str) -> list[Request]:
        return [(f"/indexes/shop{path}", None) for path, _ in searches(texts, limit=_K, **others)]

    return {
        _PLAIN: gets(queries),
        _FULL: gets(queries, **_PEERS_REFINED),
        _BROWSE: gets([""] * len(queries), **_PEERS_REFINED),
        _NEW_FILTER: [
            gets([""], **_PEERS_REFINED | {"filter": f"price < {100 + n}"})[0]
            for n in range(_COUNT)
        ],
    }


def _take_turns(server: Server, requests: dict[str, list[Request]]) -> dict[str, np.ndarray]:
    """Each kind starts at another query, so that none finds its query's data in the cache."""
    step = _COUNT // len(requests)
    turns = (own[n * step :] + own[: n * step] for n, own in enumerate(requests.values()))
    times = server.milliseconds(each for turn in zip(*turns, strict=True) for each in turn)
    assert not np.isnan(times).any()
    return dict(zip(requests, times.reshape(-1, len(requests)).T, strict=True))


def _median_and_p99(times: np.ndarray | None) -> list[str]:
    return ["", ""] if times is None else [f"{t:.1f}" for t in np.percentile(times, [50, 99])]


def _change_prices(index_dir: Path, ids: list[str]) -> tuple[float, float]:
    """The longest wait for the answer, and until 8 new connections in a row show the price."""
    flags, times = (f"--index_dir={index_dir}", "--port=0", "--workers=2"), []
    with serving("amzn_match.serve", *flags, env={"AMZN_MATCH_TOKEN": _TOKEN}) as server:

        def call(method: str, path: str, content: object = None) -> Any:
            connection = http.client.HTTPConnection("127.0.0.1", server.port)
            headers = {"Authorization": f"Bearer {_TOKEN}", "Content-Type": "application/json"}
            connection.request(method, path, json.dumps(content) if content else None, headers)
            return json.load(connection.getresponse())

        for number, name in enumerate(map(urllib.parse.quote, ids[:_CHANGES])):
            start, price = time.perf_counter(), 1e6 + number
            call("PATCH", f"/products/{name}", {"price": price})
            acknowledged = time.perf_counter() - start
            while not all(call("GET", f"/search?filter=price={price}")["total"] for _ in range(8)):
                pass
            times.append((acknowledged, time.perf_counter() - start))
    acknowledged, shown = 1e3 * np.max(times, axis=0)
    return acknowledged, shown


if __name__ == "__main__":
    app.run(main)
