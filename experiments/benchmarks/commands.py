"""Times each command, call and endpoint, on a tiny, a usual, a wide and a large shop.

A finished shop's figures stay in --work_dir, so a rerun resumes.
"""

import csv
import json
import shutil
import sys
import time
import urllib.parse
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from absl import app, flags

from amzn_match.shop.simulation import write_shop
from experiments import markdown, options
from experiments.benchmarks import generated_catalogs as wide
from experiments.benchmarks.generated_logs import generate
from experiments.benchmarks.http_load import Request, searches, serving
from experiments.processes import run_module

_LARGE = flags.DEFINE_string("large_catalog", None, "Such as a million titles.", required=True)
_WIDE_EVENTS, _LARGE_EVENTS, _REQUESTS, _STEPS = 100_000, 10_000_000, 300, 100
_TEST_EVENTS = {"Tiny": 10_000, "Usual": 1_000_000, "Wide": 1_000_000, "Large": 10_000_000}
_TOKEN = "only for this benchmark"


def main(_: list[str]) -> None:
    work, usual = options.work_dir() / "commands", options.CATALOG.value
    wide_catalog = str(wide.widen(usual, work))
    shops = {
        "Tiny": write_shop(work / "shop"),
        "Usual": (options.LOGS.value, usual),
        "Wide": (generate(wide_catalog, work, "plain", _WIDE_EVENTS), wide_catalog),
        "Large": (generate(_LARGE.value, work, "plain", _LARGE_EVENTS), _LARGE.value),
    }
    columns = {}
    for name, (logs, catalog) in shops.items():
        if not (finished := work / f"{name}.json").exists():
            test_log = generate(usual, work, "arms", _TEST_EVENTS[name])
            inputs = [f"--logs={logs}", f"--catalog={catalog}"]
            finished.write_text(json.dumps(_measure(inputs, test_log, work / name)))
        columns[name] = json.loads(finished.read_text())
    markdown.publish(
        options.results_dir() / "commands.md",
        "# Time and memory of each interface",
        f"Tiny is the demo's generated shop, and usual is {options.data_name()}. Wide has some of "
        f"its titles, with generated descriptions of {wide.DESCRIPTION_WORDS} words on average, "
        f"{wide.COLUMNS:,} sparse columns and {_WIDE_EVENTS:,} events. Large is "
        f"{Path(_LARGE.value).name} with {_LARGE_EVENTS:,} generated events. A command is one run "
        "of a whole process, with its peak memory. A call or request is the median and the 99th "
        f"percentile over up to {_REQUESTS} held-out queries, with the event log on.",
        markdown.table(
            ["", *columns], [(r, *(c[r] for c in columns.values())) for r in columns["Tiny"]]
        ),
        markdown.machine(),
    )


def _measure(inputs: list[str], test_log: str, folder: Path) -> dict[str, str]:
    """`fit`'s results stay in the folder."""
    shutil.rmtree(folder, ignore_errors=True)
    cells, scratch, queries_file = {}, folder / "scratch", folder / "data/queries.tsv"
    data, index = f"--data_dir={folder / 'data'}", f"--index_dir={scratch / 'index'}"

    def command(name: str, *own: str, note: str = "") -> None:
        run = run_module(f"amzn_match.{name}", *own)
        cells[f"`{name}`{note}"] = f"{run.seconds:.1f} s, {run.peak_gb:.1f} GB"

    # The checks run, but would refuse generated events, which click any product.
    command("fit", *inputs, f"--output_dir={folder}", "--force")
    command("preprocess", *inputs, f"--data_dir={scratch / 'data'}")
    short = [f"--model_dir={scratch / 'model'}", f"--steps={_STEPS}", "--teacher=none"]
    command("train", data, *short, note=f", {_STEPS} steps and no teacher")
    command("export", f"--model_dir={folder / 'model'}", f"--export_dir={scratch / 'export'}")
    command("index", f"--export_dir={folder / 'export'}", *inputs, index, "--force")
    command("evaluate", index, data)
    command("search", index, "--query=red shoes", note=", one query")
    run_file = f"--run_file={scratch / 'run'}"
    command("search", index, f"--queries={queries_file}", run_file, note=", held-out queries")
    for engine in ("parquet", "pgvector", "opensearch"):
        output = f"--output_dir={scratch / 'vectors'}"
        command("vectors", index, f"--engine={engine}", output, note=f", {engine}")
    ids = [f"new-{number}" for number in range(100)]
    for column, value, note in (("title", "Garden hose", "products"), ("price", "9.50", "prices")):
        with open(changes := scratch / "changes.csv", "w", newline="") as file:
            csv.writer(file).writerows([("product_id", column), *((name, value) for name in ids)])
        command("update", index, f"--changes={changes}", note=f", 100 {note}")

    texts = [line.split("\t")[1] for line in queries_file.read_text().splitlines()]
    facts = json.loads((folder / "index/manifest.json").read_bytes())["facts"]
    sizes = {"Products": f"{facts['products']:,}", "Held-out queries": f"{len(texts):,}"}
    texts = list(np.random.default_rng(0).permutation(texts)[:_REQUESTS])
    calls = run_module(__spec__.name, "python", scratch / "index", json.dumps(texts)).result
    requests = _endpoints(scratch, texts, ids)
    command("rollback", index)
    command("experiment", f"--logs={test_log}")
    test_files = Path(test_log).parent.iterdir()
    rows = sum(path.read_bytes().count(b"\n") - 1 for path in test_files)
    shutil.rmtree(scratch)
    return sizes | {"Rows of the online test": f"{rows:,}"} | cells | calls | requests


