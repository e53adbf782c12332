"""The `evaluate` command."""

from pathlib import Path

from amzn_match.artifacts import read_manifest
from amzn_match.cli.command import Command
from amzn_match.cli.flags import Arguments
from amzn_match.config import SearchSettings
from amzn_match.errors import UserError


def run(arguments: Arguments) -> None:
    """Score an index beside BM25, and write report.html (by default, beside the index)."""
    index_dir = Path(arguments.path("index_dir"))
    judgments = judgment_files(arguments)
    if not (judgments or arguments["data_dir"]):
        raise UserError("Give --data_dir, or --queries with --qrels.")
    arguments.check_against(read_manifest(index_dir, "index"), index_dir)
    from amzn_match.stages.evaluate import evaluate, held_out_files

    evaluate(
        index_dir,
        *(judgments or held_out_files(arguments.path("data_dir"))),
        output_dir=arguments.path("output_dir") or index_dir.absolute().parent,
        live_run=arguments.path("live_run"),
        precision=arguments.settings(SearchSettings).precision,
        encoding=arguments["encoding"] if judgments else "utf-8",
    )


def judgment_files(arguments: Arguments) -> tuple[Path, Path] | None:
    queries, qrels = arguments.path("queries"), arguments.path("qrels")
    if qrels and not queries:
        raise UserError("--qrels needs --queries, a file of id<TAB>text lines.")
    if queries and not (qrels or arguments["run_file"]):
        raise UserError("--queries needs --qrels, a file of TREC judgments.")
    return (Path(queries), Path(qrels)) if qrels else None


COMMAND = Command(
    "evaluate",
    run,
    required=("index_dir",),
    optional=("data_dir", "queries", "qrels", "live_run", "output_dir", "precision", "encoding"),
)

if __name__ == "__main__":
    COMMAND.main()
