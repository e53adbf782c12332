"""Training speed and memory of both recipes, beside PyTorch and stock Keras."""

import collections
import itertools
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from absl import app
from absl.flags import DEFINE_string
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from amzn_match.cli.flags import Arguments
from amzn_match.config import ModelSettings, TrainSettings
from amzn_match.training.input.data import TrainingData
from amzn_match.training.recipe import Recipe
from experiments import markdown, options
from experiments.benchmarks.peer_steps import FIELDS, TORCH_VERSIONS
from experiments.processes import PAPER_FLAGS, TUNED_ALLOCATOR, run_module

_TORCH_PYTHON = DEFINE_string("torch_python", None, "A Python with PyTorch, if not this one.")
_STEPS, _PEER_BATCHES, _SHARD_RUNS = {"default": 500, "paper": 120}, 16, 4
_TURNS = 2
_PEERS, _TIMER = "experiments.benchmarks.peer_steps", "experiments.benchmarks.step_timer"


def save_batches(data_dir: Path, flags: Sequence[str], path: Path) -> str:
    """Writes our own first batches as flat bags of table rows. Returns their description."""
    arguments, data = Arguments(flags), TrainingData(data_dir)
    recipe = Recipe(data, arguments.settings(ModelSettings), arguments.settings(TrainSettings), 0)
    rows, width = data.vocabulary.rows, recipe.plan.embedding_dim
    arrays: dict[str, Any] = {"table_shape": (rows, width), "count": _PEER_BATCHES}
    for n, pairs in enumerate(itertools.islice(recipe.source().steps(0, False), _PEER_BATCHES)):
        counts = pairs.words @ pairs.word_rows.astype(np.int64) + pairs.span_rows
        ids, sizes = np.repeat(counts.indices, counts.data).astype(np.int64), counts.sum(axis=1)
        values = [ids, np.cumsum(sizes) - sizes, pairs.labels.astype(np.int64), pairs.weights]
        values += [pairs.keys[pairs.query], pairs.keys[pairs.product]]
        arrays |= {f"{field}{n}": each for field, each in zip(FIELDS, values, strict=True)}
    np.savez(path, is_paper=PAPER_FLAGS in flags, **arrays)
    size = len(pairs.labels)
    return f"A {rows:,} x {width} table, batches of {size:,}, {len(ids) / size:.0f} tokens a pair."


def logged_rates(model_dir: Path) -> np.ndarray:
    events = EventAccumulator(str(model_dir / "tensorboard"), {"tensors": 0}).Reload()
    return np.array([tf.make_ndarray(e.tensor_proto) for e in events.Tensors("pairs_per_second")])


def _compare(name: str, recipe: list[str], work: Path) -> list[str]:
    """One recipe's section. Its data stays in `work / name`."""
    flags = [*recipe, *options.input_flags(), f"--data_dir={work / name}"]
    run_module("amzn_match.preprocess", *flags)
    batches, model_dir = work / "batches.npz", work / f"{name}-model"
    description = save_batches(work / name, recipe, batches)

    own = [f"--model_dir={model_dir}", f"--steps={_STEPS[name]}", "--teacher=none"]
    ours, peers = 0.0, collections.defaultdict[str, float](float)
    for _ in range(_TURNS):
        shutil.rmtree(model_dir, ignore_errors=True)
        command = run_module("amzn_match.train", *flags, *own)
        ours = max(ours, float(1 / np.mean(1 / logged_rates(model_dir)[1:])))
        for version, label in TORCH_VERSIONS.items():
            python = _TORCH_PYTHON.value
            peer = run_module(_PEERS, version, batches, env=TUNED_ALLOCATOR, python=python)
            peers[label] = max(peers[label], peer.result)
    if recipe:
        stock = {"TF_NUM_INTRAOP_THREADS": "0", "TF_ENABLE_ONEDNN_OPTS": "1"}
        peers["Keras Embedding, padded"] = run_module(_PEERS, "keras", batches, env=stock).result
    rows = [(peer, f"{rate:,.0f}", f"{ours / rate:.1f}x") for peer, rate in peers.items()]
    return [
        f"## {'`paper.flags`' if recipe else 'The default recipe'}",
        f"{description} The whole command takes {command.seconds:.0f} s for {_STEPS[name]} steps, "
        f"and peaks at {command.peak_gb:.2f} GB.",
        markdown.table(["", "Pairs/s", "Ours is"], [("**`train`**", f"{ours:,.0f}", ""), *rows]),
    ]


def _shards(flags: list[str]) -> list[str]:
    def step_seconds(shards: int) -> float:
        arguments = (*flags, f"--embedding_shards={shards}", "--steps=25")
        cores = {"BENCHMARK_CORES": str(shards)}
        return float(run_module(_TIMER, *arguments, env=cores).result["step_seconds"])

    runs = [(step_seconds(1), step_seconds(2)) for _ in range(_SHARD_RUNS)]
    rows = [(f"{1000 * one:.0f}", f"{1000 * two:.0f}", f"{one / two:.2f}x") for one, two in runs]
    return [
        "## A second shard and core",
        "`paper.flags`. Each figure is from a new process.",
        markdown.table(["ms a step with one", "With two", "Speed"], rows),
    ]


def _larger_table(flags: list[str], work: Path) -> list[str]:
    vocabulary = TrainingData(work / "paper").vocabulary
    bins = 10 * vocabulary.rows - vocabulary.known_rows
    large = [*flags, *options.input_flags(), f"--data_dir={work / 'large'}", f"--oov_bins={bins}"]
    run_module("amzn_match.preprocess", *large)
    rows = [
        (
            f"{size.result['table_rows']:,}",
            f"{1000 * size.result['step_seconds']:.0f}",
            f"{size.result['state_gb']:.2f}",
            f"{size.peak_gb:.2f}",
        )
        for size in (run_module(_TIMER, *each, "--steps=40") for each in (flags, large))
    ]
    header = ["Table rows", "ms a step", "Table and Adam state, GB", "Peak memory, GB"]
    return ["## Ten times the rows", markdown.table(header, rows)]


def main(_: list[str]) -> None:
    work = options.work_dir() / "training_speed"
    shutil.rmtree(work, ignore_errors=True)
    paper = [PAPER_FLAGS, f"--data_dir={work / 'paper'}"]
    markdown.publish(
        options.results_dir() / "training_speed.md",
        "# Training speed",
        "Ours is the rate of `train` after its first ten steps, with its input pipeline. "
        "The peers get the same batches, already tokenised and in memory, two "
        "warm-up steps, an allocator that keeps freed memory, and the recipe's own optimiser. "
        "`train` and PyTorch take turns, and the better of two runs counts.",
        *_compare("default", [], work),
        *_compare("paper", [PAPER_FLAGS], work),
        *_shards(paper),
        *_larger_table(paper, work),
        markdown.machine("keras"),
    )
    shutil.rmtree(work)


if __name__ == "__main__":
    app.run(main)