def _endpoints(folder: Path, texts: list[str], ids: list[str]) -> dict[str, str]:
    def posts(path: str, bodies: Iterable[object]) -> list[Request]:
        return [(path, json.dumps(body).encode()) for body in bodies]

    click = {"event": "click", "visitor_id": "someone", "product_id": ids[0]}
    requests: dict[str, list[Request]] = {
        "`/search`": searches(texts),
        "`/search`, explained": searches(texts, explain=True),
        "`/search`, all by price": searches([""] * 100, sort="price:asc"),
        "InstantSearch": posts(
            "/1/indexes/*/queries",
            ({"requests": [{"indexName": "shop", "query": t}]} for t in texts),
        ),
        "`/suggest`": [(f"/suggest?q={urllib.parse.quote(text[:5])}", None) for text in texts],
        "`/filters`": [("/filters", None)] * 20,
        "`/v1/rerank`, 100 ids": posts(
            "/v1/rerank", ({"query": t, "documents": ids} for t in texts)
        ),
        "`/v1/embeddings`, one text": posts(
            "/v1/embeddings", ({"model": "query", "input": text} for text in texts)
        ),
        "`/v1/embeddings`, 100 texts": posts(
            "/v1/embeddings", [{"model": "query", "input": texts[:100]}] * 50
        ),
        "`/events`": posts("/events", [click] * 100),
        "`/health`": [("/health", None)] * 100,
        "`/metrics`": [("/metrics", None)] * 100,
    }
    changes = [each for name in ids for each in posts(f"/products/{name}", [{"price": 8}])]
    own = f"--index_dir={folder / 'index'}", f"--event_dir={folder / 'events'}", "--port=0"
    with serving("amzn_match.serve", *own, env={"AMZN_MATCH_TOKEN": _TOKEN}) as server:
        cells = {name: _spread(server.milliseconds(each)) for name, each in requests.items()}
        cells["`PATCH`"] = _spread(server.milliseconds(changes, "PATCH"))
        start = f"{server.start_seconds:.1f} s, {server.memory_gb('VmHWM'):.1f} GB"
    return {"`serve`, to start": start} | cells


def _python(index_dir: str, texts: list[str]) -> dict[str, str]:
    from amzn_match import Index

    start, index = time.perf_counter(), Index.load(index_dir)
    cells = {"`Index.load`, after the import": f"{time.perf_counter() - start:.1f} s"}
    index.warm_up()
    for name in ("search", "page", "encode"):
        ends = [
            time.perf_counter(),
            *(time.perf_counter() for _ in map(getattr(index, name), texts)),
        ]
        cells[f"`Index.{name}`"] = _spread(1e3 * np.diff(ends))
    return cells


def _spread(milliseconds: np.ndarray) -> str:
    return "{:.1f}, {:.1f} ms".format(*np.percentile(milliseconds, [50, 99]))


if __name__ == "__main__":
    # The Python API runs in a process of its own, so that its memory counts for no later command.
    match sys.argv[1:]:
        case ["python", folder_of_index, queries]:
            print(json.dumps(_python(folder_of_index, json.loads(queries))))
        case _:
            app.run(main)
