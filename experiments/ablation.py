"""What each idea of the default recipe adds, on queries held out of the log itself."""

import dataclasses
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np
from absl import app

from amzn_match.evaluation import metrics
from amzn_match.evaluation.comparison import Comparison, compare
from amzn_match.readers.judgments.trec import read_qrels, read_queries
from amzn_match.retrieval.index import Index
from amzn_match.retrieval.query import parsing
from amzn_match.schema import OTHER_FIELDS
from amzn_match.stages.evaluate import held_out_files
from experiments import markdown, options
from experiments.processes import run_module

# Each row changes one setting of the base. All but the longer run take the same steps.
_BASE = "The default model, without a teacher"
_MODEL_CHANGES = {
    "Adam for Adagrad": "--optimizer=adam",
    "With batch normalisation": "--normalization=batch",
    "With word bigrams": "--ngrams=25000",
    "With trigrams across words": "--crossing_trigrams",
    "Without pseudo-queries": "--pseudo_queries=0",
    "Without typos and plurals in them": "--typo_rate=0",
    "Without impressed pairs": "--impressed_weight=0",
    "With the teacher": "--teacher=auto",
}
_STEPS = 550
_FEATURE_GROUPS = {
    "BM25 of each field": ["lexical", *OTHER_FIELDS],
    "word-by-word coverage": [
        *("coverage", "weighted_coverage", "title_coverage", "noun_coverage"),
        *("title_share", "exact_title", "numbers"),
    ],
    "how much each word matters": ["needed", "unasked"],
    "word order": ["phrase", "order"],
    "the words' roles": ["first_word", "head", "modifier", "accessory"],
    "consensus": ["consensus", "teacher_consensus"],
    "popularity": ["popularity", "catalog_popularity"],
}
_SHOWN = [metrics.MATCHING.index(name) for name in ("Recall@100", "nDCG@10")]


def fit(number: int, flag: str) -> Path:
    folder = options.work_dir() / "ablation" / str(number)
    base = ["--holdout=0.2", "--embedding_shards=1", "--teacher=none", f"--steps={_STEPS}"]
    run_module(
        "amzn_match.fit", *options.input_flags(), *base, flag, "--force", f"--output_dir={folder}"
    )
    return folder


def score(index: Index, folder: Path) -> Comparison:
    queries, qrels = map(str, held_out_files(folder / "data"))
    return compare(index, read_queries(queries), read_qrels(qrels))


def ranker_rows(folder: Path) -> Iterator[tuple[str, Comparison]]:
    """A group's fitted weights are set to zero, and the others stay."""
    index = Index.load(folder / "index")
    ranker = index.calibration.ranker
    yield "Hybrid search, with the teacher", score(index, folder)
    for name, features in _FEATURE_GROUPS.items():
        weights = ranker.weights | dict.fromkeys(features, 0.0)
        partial = dataclasses.replace(
            index.calibration, ranker=dataclasses.replace(ranker, weights=weights)
        )
        yield f"Without {name}", score(Index(index.stores, partial), folder)
    with mock.patch.object(parsing, "rewrite", lambda words, *_: ([(words, 0)], {})):
        comparison = score(index, folder)
    yield "Without rewrites of the query", comparison


def table(rows: dict[str, Comparison], system: str) -> str:
    lines, base = [], next(iter(rows.values())).matching[system]
    for name, comparison in rows.items():
        values, cells = comparison.matching[system], []
        for column in _SHOWN:
            change = markdown.signed(metrics.mean_interval((values - base)[:, column]))
            cells += [f"{values[:, column].mean():.3f}", "" if values is base else change]
        unknown = values[comparison.slices["unknown words"], 0]
        lines.append([name, *cells, f"{np.mean(unknown):.3f}"])
    header = ["", "Recall@100", "Change", "nDCG@10", "Change", "Recall, unknown words"]
    return markdown.table(header, lines)


def main(_: list[str]) -> None:
    flags = {_BASE: "--teacher=none", "Twice the steps": f"--steps={2 * _STEPS}", **_MODEL_CHANGES}
    with ThreadPoolExecutor(2) as pool:
        folders = dict(zip(flags, pool.map(fit, range(len(flags)), flags.values()), strict=True))
    models = {name: score(Index.load(folder / "index"), folder) for name, folder in folders.items()}
    bm25 = models[_BASE].matching["BM25"]
    recall, ndcg = bm25[:, _SHOWN].mean(axis=0)
    markdown.publish(
        options.results_dir() / "ablation.md",
        "# What each idea adds",
        f"Data: `{options.data_name()}`, with {len(bm25):,} of the log's queries held out, on "
        f"which the tuned BM25 has a Recall@100 of {recall:.3f} and an nDCG@10 of {ndcg:.3f}. Each "
        "row differs in one thing from its table's first, and a change has its paired 95% "
        "interval. The last column is for queries with a word that no product has.",
        "## The model",
        f"Semantic search alone, after {_STEPS} steps.",
        table(models, "Model"),
        "## The ranker",
        "A group of features gets weights of zero. The others are not fitted again.",
        table(dict(ranker_rows(folders["With the teacher"])), "Hybrid"),
    )


if __name__ == "__main__":
    app.run(main)
