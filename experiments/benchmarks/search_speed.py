"""Times encoding, indexing, search and the server on a large catalogue, beside the peers."""

import itertools
import json
import shutil
import time
from pathlib import Path
from typing import Any

import numpy as np
from absl import app, flags

from amzn_match.artifacts import write_json
from amzn_match.readers.judgments.trec import read_queries
from experiments import markdown, options
from experiments.benchmarks.http_load import Server, searches, serving
from experiments.processes import run_module

_QUERIES = flags.DEFINE_list("queries", None, "Files of id<TAB>text lines.", required=True)
_EXPORT_DIR = flags.DEFINE_string("export_dir", None, "A model of the catalogue.", required=True)
_CLIENTS, _LOAD_SECONDS, _SWITCH_SECONDS = 64, 20, 5


def main(_: list[str]) -> None:
    catalog, work = options.CATALOG.value, options.work_dir()
    index_dir, queries_file = work / "large_index", work / "queries.json"
    queries = sorted({text for path in _QUERIES.value for text in read_queries(path).values()})
    queries = list(np.random.default_rng(0).permutation(queries))
    write_json(queries_file, queries)
    shutil.rmtree(index_dir, ignore_errors=True)
    paths = [
        f"--export_dir={_EXPORT_DIR.value}",
        f"--catalog={catalog}",
        f"--index_dir={index_dir}",
    ]
    build = run_module("amzn_match.index", *paths)
    products = json.loads((index_dir / "manifest.json").read_bytes())["facts"]["products"]

    def measure(name: str, *arguments: object) -> dict[str, Any]:
        peers = "experiments.benchmarks.peer_search"
        return run_module(peers, name, catalog, queries_file, *arguments).result

    ours = measure("ours", index_dir) | {"build": build.seconds}
    graph = measure("model2vec_hnsw", ours["recall"], work / "model2vec")
    graphs = {f"model2vec, HNSW32, efSearch {g['ef_search']}": g for g in graph["settings"]}
    systems = {"**amzn_match**": ours} | {name: graph | own for name, own in graphs.items()}
    encoders = {"**amzn_match**": ours, "model2vec": graph}
    markdown.publish(
        options.results_dir() / "search_speed.md",
        "# Search speed",
        f"{products:,} titles of {Path(catalog).name}, and {len(queries):,} distinct real queries "
        "of other shops. All vectors are 256 wide.",
        "## Over HTTP",
        *_over_http(index_dir, queries),
        "## Semantic top-100",
        "500 of the queries, from text, in the process, as the best of three runs. The peer stops "
        "at an efSearch of about 2,000 if it has not reached our recall by then. Recall is "
        "against each system's own "
        "exact search. Our build is the whole `index` command, BM25 included, and the peer's is "
        "encoding and the graph. Its model is distilled from all-MiniLM-L6-v2.",
        markdown.table(
            ["", "Recall", "Queries/s, one at a time", "Queries/s, all at once", "Build, seconds"],
            [
                (
                    name,
                    f"{s['recall']:.3f}",
                    *(f"{s[x]:,.0f}" for x in ("single", "batch", "build")),
                )
                for name, s in systems.items()
            ],
        ),
        "## Encoding",
        markdown.table(
            ["", "Titles/s", "Ours, relative to it"],
            [
                (name, f"{s['encode']:,.0f}", f"{ours['encode'] / s['encode']:.2f}")
                for name, s in encoders.items()
            ],
        ),
        markdown.machine("numba", "faiss-cpu", "model2vec"),
    )


def _over_http(index_dir: Path, queries: list[str]) -> list[str]:
    with serving("amzn_match.serve", f"--index_dir={index_dir}", "--port=0") as server:
        rows = []
        for mode in ("hybrid", "semantic", "lexical"):
            times = server.milliseconds(searches(queries, k=100, mode=mode))
            rows.append((mode, *(f"{t:.1f}" for t in np.percentile(times, [50, 99, 100]))))
        times, memory = server.under_load(searches(queries, k=100), _CLIENTS, _LOAD_SECONDS)
        switch_p99 = np.percentile(_during_a_switch(server, index_dir, queries), 99)
        peak = server.memory_gb("VmHWM")
    return [
        "Top-100, with one client on the same machine, from the server's first request on.",
        markdown.table(["Mode", "Median ms", "p99 ms", "Slowest ms"], rows),
        f"With {_CLIENTS} clients for {_LOAD_SECONDS} seconds, hybrid search answered "
        f"{len(times) / _LOAD_SECONDS:,.0f} requests a second, "
        f"with {np.isnan(times).sum()} errors. "
        f"The server held {', '.join(f'{gb:.3f}' for gb in memory)} GB after each quarter.",
        f"While it switched to another version, one client's hybrid p99 was {switch_p99:.1f} ms. "
        f"The server's peak, from its start to the end of that switch, was {peak:.2f} GB.",
    ]


def _during_a_switch(server: Server, index_dir: Path, queries: list[str]) -> np.ndarray:
    """The times of the requests in the five seconds after a rollback, which it notices in one."""
    changes = options.work_dir() / "changes.csv"
    changes.write_text("product_id,title\nnew,A new product\n")
    run_module("amzn_match.update", f"--index_dir={index_dir}", f"--changes={changes}")
    time.sleep(_SWITCH_SECONDS)
    server.milliseconds(searches(queries, k=100))
    run_module("amzn_match.rollback", f"--index_dir={index_dir}")
    end, requests = time.perf_counter() + _SWITCH_SECONDS, itertools.cycle(searches(queries, k=100))
    return server.milliseconds(itertools.takewhile(lambda _: time.perf_counter() < end, requests))


if __name__ == "__main__":
    app.run(main)
