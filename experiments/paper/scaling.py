"""The paper's scaling figure: step time against shards, with one core a shard."""

import json
import os
import socket
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from amzn_match.artifacts import fingerprint, write_json
from experiments import markdown
from experiments.paper import plots
from experiments.processes import Finished, run_module

DIMENSIONS = (256, 512, 1024)
# Fewer bins than the paper's, so that copies of the widest table fit in memory.
FLAGS = ("--oov_bins=100000", "--batch_size=8192", "--steps=12")
_TIMER = "experiments.benchmarks.step_timer"
_PAPER_ROWS = 650_000_000


def _on_workers(arguments: Sequence[str], count: int) -> Finished:
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    cluster = {"worker": [f"127.0.0.1:{each.getsockname()[1]}" for each in sockets]}
    for each in sockets:
        each.close()

    def worker(index: int) -> Finished:
        config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
        return run_module(_TIMER, *arguments, env={"TF_CONFIG": config})

    with ThreadPoolExecutor(count) as pool:
        return max(pool.map(worker, range(count)), key=lambda finished: finished.peak_gb)


def _measure(common: Sequence[str], dimension: int, layout: str, shards: int, cache: Path) -> Any:
    strategy = "data_parallel" if layout == "data-parallel" else "model_parallel"
    arguments = [*common, f"--embedding_dim={dimension}", f"--embedding_shards={shards}"]
    arguments.append(f"--strategy={strategy}")
    path = cache / f"{fingerprint(arguments, layout)}.json"
    if not path.exists():
        if layout == "model-parallel, processes":
            finished = _on_workers(arguments, shards)
        else:
            finished = run_module(_TIMER, *arguments, env={"BENCHMARK_CORES": str(shards)})
        write_json(path, finished.result | {"peak_gb": finished.peak_gb})
    return json.loads(path.read_bytes())


def sections(common: Sequence[str], cache: Path, plot: Path) -> list[str]:
    counts = [count for count in (2, 4, 8) if count <= (os.cpu_count() or 1)]
    rows, curves, rates = [], {}, {}
    for dimension in DIMENSIONS:
        single = _measure(common, dimension, "model-parallel", 1, cache)
        layouts = ["model-parallel", "data-parallel"]
        layouts += ["model-parallel, processes"] * (dimension == DIMENSIONS[-1])
        runs = {("one device", 1): single} | {
            (layout, shards): _measure(common, dimension, layout, shards, cache)
            for layout in layouts
            for shards in counts
        }
        for (layout, shards), run in runs.items():
            milliseconds = 1000 * run["step_seconds"]
            speed_up = single["step_seconds"] / run["step_seconds"]
            cells = f"{milliseconds:.0f}", f"{speed_up:.2f}x", f"{run['hinge_bytes_sent']:,}"
            sizes = f"{run['state_gb']:.2f}", f"{run['peak_gb']:.2f}"
            rows.append([dimension, layout, shards, *cells, *sizes])
            if layout in layouts[:2]:
                first = {1.0: 1000 * single["step_seconds"]}
                curves.setdefault(f"{dimension}, {layout}", first)[shards] = milliseconds
            if layout != "data-parallel":
                rates[dimension, layout, shards] = run["pairs_per_second"]
    plots.lines(curves, "shards, one core each", "ms a step", plot)
    header = ["Dimension", "Layout", "Shards", "ms a step", "Speed-up", "Bytes a shard sends"]
    return [
        "## Scaling",
        f"The paper's recipe with `{' '.join(FLAGS)}`, one run at a time, and as many cores as "
        "shards. The devices are logical CPUs, and the processes talk over loopback. Bytes are the "
        "size of a shard's part of each step's collectives. Memory is that of one process.",
        markdown.table([*header, "Table and state, GB", "Peak, GB"], rows),
        f"![Step time against shards]({plot.name})",
        "### 650 million rows, on paper",
        "One pass at the rates above, which are those of a log that stays tokenised in memory.",
        markdown.table(
            ["Dimension", "Layout", "Cores", "Hours a pass"],
            [[*key, f"{_PAPER_ROWS / rate / 3600:.1f}"] for key, rate in rates.items()],
        ),
    ]
