"""The default `fit` against a tuned BM25 and sentence-transformers models, in quality and time."""

import shutil
from pathlib import Path

import numpy as np
from absl import app, flags

from amzn_match.evaluation import metrics
from amzn_match.evaluation.comparison import compare
from amzn_match.readers.judgments.trec import read_qrels, read_queries
from amzn_match.retrieval.index import Index
from amzn_match.schema import trec_id
from amzn_match.training.input.data import TrainingData
from experiments import markdown, options
from experiments.benchmarks import quality_peers
from experiments.processes import PAPER_FLAGS, run_module
from experiments.scoring import Task

_QUERIES = flags.DEFINE_string("queries", None, "id<TAB>text lines.", required=True)
_QRELS = flags.DEFINE_string("qrels", None, "Their TREC judgments.", required=True)
_NAME = flags.DEFINE_string("name", None, "Names the data set and the result file.", required=True)
_SUBSET = flags.DEFINE_string("misspelt", None, "A file of query ids, scored apart as well.")
_PEERS = flags.DEFINE_list("peers", [], "To train: static, and minilm, which takes many minutes.")
_PYTHON = flags.DEFINE_string("peer_python", None, "A Python with PyTorch. Default: this one.")
_PEER_NAMES = {"static": "StaticEmbedding, trained", "minilm": "all-MiniLM-L6-v2, fine-tuned"}
_MODES = {"BM25": "lexical", "Model": "semantic", "Hybrid": "hybrid"}
_PAGE = 10


def fit_and_compare(folder: Path, *extra: str) -> tuple[float, dict[str, np.ndarray]]:
    """The seconds, and for each system, queries by metrics.MATCHING and then Precision@10."""
    inputs = options.input_flags() if options.LOGS.value else [f"--catalog={options.CATALOG.value}"]
    judgments = [f"--queries={_QUERIES.value}", f"--qrels={_QRELS.value}"]
    arguments = [*extra, *inputs, *judgments, "--holdout=0", f"--output_dir={folder}"]
    seconds = run_module("amzn_match.fit", *arguments).seconds
    queries, qrels = read_queries(_QUERIES.value), read_qrels(_QRELS.value)
    index, systems = Index.load(folder / "index"), {}
    for name, values in compare(index, queries, qrels).matching.items():
        precisions = [np.nan] * len(queries)
        if name in _MODES:
            pages = index.search_all(list(queries.values()), mode=_MODES[name], k=_PAGE)
            precisions = [
                sum(qrels[query].get(trec_id(hit.product_id), 0) >= 1 for hit in hits) / _PAGE
                for query, hits in zip(queries, pages, strict=True)
            ]
        systems[name] = np.column_stack([values, precisions])
    return seconds, systems


def score_peer(task: Task, scores: np.ndarray) -> np.ndarray:
    values, pages = task.score(scores), np.argpartition(-scores, _PAGE)[:, :_PAGE]
    precisions = [
        np.mean([grades.get(product, 0) >= 1 for product in task.ids[page]])
        for grades, page in zip(task.grades, pages, strict=True)
    ]
    return np.column_stack([*(values[name] for name in metrics.MATCHING), precisions])


def main(_: list[str]) -> None:
    work = options.work_dir() / f"quality_{_NAME.value}"
    shutil.rmtree(work, ignore_errors=True)
    seconds, systems = fit_and_compare(work / "default")
    times = [["`fit`, every stage and the report", f"{seconds:.0f}"]]
    others = {"`--teacher=none`": ("--teacher=none", ["Model", "Hybrid"])}
    if options.LOGS.value:
        others["paper.flags"] = PAPER_FLAGS, ["Model"]
    for number, (name, (flag, shown)) in enumerate(others.items()):
        seconds, found = fit_and_compare(work / str(number), flag)
        systems |= {f"{system} with {name}": found[system] for system in shown}
        times.append([f"`fit` with {name}", f"{seconds:.0f}"])
        shutil.rmtree(work / str(number))

    data, index = TrainingData(work / "default/data"), Index.load(work / "default/index")
    task = Task.load(data.catalog, Path(_QUERIES.value), Path(_QRELS.value))
    queries, everything = list(read_queries(_QUERIES.value).values()), np.arange(len(task.ids))
    bm25 = np.array([match.scores("lexical", everything) for match in index.match(queries)])
    groups = np.array(index.stores.encoder.normalizer.normalize(queries))
    misspelt = np.isin(task.names, Path(_SUBSET.value).read_text().split() if _SUBSET.value else [])

    def peer_rows(name: str, cosines: np.ndarray) -> dict[str, np.ndarray]:
        fused = quality_peers.best_fusion(task, cosines, bm25)
        return {name: score_peer(task, cosines), f"{name}, with BM25": score_peer(task, fused)}

    def tables(shown: dict[str, np.ndarray]) -> list[str]:
        sections = [_table(shown, np.ones(len(task.names), bool), groups)]
        if misspelt.any():
            sections += [
                f"## The {misspelt.sum()} misspelt queries",
                _table(shown, misspelt, groups),
            ]
        return sections

    untrained = quality_peers.untrained_cosines(data, queries)
    markdown.publish(
        options.results_dir() / f"quality_{_NAME.value}.md",
        f"# Quality on {_NAME.value}",
        f"{len(task.names):,} queries against {len(task.ids):,} products, with default settings "
        "and `--holdout=0`. A miss is 1 - Recall@100. Our P@10 is with the cut-off on. The "
        "interval is the paired 95% one of the difference from the tuned BM25 in nDCG@10, with "
        "a query's repeats as one observation.",
        *tables(systems | peer_rows("all-MiniLM-L6-v2, not trained", untrained)),
        "## Time",
        markdown.machine("onnxruntime"),
        markdown.table(["", "Seconds"], times),
    )

    trained, times = {"BM25": systems["BM25"]}, []
    for peer in _PEERS.value:
        name = _PEER_NAMES[peer]
        cosines, facts = quality_peers.trained_cosines(peer, data, queries, work, _PYTHON.value)
        trained |= peer_rows(name, cosines)
        times.append(
            [f"{name}: {facts['pairs']:,} pairs, training alone", f"{facts['seconds']:.0f}"]
        )
    if _PEERS.value:
        markdown.publish(
            options.results_dir() / f"peers_{_NAME.value}.md",
            f"# Trained peers on {_NAME.value}",
            f"The same queries and method as [ours](quality_{_NAME.value}.md).",
            *tables(trained),
            "## Time",
            f"{markdown.machine()} Peers: {facts['versions']}.",
            markdown.table(["", "Seconds"], times),
        )


def _table(systems: dict[str, np.ndarray], queries: np.ndarray, groups: np.ndarray) -> str:
    bm25, ndcg = systems["BM25"][queries], metrics.MATCHING.index("nDCG@10")
    rows = [
        [
            name,
            *("" if np.isnan(mean) else f"{mean:.3f}" for mean in values[queries].mean(axis=0)),
            f"{(1 - values[queries, 0].mean()) / (1 - bm25[:, 0].mean()):.2f}x",
            f"{values[queries, ndcg].mean() / bm25[:, ndcg].mean():.2f}x",
            markdown.signed(
                metrics.mean_interval(values[queries, ndcg] - bm25[:, ndcg], groups[queries])
            ),
        ]
        for name, values in systems.items()
    ]
    header = ["System", *metrics.MATCHING, "P@10", "Misses / BM25's", "nDCG / BM25's", "Interval"]
    return markdown.table(header, rows)


if __name__ == "__main__":
    app.run(main)
