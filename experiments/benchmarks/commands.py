"""Times each command, the Python API and each endpoint, on a tiny, a usual and a large shop."""

import json
import shutil
import sys
import time
from pathlib import Path

import numpy as np
from absl import app, flags

from amzn_match.shop.simulation import write_shop
from experiments import markdown, options
from experiments.benchmarks.generated_logs import generate
from experiments.benchmarks.http_load import Request, searches, serving
from experiments.processes import run_module

_LARGE = flags.DEFINE_string("large_catalog", None, "Such as a million titles.", required=True)
_LARGE_EVENTS, _REQUESTS = 40_000_000, 300


def main(_: list[str]) -> None:
    work = options.work_dir() / "commands"
    large_log = generate(_LARGE.value, work, "plain", _LARGE_EVENTS)
    log, catalog = write_shop(work / "shop")
    shops = {
        "Tiny": [f"--logs={log}", f"--catalog={catalog}"],
        "Usual": options.input_flags(),
        "Large": [f"--logs={large_log}", f"--catalog={_LARGE.value}"],
    }
    columns = {name: _measure(inputs, work / name) for name, inputs in shops.items()}
    markdown.publish(
        options.results_dir() / "commands.md",
        "# Time and memory of each interface",
        f"Tiny is the demo's generated shop, usual is {options.data_name()}, and large is "
        f"{Path(_LARGE.value).name} with {_LARGE_EVENTS:,} generated events. A command is one run "
        "of a whole process, with its peak memory. A call or request is the median and the 99th "
        f"percentile over up to {_REQUESTS} held-out queries.",
        markdown.table(
            ["", *columns], [(r, *(c[r] for c in columns.values())) for r in columns["Tiny"]]
        ),
        markdown.machine(),
    )


def _measure(inputs: list[str], folder: Path) -> dict[str, str]:
    shutil.rmtree(folder, ignore_errors=True)
    folders = [f"--{name}_dir={folder / name}" for name in ("data", "model", "export", "index")]
    cells, queries_file = {}, folder / "data/queries.tsv"

    def command(name: str, *own: str, note: str = "") -> None:
        run = run_module(f"amzn_match.{name}", *folders, *own)
        cells[f"`{name}`{note}"] = f"{run.seconds:.1f} s, {run.peak_gb:.1f} GB"

    command("fit", *inputs, f"--output_dir={folder / 'fit'}")
    shutil.rmtree(folder / "fit")
    for stage in ("preprocess", "train", "export", "index", "evaluate"):
        command(stage, *(inputs if stage in ("preprocess", "index") else []))
    command("search", "--query=red shoes", note=", one query")
    command(
        "search",
        f"--queries={queries_file}",
        f"--run_file={folder / 'run'}",
        note=", held-out queries",
    )
    for engine in ("parquet", "pgvector", "opensearch"):
        command(
            "vectors",
            f"--engine={engine}",
            f"--output_dir={folder / 'vectors'}",
            note=f", {engine}",
        )
    shutil.rmtree(folder / "vectors")
    changes = "".join(f"new-{n},Garden hose {n} ft\n" for n in range(100))
    (folder / "changes.csv").write_text(f"product_id,title\n{changes}")
    command("update", f"--changes={folder / 'changes.csv'}", note=", 100 products")

    texts = [line.split("\t")[1] for line in queries_file.read_text().splitlines()]
    facts = json.loads((folder / "index/manifest.json").read_bytes())["facts"]
    sizes = {"Products": f"{facts['products'] - 100:,}", "Held-out queries": f"{len(texts):,}"}
    texts = list(np.random.default_rng(0).permutation(texts)[:_REQUESTS])
    cells |= run_module(__spec__.name, "python", folder / "index", json.dumps(texts)).result
    return sizes | cells | _endpoints(folder / "index", texts)


def _endpoints(index_dir: Path, texts: list[str]) -> dict[str, str]:
    def embeddings(inputs: object) -> Request:
        return "/v1/embeddings", json.dumps({"model": "query", "input": inputs}).encode()

    requests: dict[str, list[Request]] = {
        "`/search`": searches(texts),
        "`/search`, explained": searches(texts, explain=True),
        "`/v1/embeddings`, one text": list(map(embeddings, texts)),
        "`/v1/embeddings`, 100 texts": [embeddings(texts[:100])] * 50,
        "`/health`": [("/health", None)] * 100,
        "`/metrics`": [("/metrics", None)] * 100,
    }
    with serving("amzn_match.serve", f"--index_dir={index_dir}", "--port=0") as server:
        cells = {name: _spread(server.milliseconds(each)) for name, each in requests.items()}
        start = f"{server.start_seconds:.1f} s, {server.memory_gb('VmHWM'):.1f} GB"
    return {"`serve`, to start": start} | cells


def _python(index_dir: str, texts: list[str]) -> dict[str, str]:
    from amzn_match import Index

    start, index = time.perf_counter(), Index.load(index_dir)
    cells = {"`Index.load`, after the import": f"{time.perf_counter() - start:.1f} s"}
    index.warm_up()
    for name, call in (("search", index.search), ("encode", index.encode)):
        ends = [time.perf_counter(), *(time.perf_counter() for _ in map(call, texts))]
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
