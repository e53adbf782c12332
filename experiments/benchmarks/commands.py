"""Each command's time and peak memory, and search from Python beside bm25s."""

import shutil
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import bm25s
import numpy as np
import Stemmer
from absl import app, flags

from amzn_match.config import SearchSettings
from amzn_match.readers.trec import read_queries
from amzn_match.retrieval.index import Index
from experiments import markdown, options
from experiments.processes import run_module

_QUERIES = flags.DEFINE_string("queries", None, "id<TAB>text lines.", required=True)
_NAME = flags.DEFINE_string("name", None, "Names the data set and the result file.", required=True)
_LATENCY_QUERIES = 200


def latency(search: Callable[[str], object], queries: Sequence[str]) -> list[str]:
    seconds = []
    for query in queries[:_LATENCY_QUERIES]:
        start = time.perf_counter()
        search(query)
        seconds.append(time.perf_counter() - start)
    return [f"{1000 * value:.1f}" for value in np.percentile(seconds[5:], [50, 99])]


def search_rows(index_dir: Path, queries: Sequence[str]) -> list[list[str]]:
    index, stemmer, peer = Index.load(index_dir), Stemmer.Stemmer("english"), bm25s.BM25()

    def tokenize(texts: list[str]) -> bm25s.tokenization.Tokenized:
        return bm25s.tokenize(texts, stemmer=stemmer, show_progress=False)

    def ours(mode: str) -> Callable[[str], object]:
        return lambda query: index.search(query, SearchSettings(mode, k=100))

    peer.index(tokenize(index.products["title"].to_pylist()), show_progress=False)
    searches = {mode: ours(mode) for mode in ("lexical", "semantic", "hybrid")}
    searches["bm25s"] = lambda query: peer.retrieve(tokenize([query]), k=100, show_progress=False)
    return [[name, *latency(search, queries)] for name, search in searches.items()]


def main(_: list[str]) -> None:
    work, queries = options.work_dir() / "commands", list(read_queries(_QUERIES.value).values())
    shutil.rmtree(work, ignore_errors=True)
    folders = [f"--{name}_dir={work / name}" for name in ("data", "model", "export", "index")]
    commands = {name: [name] for name in ("preprocess", "train", "export", "index")}
    commands["search, one query"] = ["search", f"--query={queries[0]}"]
    batch = [f"--queries={_QUERIES.value}", f"--run_file={work}/run", "--k=100"]
    commands[f"search, {len(queries):,} queries"] = ["search", *batch]
    if options.LOGS.value:
        commands["evaluate"] = ["evaluate"]
    rows = []
    for label, (name, *own) in commands.items():
        finished = run_module(f"amzn_match.{name}", *options.input_flags(), *folders, *own)
        rows.append([label, f"{finished.seconds:.1f}", f"{finished.peak_gb:.2f}"])
    markdown.publish(
        options.results_dir() / f"commands_{_NAME.value}.md",
        f"# Commands on {_NAME.value}",
        f"Default settings{'' if options.LOGS.value else ', and no log'}. Each time includes "
        f"starting TensorFlow. {markdown.machine('bm25s')}",
        markdown.table(["Command", "Seconds", "Peak memory, GB"], rows),
        "The top 100 from Python, one query at a time:",
        markdown.table(["", "Median, ms", "p99, ms"], search_rows(work / "index", queries)),
    )
    shutil.rmtree(work)


if __name__ == "__main__":
    app.run(main)
