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
from experiments.processes import PAPER_FLAGS, run_module

# Each row's idea, and the flags that take it out of the default. A row also lacks all later ideas.
_MODEL_IDEAS = {
    "In-batch softmax and Adagrad, without normalisation": [],
    "+ pseudo-queries": ["--pseudo_queries=0"],
    "+ tokens within words only": ["--ngrams=25000", "--crossing_trigrams"],
    "+ typos and plurals in pseudo-queries": ["--typo_rate=0"],
    "+ impressed pairs as weak positives": ["--impressed_weight=0"],
    "+ the teacher, and a run twice as long (the default model)": ["--teacher=none"],
}
_RANKER_IDEAS = {
    "+ BM25 of each field": ["semantic", "teacher", "lexical", *OTHER_FIELDS],
    "+ word-by-word coverage, and numbers": [
        *("coverage", "weighted_coverage", "title_coverage", "noun_coverage"),
        *("title_share", "exact_title", "numbers"),
    ],
    "+ how much each word matters": ["needed", "unasked"],
    "+ word order, and the main product": [
        *("phrase", "order", "first_word", "head", "modifier", "accessory"),
    ],
    "+ consensus of the best candidates, and popularity": [
        *("consensus", "teacher_consensus", "popularity", "catalog_popularity"),
    ],
}
_SHOWN = [metrics.MATCHING.index(name) for name in ("Recall@100", "nDCG@10")]


def fit(number: int, flags: list[str]) -> Path:
    folder = options.work_dir() / "ablation" / str(number)
    shared = [*options.input_flags(), "--holdout=0.2", "--embedding_shards=1"]
    run_module("amzn_match.fit", *flags, *shared, f"--output_dir={folder}")
    return folder


def score(index: Index, folder: Path) -> Comparison:
    queries, qrels = map(str, held_out_files(folder / "data"))
    return compare(index, read_queries(queries), read_qrels(qrels))


def ranker_rows(folder: Path) -> Iterator[tuple[str, Comparison]]:
    """The default's fitted weights, with those of later ideas set to zero."""
    index, kept = Index.load(folder / "index"), ["without"]
    ranker = index.calibration.ranker
    for name, features in _RANKER_IDEAS.items():
        kept += features
        weights = {key: weight * (key in kept) for key, weight in ranker.weights.items()}
        partial = dataclasses.replace(
            index.calibration, ranker=dataclasses.replace(ranker, weights=weights)
        )
        with mock.patch.object(parsing, "rewrite", lambda words, *_: [(words, 0)]):
            comparison = score(Index(index.stores, partial), folder)
        yield name, comparison
    yield (
        "+ rewrites of the query (the default hybrid)",
        score(Index.load(folder / "index"), folder),
    )


def main(_: list[str]) -> None:
    removals = list(_MODEL_IDEAS.values())
    recipes = {"The paper's recipe": [PAPER_FLAGS]} | {
        name: [flag for later in removals[number + 1 :] for flag in later]
        for number, name in enumerate(_MODEL_IDEAS)
    }
    with ThreadPoolExecutor(2) as pool:
        folders = list(pool.map(fit, range(len(recipes)), recipes.values()))
    rows = {
        name: (score(Index.load(folder / "index"), folder), "Model")
        for name, folder in zip(recipes, folders, strict=True)
    }
    rows |= {name: (comparison, "Hybrid") for name, comparison in ranker_rows(folders[-1])}
    rows = {"BM25": (rows["The paper's recipe"][0], "BM25")} | rows

    lines, previous = [], None
    for name, (comparison, system) in rows.items():
        values, cells = comparison.matching[system], []
        for column in _SHOWN:
            gain = (
                ""
                if previous is None
                else markdown.signed(metrics.mean_interval((values - previous)[:, column]))
            )
            cells += [f"{values[:, column].mean():.3f}", gain]
        unknown = values[comparison.slices["unknown words"], 0]
        lines.append([name, *cells, f"{np.mean(unknown):.3f}"])
        previous = values
    markdown.publish(
        options.results_dir() / "ablation.md",
        "# What each idea adds",
        f"Data: `{options.data_name()}`, with {len(values):,} of the log's "
        "queries held out. Each row keeps the ideas above it. A change is from the row above, with "
        "its paired 95% interval. The last column is for queries with a word that no product has.",
        markdown.table(
            ["", "Recall@100", "Change", "nDCG@10", "Change", "Recall, unknown words"], lines
        ),
    )


if __name__ == "__main__":
    app.run(main)
