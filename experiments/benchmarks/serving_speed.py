"""Times the server on a usual shop, beside Meilisearch and a usual hybrid stack. It needs wrk."""

import contextlib
import os
import re
import subprocess
import sys
import time
import urllib.parse
from pathlib import Path

import numpy as np
import pyarrow.csv
from absl import app, flags

from experiments import markdown, options
from experiments.benchmarks import peer_meilisearch
from experiments.benchmarks.http_load import Server, searches, serving
from experiments.benchmarks.peer_search import read_titles
from experiments.processes import run_module

_INDEX_DIR = flags.DEFINE_string("index_dir", None, "An index of the catalogue.", required=True)
_K, _CLIENTS, _ROUNDS, _WARM_UP_QUERIES = 20, 16, 3, 200
_WORKERS = os.cpu_count() or 1
# Sends each line of a file once, and prints the seconds that this took and the errors.
_WRK_SCRIPT = """
local paths, sent, answered, errors = {}, 0, 0, 0
local ffi = require("ffi")
ffi.cdef("int gettimeofday(int64_t *time, void *zone); void _exit(int status);")
local function now()
    local time = ffi.new("int64_t[2]")
    ffi.C.gettimeofday(time, nil)
    return tonumber(time[0]) + tonumber(time[1]) / 1e6
end
function init(arguments)
    for line in io.lines(arguments[1]) do paths[#paths + 1] = wrk.format("GET", line) end
    start = now()
end
function request()
    sent = sent + 1
    return paths[math.min(sent, #paths)]
end
function response(status)
    answered, errors = answered + 1, errors + (status == 200 and 0 or 1)
    if answered == #paths then
        print("took", now() - start, errors)
        io.stdout:flush()
        ffi.C._exit(0)
    end
end
"""
_FIRST_RESULT = """
import re, sys
from amzn_match import Index
assert Index.load(sys.argv[1]).search(sys.argv[2])
print(re.findall(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[0])
"""


def main(_: list[str]) -> None:
    work, index_dir = options.work_dir(), Path(_INDEX_DIR.value)
    work.mkdir(parents=True, exist_ok=True)
    queries = _distinct_queries(options.LOGS.value or "")
    warm_up, timed = queries[:_WARM_UP_QUERIES], queries[_WARM_UP_QUERIES:]
    parts = [timed[start :: _ROUNDS + 1] for start in range(_ROUNDS + 1)]
    run_module("experiments.benchmarks.peer_search", "distill_model2vec", work / "model2vec")

    def ours(texts: list[str]) -> list[str]:
        return [path for path, _ in searches(texts, k=_K)]

    def meilisearch(texts: list[str]) -> list[str]:
        return [f"/indexes/shop/search?limit={_K}&q={urllib.parse.quote(q)}" for q in texts]

    peer = (
        "experiments.benchmarks.peer_server",
        options.CATALOG.value,
        work / "model2vec",
        _WORKERS,
    )
    with contextlib.ExitStack() as stack:
        stack_server = stack.enter_context(serving(*peer))
        systems = {
            f"**amzn_match, hybrid, {_WORKERS} workers**": (
                stack.enter_context(_ours(index_dir, _WORKERS)),
                ours,
            ),
            "The same, with `--event_dir`": (
                stack.enter_context(_ours(index_dir, _WORKERS, f"--event_dir={work / 'events'}")),
                ours,
            ),
            "amzn_match, hybrid, 1 worker": (stack.enter_context(_ours(index_dir, 1)), ours),
            "Meilisearch, lexical": (stack.enter_context(_meilisearch(work)), meilisearch),
            f"Tantivy, model2vec and Faiss, {_WORKERS} workers": (stack_server, ours),
        }
        medians, rates = {}, {name: [] for name in systems}  # type: ignore[var-annotated]
        for name, (server, paths) in systems.items():
            times = server.milliseconds((path, None) for path in paths(warm_up + parts[0]))
            medians[name] = np.median(times[len(warm_up) :])
        for part in parts[1:]:
            for name, (server, paths) in systems.items():
                rates[name].append(_requests_a_second(server, paths(part), work))
        memory = {name: server.shared_memory_gb() for name, (server, _) in systems.items()}
    our_rate = np.median(next(iter(rates.values())))
    seconds, megabytes = _first_result(index_dir, queries[0])
    markdown.publish(
        options.results_dir() / "serving_speed.md",
        "# Serving speed",
        f"The top {_K} for {len(timed):,} distinct queries of {options.data_name()}. No server "
        f"gets a query twice. The rate is the median of {_ROUNDS} rounds in which the servers take "
        f"turns, with wrk's {_CLIENTS} connections on the same cores. Memory is the proportional "
        "set size of all of a server's processes, afterwards.",
        markdown.table(
            ["", "Median ms, one client", "Requests/s", "Ours, relative to it", "Memory, MB"],
            [
                (
                    name,
                    f"{medians[name]:.2f}",
                    f"{np.median(rates[name]):,.0f}",
                    f"{our_rate / np.median(rates[name]):.2f}",
                    f"{1000 * memory[name]:,.0f}",
                )
                for name in systems
            ],
        ),
        "The stack fuses the top 100 of each by reciprocal rank, and has no spelling correction, "
        "history or cut-off. Its fastest Faiss index at a recall of 0.98 was "
        f"{stack_server.notes}. Its 256-wide model is distilled from all-MiniLM-L6-v2.",
        f"A new Python process imports amzn_match, loads the index and has its first result in "
        f"{seconds:.2f} s, with a peak of {megabytes:.0f} MB resident.",
        markdown.machine("numba", "faiss-cpu", "model2vec", "tantivy")
        + f" {peer_meilisearch.meilisearch_version()}.",
    )


def _distinct_queries(log: str) -> list[str]:
    texts = pyarrow.csv.read_csv(log)["query"].to_pylist()
    return list(np.random.default_rng(0).permutation(sorted({str(t).lower() for t in texts})))


def _ours(index_dir: Path, workers: int, *flags: str) -> contextlib.AbstractContextManager[Server]:
    return serving(
        "amzn_match.serve", f"--index_dir={index_dir}", "--port=0", f"--workers={workers}", *flags
    )


def _requests_a_second(server: Server, paths: list[str], work: Path) -> float:
    (work / "once.lua").write_text(_WRK_SCRIPT)
    (work / "paths.txt").write_text("\n".join(paths))
    command = ["wrk", "-t1", f"-c{_CLIENTS}", "-d120s", "-s", str(work / "once.lua")]
    address = f"http://127.0.0.1:{server.port}"
    output = subprocess.check_output([*command, address, str(work / "paths.txt")], text=True)
    ((seconds, errors),) = re.findall(r"took\s+(\S+)\s+(\d+)", output)
    assert errors == "0", output
    return len(paths) / float(seconds)


def _first_result(index_dir: Path, query: str) -> tuple[float, float]:
    """The median of five processes' seconds and megabytes."""
    runs = []
    for _ in range(5):
        start = time.perf_counter()
        kilobytes = subprocess.check_output([sys.executable, "-c", _FIRST_RESULT, index_dir, query])
        runs.append((time.perf_counter() - start, int(kilobytes) * 1024 / 1e6))
    seconds, megabytes = np.median(runs, axis=0)
    return seconds, megabytes


def _meilisearch(work: Path) -> contextlib.AbstractContextManager[Server]:
    titles = zip(*read_titles(options.CATALOG.value), strict=True)
    documents = [{"id": name, "title": title} for name, title in titles]
    return peer_meilisearch.meilisearch(documents, {"searchableAttributes": ["title"]}, work)


if __name__ == "__main__":
    app.run(main)
