"""The paper's scaling figure: step time against shards, with one core a shard."""

import json
import os
import socket
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from amzn_match.artifacts import fingerprint, write_json
from experiments import markdown
from experiments.paper import plots
from experiments.processes import Finished, run_module

DIMENSIONS = (256, 512, 1024)
# Fewer bins than the paper's, so that copies of the widest table fit in memory.
_BATCH = 8192
_FLAGS = ("--oov_bins=100000", f"--batch_size={_BATCH}", "--steps=25")
_STREAMED = ("--random_ratio=40", "--steps=160")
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


def sections(prepare: Callable[[Sequence[str]], list[str]], cache: Path, plot: Path) -> list[str]:
    common, streamed = prepare(_FLAGS), prepare([*_FLAGS, *_STREAMED])
    counts = [count for count in (2, 4, 8) if count <= max(os.cpu_count() or 1, 2)]
    rows, seconds = [], {}
    curves: dict[str, dict[float, float]] = {}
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
            seconds[dimension, layout, shards] = run["step_seconds"]
    plots.lines(curves, "shards, one core each", "ms a step", plot)
    header = ["Dimension", "Layout", "Shards", "ms a step", "Speed-up", "Bytes a shard sends"]
    return [
        "## Scaling",
        f"The paper's recipe with `{' '.join(_FLAGS)}`, one run at a time, and as many cores as "
        "shards. The devices are logical CPUs, and the processes talk over loopback. Bytes are the "
        "size of a shard's part of each step's collectives. Memory is that of one process.",
        markdown.table([*header, "Table and state, GB", "Peak, GB"], rows),
        _verdict(seconds),
        f"![Step time against shards]({plot.name})",
        "### 650 million rows, on paper",
        *_projection(_measure(streamed, DIMENSIONS[0], "model-parallel", 2, cache), seconds),
    ]


def _verdict(seconds: dict[tuple[int, str, int], float]) -> str:
    narrow, wide = (
        seconds[width, "one device", 1] / seconds[width, "model-parallel", 2]
        for width in (DIMENSIONS[0], DIMENSIONS[-1])
    )
    words = {True: "holds", False: "**does not hold**"}
    return (
        f"The paper found that more devices speed up large dimensions, which {words[wide > 1]} "
        f"here, and that they slow down small ones, which {words[narrow < 1]}. These are single "
        "runs, on devices that share their memory."
    )


def _projection(streamed: Any, seconds: dict[tuple[int, str, int], float]) -> list[str]:
    """Every machine reads the whole log, so only the step's own time divides among them."""
    narrow, wide = (
        seconds[width, "model-parallel", 2] for width in (DIMENSIONS[0], DIMENSIONS[-1])
    )
    reading = max(streamed["step_seconds"] - narrow, 0)
    talking = max(seconds[DIMENSIONS[-1], "model-parallel, processes", 2] - wide, 0)
    plans = [
        (DIMENSIONS[0], 1, narrow),
        (DIMENSIONS[-1], 1, wide),
        (DIMENSIONS[-1], DIMENSIONS[-1] // DIMENSIONS[0], narrow + talking),
    ]
    return [
        f"A log of several windows, tokenised anew in each pass, trains at "
        f"{streamed['pairs_per_second']:,.0f} pairs a second on two cores at {DIMENSIONS[0]} "
        "dimensions. The estimates add that cost of reading to the steps above, and for several "
        "machines the cost of talking over loopback. A real network, and a log with more distinct "
        "texts, would add to both.",
        markdown.table(
            ["Dimension", "Two-core machines", "Hours a pass"],
            [
                [width, machines, f"{_PAPER_ROWS / _BATCH * (step + reading) / 3600:.1f}"]
                for width, machines, step in plans
            ],
        ),
    ]
