"""The `evaluate` command."""

from pathlib import Path

from amzn_match.artifacts import read_manifest
from amzn_match.cli.command import Command
from amzn_match.cli.flags import Arguments
from amzn_match.config import InputSettings, SearchSettings
from amzn_match.errors import UserError


def run(arguments: Arguments) -> None:
    """Score an index beside BM25 and your engine, and write report.html beside it."""
    index_dir = Path(arguments.path("index_dir"))
    judgments = judgment_files(arguments)
    if not (judgments or arguments["data_dir"]):
        raise UserError("Give --data_dir, or judgments as --qrels.")
    arguments.check_against(read_manifest(index_dir, "index"), index_dir)
    from amzn_match.stages.evaluate import evaluate, held_out_files

    queries, qrels = judgments or held_out_files(arguments.path("data_dir"))
    evaluate(
        index_dir,
        queries,
        qrels,
        output_dir=arguments.path("output_dir") or index_dir.absolute().parent,
        live_run=arguments.path("live_run"),
        precision=arguments.settings(SearchSettings).precision,
        inputs=arguments.settings(InputSettings) if judgments else InputSettings(),
        rules=arguments.path("rules"),
    )


def judgment_files(arguments: Arguments) -> tuple[str | None, str] | None:
    queries, qrels = arguments.path("queries"), arguments.path("qrels")
    if queries and not (qrels or arguments["run_file"]):
        raise UserError("--queries needs --qrels, a file of TREC judgments.")
    return (queries, qrels) if qrels else None


COMMAND = Command(
    "evaluate",
    run,
    required=("index_dir",),
    optional=(
        "data_dir",
        "beam_option",
        "queries",
        "qrels",
        "live_run",
        "rules",
        "output_dir",
        "precision",
        "encoding",
        "locale",
        "relevant_rating",
        "quoted_cells",
        "backslash_escapes",
    ),
)

if __name__ == "__main__":
    COMMAND.main()
