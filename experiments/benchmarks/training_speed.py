"""Training speed and memory with paper.flags, beside PyTorch and stock Keras."""

import itertools
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from absl import app
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from amzn_match.cli.flags import Arguments
from amzn_match.config import ModelSettings, TrainSettings
from amzn_match.training.input.data import TrainingData
from amzn_match.training.recipe import Recipe
from experiments import markdown, options
from experiments.benchmarks.peer_steps import TORCH_VERSIONS
from experiments.processes import PAPER_FLAGS, TUNED_ALLOCATOR, run_module

_STEPS, _PEER_BATCHES = 200, 16
_PEERS, _TIMER = "experiments.benchmarks.peer_steps", "experiments.benchmarks.step_timer"


def save_batches(data: TrainingData, path: Path) -> float:
    """Writes our own first batches as flat bags of table rows. Returns the tokens in a pair."""
    arguments = Arguments([PAPER_FLAGS])
    recipe = Recipe(data, arguments.settings(ModelSettings), arguments.settings(TrainSettings), 0)
    arrays: dict[str, Any] = {"table_rows": data.vocabulary.rows, "count": _PEER_BATCHES}
    for n, pairs in enumerate(itertools.islice(recipe.source().steps(0, False), _PEER_BATCHES)):
        counts = pairs.words @ pairs.word_rows.astype(np.int64) + pairs.span_rows
        ids, sizes = np.repeat(counts.indices, counts.data).astype(np.int64), counts.sum(axis=1)
        arrays |= {f"ids{n}": ids, f"offsets{n}": np.cumsum(sizes) - sizes}
        arrays |= {f"labels{n}": pairs.labels.astype(np.int64), f"weights{n}": pairs.weights}
    np.savez(path, **arrays)
    return len(ids) / len(pairs.labels)


def logged_rates(model_dir: Path) -> np.ndarray:
    events = EventAccumulator(str(model_dir / "tensorboard"), {"tensors": 0}).Reload()
    return np.array([tf.make_ndarray(e.tensor_proto) for e in events.Tensors("pairs_per_second")])


def main(_: list[str]) -> None:
    work = options.work_dir() / "training_speed"
    shutil.rmtree(work, ignore_errors=True)
    usual = [PAPER_FLAGS, *options.input_flags(), f"--data_dir={work / 'data'}"]
    run_module("amzn_match.preprocess", *usual)
    data, batches = TrainingData(work / "data"), work / "batches.npz"
    tokens = save_batches(data, batches)

    command = run_module("amzn_match.train", *usual, f"--model_dir={work}/m", f"--steps={_STEPS}")
    rates = logged_rates(work / "m")
    ours, from_the_start = (len(part) / (1 / part).sum() for part in (rates[1:], rates))
    peers = {
        f"PyTorch {label}": [
            run_module(_PEERS, name, batches, env=env).result for env in ({}, TUNED_ALLOCATOR)
        ]
        for name, label in TORCH_VERSIONS.items()
    }
    stock = {"TF_NUM_INTRAOP_THREADS": "0", "TF_ENABLE_ONEDNN_OPTS": "1"}
    peers["Keras Embedding, padded, Adam"] = [
        run_module(_PEERS, "keras", batches, env=stock | {"TF_CPU_ALLOCATOR_USE_BFC": reuse}).result
        for reuse in ("false", "true")
    ]

    bins = 10 * data.vocabulary.rows - data.vocabulary.known_rows
    large = [*usual, f"--data_dir={work / 'large'}", f"--oov_bins={bins}"]
    run_module("amzn_match.preprocess", *large)
    before, tenfold, after = (run_module(_TIMER, *f, "--steps=60") for f in (usual, large, usual))
    sizes = [min(before, after, key=lambda size: size.result["step_seconds"]), tenfold]
    shutil.rmtree(work)

    markdown.publish(
        options.results_dir() / "training_speed.md",
        "# Training speed",
        f"`paper.flags`: a {data.vocabulary.rows:,} x 256 table, batches of 8,192 pairs, "
        f"{tokens:.0f} tokens a pair. {markdown.machine('keras', 'torch')}",
        f"`train` handles **{ours:,.0f} pairs a second** over steps 11 to {_STEPS}, input pipeline "
        f"included. From step 1, with reading, tokenising and compiling, it is "
        f"{from_the_start:,.0f}. The whole command takes {command.seconds:.0f} s, and peaks at "
        f"{command.peak_gb:.2f} GB with its checkpoint.",
        "The peers get the same batches, already tokenised and in memory, and two warm-up steps. "
        "A tuned allocator keeps freed memory: glibc's for PyTorch, and BFC for Keras.",
        markdown.table(
            ["Peer", "Pairs/s", "Ours is", "With a tuned allocator", "Ours is"],
            [
                [name, *(cell for r in results for cell in (f"{r:,.0f}", f"{ours / r:.1f}x"))]
                for name, results in peers.items()
            ],
        ),
        "## Ten times the rows",
        "The usual table runs before and after the large one, and its faster run counts.",
        markdown.table(
            ["Table rows", "ms a step", "Table and Adam state, GB", "Peak memory, GB"],
            [
                [
                    f"{size.result['table_rows']:,}",
                    f"{1000 * size.result['step_seconds']:.0f}",
                    f"{size.result['state_gb']:.2f}",
                    f"{size.peak_gb:.2f}",
                ]
                for size in sizes
            ],
        ),
    )


if __name__ == "__main__":
    app.run(main)
