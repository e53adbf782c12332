"""The default `fit` against BM25 and trained sentence-transformers models, in quality and time."""

import itertools
import shutil
import time
from pathlib import Path

import numpy as np
from absl import app, flags

from amzn_match.config import ModelSettings, RunSettings, TrainSettings
from amzn_match.evaluation import metrics
from amzn_match.evaluation.comparison import compare
from amzn_match.readers.judgments.trec import read_qrels, read_queries
from amzn_match.retrieval.index import Index
from amzn_match.training.distribute.placement import make_strategy
from amzn_match.training.input.data import TrainingData
from amzn_match.training.recipe import Recipe
from experiments import markdown, options
from experiments.processes import PAPER_FLAGS, TUNED_ALLOCATOR, run_module
from experiments.scoring import Task

_QUERIES = flags.DEFINE_string("queries", None, "id<TAB>text lines.", required=True)
_QRELS = flags.DEFINE_string("qrels", None, "Their TREC judgments.", required=True)
_NAME = flags.DEFINE_string("name", None, "Names the data set and the result file.", required=True)
_SUBSET = flags.DEFINE_string("misspelt", None, "A file of query ids, scored apart as well.")
_PEERS = flags.DEFINE_list("peers", ["static"], "static, and minilm, which takes many minutes.")
_PEER_NAMES = {"static": "StaticEmbedding, trained", "minilm": "all-MiniLM-L6-v2, fine-tuned"}
_CHECK_STEPS = 20


def fit_and_compare(folder: Path, *extra: str) -> tuple[float, dict[str, np.ndarray]]:
    judgments = [f"--queries={_QUERIES.value}", f"--qrels={_QRELS.value}"]
    arguments = [*extra, *options.input_flags(), *judgments, "--holdout=0"]
    seconds = run_module("amzn_match.fit", *arguments, f"--output_dir={folder}").seconds
    queries, qrels = read_queries(_QUERIES.value), read_qrels(_QRELS.value)
    return seconds, compare(Index.load(folder / "index"), queries, qrels).matching


def seconds_to_reach(data_dir: Path, task: Task, recall: float) -> float:
    """The default recipe's training time, from reading its data, without the checks of recall."""
    run = RunSettings()
    recipe = Recipe(TrainingData(data_dir), ModelSettings(), TrainSettings(), seed=0)
    trainer = recipe.trainer(recipe.placement(make_strategy(run), run))
    start, seconds = time.perf_counter(), 0.0
    losses = trainer.train(recipe.source().steps(0, early=True), 0)
    for _ in range(0, recipe.plan.steps, _CHECK_STEPS):
        list(itertools.islice(losses, _CHECK_STEPS))
        seconds += time.perf_counter() - start
        if task.score(task.cosines(trainer))["Recall@100"].mean() > recall:
            return seconds
        start = time.perf_counter()
    return np.inf


def matching(task: Task, scores: np.ndarray) -> np.ndarray:
    values = task.score(scores)
    return np.column_stack([values[name] for name in metrics.MATCHING])


def main(_: list[str]) -> None:
    work = options.work_dir() / f"quality_{_NAME.value}"
    shutil.rmtree(work, ignore_errors=True)
    seconds, systems = fit_and_compare(work / "default")
    times = [["`fit`, every stage and the report", f"{seconds:.0f}"]]
    seconds, paper = fit_and_compare(work / "paper", PAPER_FLAGS)
    systems["Model with paper.flags"] = paper["Model"]
    times.append(["`fit` with paper.flags", f"{seconds:.0f}"])

    data_dir = work / "default/data"
    task = Task.load(TrainingData(data_dir).catalog, Path(_QUERIES.value), Path(_QRELS.value))
    for peer in _PEERS.value:
        name, arguments = _PEER_NAMES[peer], (peer, data_dir, _QUERIES.value, work / "scores.npy")
        trained = run_module("experiments.benchmarks.peer_models", *arguments, env=TUNED_ALLOCATOR)
        times.append([f"{name}: training alone", f"{trained.result:.1f}"])
        cosines, bm25 = np.load(work / "scores.npy"), np.array(list(task.bm25())).clip(0)
        fused = np.add(*(x / x.max(axis=1, keepdims=True).clip(1e-9) for x in (cosines, bm25)))
        systems[name] = matching(task, cosines)
        systems[f"{name}, with BM25"] = matching(task, fused)
        if peer == "static":
            reached = seconds_to_reach(data_dir, task, systems[name][:, 0].mean())
            times.append(["Our training, until it passes that one's Recall@100", f"{reached:.1f}"])
    shutil.rmtree(work)

    sections = [_table(systems, np.ones(len(task.names), bool))]
    if _SUBSET.value:
        misspelt = np.isin(task.names, Path(_SUBSET.value).read_text().split())
        sections += [f"## The {misspelt.sum()} misspelt queries", _table(systems, misspelt)]
    markdown.publish(
        options.results_dir() / f"quality_{_NAME.value}.md",
        f"# Quality on {_NAME.value}",
        f"{len(task.names):,} queries against {len(task.ids):,} products, with default settings "
        "and `--holdout=0`. A miss is 1 - Recall@100. The interval is the paired 95% one of the "
        "difference from BM25 in nDCG@10.",
        *sections,
        "## Time",
        markdown.machine(*["torch", "sentence-transformers"] * bool(_PEERS.value)),
        markdown.table(["", "Seconds"], times),
    )


def _table(systems: dict[str, np.ndarray], queries: np.ndarray) -> str:
    bm25, ndcg = systems["BM25"][queries], metrics.MATCHING.index("nDCG@10")
    rows = [
        [
            name,
            *(f"{mean:.3f}" for mean in values[queries].mean(axis=0)),
            f"{(1 - values[queries, 0].mean()) / (1 - bm25[:, 0].mean()):.2f}x",
            f"{values[queries, ndcg].mean() / bm25[:, ndcg].mean():.2f}x",
            markdown.signed(metrics.mean_interval(values[queries, ndcg] - bm25[:, ndcg])),
        ]
        for name, values in systems.items()
    ]
    header = ["System", *metrics.MATCHING, "Misses / BM25's", "nDCG / BM25's", "Interval"]
    return markdown.table(header, rows)


if __name__ == "__main__":
    app.run(main)
